"""`plankton methods`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.io.outputs import open_output
from imgphyto.io.run_record import RunRecord, read_record
from imgphyto.plankton.columns import UNCLASSIFIED
from imgphyto.plankton.counting.concentrations import Abundance, read_abundance
from imgphyto.plankton.counting.groups import is_of_a_class
from imgphyto.records.errors import InputError, some_of
from imgphyto.records.flags import SEPARATOR, flag_counts, has_flag

_ABUNDANCE, _CLASSIFY = "plankton abundance", "plankton classify"
_LOM = "Limnology and Oceanography: Methods"
_REFERENCES = {
    "Alexandari et al. 2020": "Alexandari, Kundaje & Shrikumar 2020. Maximum likelihood with "
    "bias-corrected calibration is hard-to-beat at label shift adaptation. Proceedings of Machine "
    "Learning Research 119: 222-232.",
    "Menden-Deuer & Lessard 2000": "Menden-Deuer & Lessard 2000. Carbon to volume relationships "
    "for dinoflagellates, diatoms, and other protist plankton. Limnology and Oceanography 45: "
    "569-579.",
    "Moberg & Sosik 2012": "Moberg & Sosik 2012. Distance maps to estimate cell volume from "
    f"two-dimensional plankton images. {_LOM} 10: 278-288.",
    "Olson & Sosik 2007": "Olson & Sosik 2007. A submersible imaging-in-flow instrument to analyze "
    f"nano- and microplankton: Imaging FlowCytobot. {_LOM} 5: 195-203.",
    "Saerens et al. 2002": "Saerens, Latinne & Decaestecker 2002. Adjusting the outputs of a "
    "classifier to new a priori probabilities: a simple procedure. Neural Computation 14: 21-41.",
    "Solow et al. 2001": "Solow, Davis & Hu 2001. Estimating the taxonomic composition of a sample "
    "when individuals are classified with error. Marine Ecology Progress Series 216: 309-311.",
    "Sosik & Olson 2007": "Sosik & Olson 2007. Automated taxonomic classification of phytoplankton "
    f"sampled with imaging-in-flow cytometry. {_LOM} 5: 204-216.",
}
_RECIPES = {
    "paper": "a support vector machine on selected features of size, shape and texture (Sosik & "
    "Olson 2007)",
    "fast": "a kernel classifier on features of size, shape, texture and structure, which extend "
    "those of Sosik & Olson 2007",
    "deep": "a classifier on features of size, shape, texture and structure, and on those of "
    "neural networks",
}
_DIATOM_EQUATIONS = {
    "whoi": "that for large diatoms in diatoms of 3,000 µm³ or more, and that for other protists "
    "in all other cells",
    "all": "that for all diatoms in diatoms, and that for other protists in all other cells",
    "large": "that for large diatoms in diatoms of any size, and that for other protists in all "
    "other cells",
}
_CELLS_FROM = {
    "cell_count": "a count of the cells in each image",
    "cells_per_image": "a set number of cells for each image",
    "cell_length_um": "each chain's length over a cell's",
    "cell_volume_um3": "each chain's biovolume over a cell's",
}
_WORST_NAMED = 3


def methods(result: str | Path | Abundance, output: str | Path | None = None) -> str:
    """Write the methods paragraph of a run, with its settings, error rates and references.

    Parameters
    ----------
    result : path or Abundance
        What `abundance` or `classify` wrote, with its run record, or what `abundance` returned.
    output : path, optional
        A .txt or .md file to write.

    Returns
    -------
    str
        The paragraph, and below it the works that it cites. It says nothing that the run did not
        record, so add how the samples were taken.

    Examples
    --------
    >>> from imgphyto import plankton
    >>> results = pd.DataFrame({"id": ["pier/1.png", "pier/2.png"], "class": "Ditylum"})
    >>> methods(plankton.abundance(results))[:36]
    'We analysed 2 images from 1 sample. '
    """
    with open_output("plankton methods", output, inputs=[result], suffixes=(".txt", ".md")) as out:
        record = record_of(result)
        if record is None:
            raise InputError(
                f"{result} has no run record. Keep its .run.json beside it, or run it again."
                if isinstance(result, str | Path) and Path(result).exists()
                else "Name a file or folder that `abundance` or `classify` wrote."
            )
        if record.command not in (_ABUNDANCE, _CLASSIFY) or not record.finished:
            maker = f"made by {record.command}" if record.finished else "not finished"
            raise InputError(
                f"{result} was {maker}. Name a finished result of `abundance` or `classify`."
            )
        table = None
        if record.command == _ABUNDANCE:
            table = read_abundance(result, with_groups=True)
            if record.rows not in (None, len(table)):
                raise InputError(
                    f"{result} has {len(table):,} rows, and was written with {record.rows:,}. "
                    "Run `abundance` on the samples that you mean to describe."
                )
        text = "\n\n".join(paragraphs(record, table)) + "\n"
        if output is not None:
            with out.file() as draft:
                draft.write_text(text, "utf-8")
    return text


def record_of(result: object) -> RunRecord | None:
    if isinstance(result, Abundance):
        return RunRecord(_ABUNDANCE, model=result.model, settings=result.settings)
    return read_record(result)


def paragraphs(record: RunRecord, table: pd.DataFrame | None) -> list[str]:
    """The methods, and then each reference. `table` is that of `abundance`, if the run was one."""
    settings = record.settings
    if table is None:
        sentences = [f"We analysed {_counted(settings['images'], 'image')}.", *_classifier(record)]
    else:
        table = table[is_of_a_class(table)]
        sentences = [
            *_samples(table, settings),
            *_classifier(record),
            *_correction(table, settings),
        ]
        sentences += [*_amounts(table, settings), *_omissions(table, settings)]
    if lost := sum(item.kind != "duplicate" for item in record.skipped):
        sentences.append(f"{_counted(lost, 'input')} could not be used.")
    text = " ".join([*sentences, f"The software was imgphyto {record.version}."])
    return [text, *(reference for key, reference in _REFERENCES.items() if key in text)]


def _samples(table: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    groups = table[table["class"] == table["class"].iloc[0]]
    groups = groups[groups["count"].notna()]
    count = len(groups) if "sample" in groups else int(groups["samples"].sum())
    images = _counted(int(table["count"].sum()), "image")
    text = f"We analysed {images} from {_counted(count, 'sample')}"
    if groups["volume_ml"].notna().all():
        text += f" ({groups['volume_ml'].sum():,.1f} mL in all)"
    # A pool of 0.2.0 has only its first time.
    last = groups["time"] if "sample" in groups else groups.get("last_time")
    if last is not None and groups["time"].notna().all():
        first, end = (
            f"{t.day} {t:%B %Y}" for t in (groups["time"].min(), pd.to_datetime(last).max())
        )
        text += f", taken on {first}" if first == end else f", taken from {first} to {end}"
    instruments = sorted(groups.get("instrument", pd.Series()).dropna().astype(str).unique())
    if instruments and all(name.startswith("IFCB") for name in instruments):
        text += f", imaged by Imaging FlowCytobot ({_listed(instruments)}; Olson & Sosik 2007)"
    elif instruments:
        text += f", imaged by {_listed(instruments)}"
    yield text + "."
    if "sample" not in groups:
        pools = _counted(len(groups), "pool")
        yield f"Samples were pooled by {_listed(settings['by'])}, into {pools}."


def _classifier(record: RunRecord) -> Iterator[str]:
    settings, facts = record.settings, record.settings.get("classifier")
    if settings.get("manual"):
        yield "Images were classified by people."
        return
    if not facts:
        model = f" by model {record.model}" if record.model else ""
        yield f"Images were classified automatically{model}."
    else:
        method = _RECIPES.get(facts["recipe"]) or f"the neural network {facts['network']}"
        method += f", with the backbone {facts['backbone']}" * bool(facts.get("backbone"))
        method += f"; the model's hash is {record.model}"
        yield f"Images were sorted into {facts['classes']} classes by {method}."
        if "accuracy" in facts:
            folds = f"{facts['folds']}-fold " * bool(facts["folds"])
            whole = ", with each bin kept in one fold" * bool(facts["bins_kept_whole"])
            yield (
                f"It was trained on {facts['training_images']:,} images, and was right for "
                f"{facts['accuracy']:.1%} of them in {folds}cross-validation{whole}."
            )
    yield from _thresholds(settings, facts or {})
    renames = settings.get("class_map", {}).values()
    if merged := sorted(
        pd.Series(list(renames), dtype=str).value_counts().loc[lambda n: n > 1].index
    ):
        yield f"Classes were merged into {some_of(merged)}."


def _thresholds(settings: dict[str, Any], facts: dict[str, Any]) -> Iterator[str]:
    # A correction starts from the scores, so no threshold bears on its counts.
    if settings.get("estimator", "none") != "none":
        return
    least = facts.get("thresholds", [settings.get("threshold") or 0])
    if rule := settings.get("thresholds"):
        least, facts = list(rule["least"].values()), facts | rule
    if max(least) > 0:
        level = (
            f"{least[0]:.2g}"
            if min(least) == max(least)
            else f"its class's threshold ({_span(least, '.2g')})"
        )
        scores = "no score reached" if facts.get("takes_runner_up") else "its best score was below"
        novel = ", or if it was unlike every class" * bool(facts.get("rejects_novel"))
        yield f"An image stayed unclassified if {scores} {level}{novel}."
    elif facts.get("rejects_novel"):
        yield "An image stayed unclassified if it was unlike every class."


def _correction(table: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    if settings["estimator"] == "none":
        if not settings["manual"]:
            yield "Counts were not corrected for the classifier's errors."
        yield "The 95% intervals allow for Poisson counting error alone."
        return
    rates = settings.get("error_rates")
    if rates:
        classes = pd.DataFrame(rates["classes"]).set_index("class")
        source = (
            "in cross-validation"
            if rates["source"] == "cross-validation"
            else "from labelled samples"
        )
        text = f"Error rates were measured on {classes['examples'].sum():,} images {source}"
        classes = classes.drop(UNCLASSIFIED, errors="ignore")
        recall, precision = (
            classes[name].dropna().astype(float) for name in ("recall", "precision")
        )
        yield (
            f"{text}: accuracy was {rates['accuracy']:.1%}, a class's recall {_span(recall)} "
            f"(median {recall.median():.0%}) and its precision {_span(precision)} "
            f"(median {precision.median():.0%})."
        )
        worst = recall[recall < recall.median()].nsmallest(_WORST_NAMED)
        if named := [f"{name} ({value:.0%})" for name, value in worst.items()]:
            yield f"Recall was lowest for {_listed(named)}."
    elif "calibration_examples" in table:
        examples = int(table.drop_duplicates("class")["calibration_examples"].sum())
        yield f"Error rates were measured on {examples:,} labelled images."
    if settings["estimator"] == "solow":
        how = "by inverting the matrix of error rates (Solow et al. 2001)"
    else:
        how = "by maximum likelihood (Saerens et al. 2002)"
        if rates and rates.get("has_scores"):
            how += ", from calibrated scores (Alexandari et al. 2020)"
    yield f"Counts were corrected for these errors {how}."
    yield (
        "The 95% intervals allow for counting error, misclassification and the uncertainty of the "
        "error rates."
    )


def _amounts(table: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    def has(column: str) -> bool:
        return column in table and bool(table[column].notna().any())

    if has("images_per_ml"):
        diluted = ", allowing for dilution" * (
            has("dilution") and table["dilution"].dropna().ne(1).any().item()
        )
        yield f"Concentrations are counts over the volume analysed{diluted}."
        if not has("cells_per_ml"):
            yield "A chain or colony counts as one image."
    if has("cells_per_ml"):
        used = table.groupby("class")["cells_from"].agg(lambda cells: ";".join(cells.dropna()))
        ways = [
            f"{way} ({some_of(classes.tolist())})"
            for key, way in _CELLS_FROM.items()
            if len(classes := used.index[used.str.contains(key)])
        ]
        yield f"Images were converted to cells by {_listed(ways)}."
    if has("biovolume_um3_per_ml"):
        scales = settings.get("scales") or [{"pixels_per_um": settings["pixels_per_um"]}]
        named = {
            f"{scale['pixels_per_um']:g} pixels per µm"
            + f" for {scale.get('instrument')}"
            * (len(scales) > 1 and bool(scale.get("instrument")))
            for scale in scales
            if scale["pixels_per_um"]
        }
        scale = f", at {some_of(sorted(named))}" * bool(named)
        yield f"Biovolume was estimated from each image's outline (Moberg & Sosik 2012){scale}."
    if has("carbon_ug_per_l"):
        unit = (
            "each cell where cells were counted, and otherwise each image"
            if has("cells_per_ml")
            else "each image"
        )
        equations = _DIATOM_EQUATIONS[settings.get("diatom_carbon", "whoi")]
        yield (
            f"Carbon was calculated for {unit} by the equations of Menden-Deuer & Lessard 2000: "
            f"{equations}."
        )
        kinds = settings.get("kinds", {})
        if none := [n for n, kind in kinds.items() if kind not in ("diatom", "protist")]:
            yield f"No carbon was assigned to {some_of(none)}."
    if settings.get("groups"):
        groups = _counted(len(settings["groups"]), "group")
        yield f"Classes were also summed into {groups}, each with an interval of its own."
    if has("images_per_ml"):
        yield "No interval includes the uncertainty of the volume, the scale or a conversion."


def _omissions(table: pd.DataFrame, settings: dict[str, Any]) -> Iterator[str]:
    if left_out := settings.get("left_out"):
        firsts = flag_counts(flags.partition(SEPARATOR)[0] for flags in left_out.values())
        causes = ", ".join(f"{name}: {count:,}" for name, count in firsts.items())
        yield f"We left out {_counted(len(left_out), 'other sample')} ({causes})."
    table = table.assign(flags=table["flags"].fillna("").astype(str))
    groups, unit = (
        table[table["class"] == table["class"].iloc[0]],
        "sample" if "sample" in table else "pool",
    )
    if lacking := int(groups["count"].isna().sum()):
        yield f"We left out {_counted(lacking, 'other ' + unit)} with no results."
    if table["images_per_ml"].notna().any():
        rows = table[table["count"].notna()]
        known = rows["images_per_ml_low"].notna().groupby(rows.groupby("class").cumcount()).any()
        if withheld := int((~known).sum()):
            yield f"No concentration is given for {_counted(withheld, unit)}."
    if misfits := int(has_flag(groups["flags"], "calibration_misfit", "unlike_calibration").sum()):
        yield f"The error rates fitted poorly in {_counted(misfits, unit)}."
    hidden = table["class"][has_flag(table["flags"], "undetectable")].unique().tolist()
    if hidden := [name for name in hidden if name != UNCLASSIFIED]:
        yield f"No example of {some_of(hidden)} was recognised, so no absence can be shown there."


def _counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _span(values: Any, form: str = ".0%") -> str:
    return " to ".join(dict.fromkeys(format(end(values), form) for end in (min, max)))
