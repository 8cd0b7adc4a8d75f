"""From classified images to the rows that a lab publishes: counts, concentrations and limits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from imgphyto.batch.threads import one_thread
from imgphyto.io.class_map import DIATOM, PER_IMAGE, PROTIST, ClassMap, ClassMapSource
from imgphyto.io.dates import parse_dates
from imgphyto.io.ifcb.thresholds import ThresholdSource, read_thresholds
from imgphyto.io.tables import Table, read_table, table_name
from imgphyto.learn.quantification.limits import Counts, Limits, is_unfamiliar
from imgphyto.plankton.columns import UNCLASSIFIED
from imgphyto.plankton.counting.carbon import DIATOM_FORMULAS, SIZE_EDGES_UM, Scales, size_terms
from imgphyto.plankton.counting.cells import CELL_SUMS
from imgphyto.plankton.counting.groups import (
    CLASS_RANK,
    RANK,
    Amount,
    ClassGroup,
    check_ranks,
    class_groups,
    group_limits,
    is_of_a_class,
)
from imgphyto.plankton.counting.kinds import UNKNOWN, kind_of
from imgphyto.plankton.counting.pooling import Pools
from imgphyto.plankton.counting.samples import sample_table
from imgphyto.plankton.counting.series import Series
from imgphyto.plankton.counting.tally import ESTIMATORS, Tally, Totals, widened
from imgphyto.plankton.inputs import Inputs
from imgphyto.plankton.results.annotations import Annotated
from imgphyto.plankton.results.files import LEAST_CLASSIFIED, Results
from imgphyto.records.arrays import Floats
from imgphyto.records.errors import InputError, Skipped, check_choice, some_of, warn_of
from imgphyto.records.flags import SEPARATOR, add_flag
from imgphyto.report.results import Summarised, remarks

# It loads numba and SciPy, which uncorrected counts do without.
if TYPE_CHECKING:
    from imgphyto.plankton.counting.calibration import Calibration

_AMOUNTS = ("count", "images_per_ml", "cells_per_ml", "biovolume_um3_per_ml", "carbon_ug_per_l")
# Every title that a table may get, so that a user's column is never read as one of them.
_TITLES = (
    *(amount + limit for amount in _AMOUNTS for limit in ("", "_low", "_high")),
    "class", "corrected_count", "diameter_um", "carbon_formula", "calibration_examples", "samples",
    "method", "misfit", "diameter_from_um", "diameter_to_um", "images_per_ml_per_um",
    "cells_from", RANK,
)  # fmt: skip
_GROUPS_AT_ONCE = 1000
_SIZE_TERMS = 8
_NEGLIGIBLE_SHARE = 0.02
_UG_PER_L_IN_PG_PER_ML = 1e-3
UNCORRECTED = "These counts keep the classifier's errors. A calibration corrects them."


@dataclass(frozen=True, repr=False)
class Abundance(Summarised):
    """Counts and concentrations, as `abundance` returns them.

    Attributes
    ----------
    table : DataFrame
        A row for each group and class. A group is a sample, or a pool of them. If groups of
        classes were asked for, they have rows too, and the classes' rows have the `rank` "class".
    spectrum : DataFrame
        A row for each group and size class.
    groups : DataFrame
        A row for each group, with its time, volume, metadata and flags.
    classes, diatoms : list of str
        All classes but `unclassified`, and those that get the carbon formula of diatoms.
    kinds : dict
        Each class's kind: "diatom", "protist", "animal", "not living" or "unknown". Only the
        first two get carbon.
    estimator : str
        How the counts were corrected.
    model : str or None
        The classifier, if the results or the calibration name it.
    has_sizes : bool
        Whether the table has biovolume and carbon.
    left_out : dict
        The flags of each sample that is in no group.
    repeated : list of str
        Samples that were met twice, and counted once.
    notes, skipped : list
        Remarks on the run, and the input that could not be used.
    settings : dict
        What else the run record holds.

    Examples
    --------
    >>> from imgphyto import plankton
    >>> plankton.abundance(pd.DataFrame({"id": ["pier/1.png"], "class": ["Ditylum"]})).classes
    ['Ditylum']
    """

    TITLE = "Plankton abundance"

    groups: pd.DataFrame
    classes: list[str]
    diatoms: list[str]
    kinds: dict[str, str]
    estimator: str
    model: str | None
    has_sizes: bool
    left_out: dict[str, str]
    repeated: list[str]
    notes: list[str]
    skipped: list[Skipped]
    settings: dict[str, Any]
    _basis: pd.DataFrame
    _tally: Tally
    _class_groups: list[ClassGroup]

    @cached_property
    def table(self) -> pd.DataFrame:
        return pa.concat_tables(self.blocks()).to_pandas()

    @cached_property
    def spectrum(self) -> pd.DataFrame:
        """Images by equivalent diameter, over the range that the run has."""
        names, by_class = self._tally.names, self._tally.spectrum_by_class
        totals, nothing = self._totals(self._basis), np.zeros((1, 2, len(SIZE_EDGES_UM) - 1))
        spectra = (nothing if t.spectrum is None else t.spectrum for t in totals)
        sums = np.array([widened(each, len(names) if by_class else 1) for each in spectra])
        sums[~(self._basis["is_sized"] & self._basis["is_whole"]).to_numpy(bool)] = np.nan
        seen = np.nansum(sums[:, :, 0], axis=0) > 0
        used = np.flatnonzero(seen.any(0))
        span = np.arange(used[0], used[-1] + 1) if len(used) else used
        codes = np.array(sorted(np.flatnonzero(seen.any(1)), key=names.__getitem__), int)
        codes, span = np.repeat(codes, len(span)), np.tile(span, len(codes))
        water = self._basis["water_ml"].to_numpy(float)[:, None]
        low, high = SIZE_EDGES_UM[span], SIZE_EDGES_UM[span + 1]
        count, biovolume = sums[:, codes, 0, span], sums[:, codes, 1, span] / water
        columns = {
            **({"class": np.array(names, object)[codes]} if by_class else {}),
            "diameter_from_um": low,
            "diameter_to_um": high,
            "count": count,
            "images_per_ml": count / water,
            "images_per_ml_per_um": count / water / (high - low),
            "biovolume_um3_per_ml": biovolume,
        }
        return _long(self._described(), columns, len(span)).to_pandas()

    def blocks(self) -> Iterator[pa.Table]:
        """`table`, a part at a time."""
        order = np.r_[1 + np.argsort(self._tally.names[1:]).astype(int), 0]
        order = np.r_[order, len(order) + np.arange(len(self._class_groups))]
        described = self._described()
        for start in range(0, len(self._basis), _GROUPS_AT_ONCE):
            columns, marks = self._columns(self._basis[start : start + _GROUPS_AT_ONCE])
            in_order = {name: values[..., order] for name, values in columns.items()}
            block = _long(described.slice(start, _GROUPS_AT_ONCE), in_order, len(order))
            yield _flagged(block, {flag: rows[:, order].ravel() for flag, rows in marks.items()})

    def overview(self) -> list:
        series = Series(self.table)
        return [series.facts, *remarks(self.notes, self.skipped), series.totals]

    def __repr__(self) -> str:
        return f"<Abundance of {len(self.classes)} classes in {len(self._basis):,} groups>"

    def _columns(self, groups: pd.DataFrame) -> tuple[dict[str, Any], dict[str, Any]]:
        """The groups' columns, and which rows have each flag. Sums of classes come last."""
        raw, found = self._tally.counts(groups["key"])
        is_counted = groups["is_counted"].to_numpy(bool)[:, None]
        # Part of a sample's results has a count, and says nothing of what the sample holds.
        is_known = is_counted & groups["is_whole"].to_numpy(bool)[:, None]
        found = replace(found, counts=np.where(is_known, found.counts, np.nan))
        counts, water = self._limits(found), groups["water_ml"].to_numpy(float)[:, None]
        marks, sums = self._marks(found), self._class_groups
        # A class that may be absent, and may be as common as any, has no concentration.
        is_unknown = marks["undetectable"] & (counts.low == 0)
        ranks = [CLASS_RANK] * len(self._tally.names) + [group.rank for group in sums]
        columns = {
            "class": np.array([*self._tally.names, *(group.name for group in sums)], object),
            **({RANK: np.array(ranks, object)} if sums else {}),
            "count": np.where(is_counted, self._with_sums(raw), np.nan),
            "corrected_count": counts.value * (np.nan if self.estimator == "none" else 1),
            "count_low": counts.low,
            "count_high": counts.high,
            **_with_limits("images_per_ml", counts, 1 / water, is_unknown),
        }
        cells, source = Limits(*[counts.value * np.nan] * 3), np.full(len(ranks), None)
        if self._usual_cells.any() or self._tally.cell_rules.any:
            cells, source = self._cells(groups, found)
        columns |= _with_limits("cells_per_ml", cells, 1 / water, is_unknown)
        columns["cells_from"] = source
        if self.has_sizes:
            columns |= self._size_columns(groups, found, is_unknown)
        if self._tally.rates:
            columns["calibration_examples"] = self._with_sums(self._tally.rates.examples)
        return columns, marks

    def _marks(self, found: Counts) -> dict[str, Any]:
        marks = found.class_flags
        if not (sums := self._class_groups):
            return marks
        counts, own = self._with_sums(np.maximum(found.counts, 0)), len(self._tally.names)
        doubtful = np.maximum(found.counts, 0) @ np.array([group.may_belong for group in sums]).T
        lacks_kinds = np.zeros(counts.shape, bool)
        lacks_kinds[:, own:] = doubtful > _NEGLIGIBLE_SHARE * counts[:, own:]
        is_open = [found.is_open(group.members) for group in sums]
        return {
            "undetectable": np.column_stack([marks["undetectable"], *is_open]),
            "unfamiliar": is_unfamiliar(counts, self._with_sums(found.foreign)),
            "kinds_unknown": lacks_kinds,
        }

    def _with_sums(self, values: Any) -> Any:
        if not self._class_groups:
            return values
        members = np.array([group.members for group in self._class_groups]).T
        return np.concatenate([values, (values @ members.astype(float)).astype(values.dtype)], -1)

    def _limits(self, found: Counts, amount: Amount | None = None) -> Limits:
        """The counts of the classes and of their groups, or their sums of an `amount`."""
        limits = found.limits(amount.mean, amount.square) if amount else found.limits()
        if amount:
            limits = Limits(*(np.where(amount.is_known, side, np.nan) for side in limits))
        if not self._class_groups:
            return limits
        of_sums = group_limits(found, self._class_groups, amount, limits)
        return Limits(*map(np.hstack, zip(limits, of_sums, strict=True)))

    def _cells(self, groups: pd.DataFrame, found: Counts) -> tuple[Limits, Any]:
        totals, size = self._totals(groups), len(self._tally.names)
        nothing = np.zeros((size, CELL_SUMS))
        cells = self._tally.cell_rules.per_image(
            np.array([nothing if t.cells is None else widened(t.cells, size) for t in totals]),
            self._usual_cells,
            np.array(list(map(_has_cell_counts, totals))),
            groups["is_sized"].to_numpy(bool) & self.has_sizes,
        )
        limits = self._limits(found, Amount(cells.mean, cells.square, cells.is_known, cells.worth))
        if not np.allclose(cells.steadied[0], cells.mean, equal_nan=True):
            steadied = self._limits(found, Amount(*cells.steadied, cells.is_known, cells.worth))
            limits = limits._replace(high=np.maximum(limits.high, steadied.high))
        of_sums = np.array([None, "classes"], object)[1 * (limits.low[:, size:] >= 0)]
        return limits, np.hstack([cells.source, of_sums])

    def _size_columns(self, groups: pd.DataFrame, found: Counts, is_unknown: Any) -> dict[str, Any]:
        totals = self._totals(groups)
        size, water = len(self._tally.names), groups["water_ml"].to_numpy(float)[:, None]
        nothing = np.zeros((size, _SIZE_TERMS))
        sums = np.array([nothing if t.sizes is None else widened(t.sizes, size) for t in totals])
        sums = np.where((found.counts > 0)[..., None] | (self.estimator == "solow"), sums, 0)
        lacks_sizes = ~(groups["is_sized"] & groups["is_whole"]).to_numpy(bool)[:, None]
        diameters = _means(np.stack([self._with_sums(sums[..., term]) for term in (0, 1)], -1))
        columns = {"diameter_um": np.where(lacks_sizes, np.nan, diameters[..., 1])}
        # A class that a group lacks still has an upper limit, in objects of its usual size.
        means = np.where(np.isnan(means := _means(sums)), self._usual_sizes, means)
        kinds = np.array([self.kinds[name] for name in self._tally.names], object)
        carbon = np.where((kinds == DIATOM)[:, None], means[..., 6:8], means[..., 4:6])
        for name, moments, is_known, unit in (
            ("biovolume_um3_per_ml", means[..., 2:4], np.ones(size, bool), 1.0),
            ("carbon_ug_per_l", carbon, np.isin(kinds, [DIATOM, PROTIST]), _UG_PER_L_IN_PG_PER_ML),
        ):
            amounts = self._limits(found, Amount(moments[..., 0], moments[..., 1], is_known))
            per_water = np.where(lacks_sizes, np.nan, unit / water)
            columns |= _with_limits(name, amounts, per_water, is_unknown)
        formulas = np.where(kinds == DIATOM, DIATOM_FORMULAS[self.settings["diatom_carbon"]], kinds)
        of_sums = ["classes"] * len(self._class_groups)
        return columns | {"carbon_formula": np.array([*formulas, *of_sums], object)}

    @cached_property
    def _usual_cells(self) -> Floats:
        """The sums of the samples that lack another tool's counts, and of those that have them."""
        sums = np.zeros((2, len(self._tally.names), CELL_SUMS))
        for totals in self._tally.totals.values():
            if totals.cells is not None:
                sums[int(_has_cell_counts(totals)), : len(totals.cells)] += totals.cells
        return sums

    @cached_property
    def _usual_sizes(self) -> Floats:
        size, totals = len(self._tally.names), self._tally.totals.values()
        sums = (widened(t.sizes, size) for t in totals if t.sizes is not None)
        return _means(sum(sums, np.zeros((size, _SIZE_TERMS))))

    def _totals(self, groups: pd.DataFrame) -> list[Totals]:
        return [self._tally.totals.get(key) or Totals() for key in groups["key"]]

    def _described(self) -> pa.Table:
        return pa.Table.from_pandas(self.groups, preserve_index=False)


def _has_cell_counts(totals: Totals) -> bool:
    return bool(totals.with_cell_counts >= LEAST_CLASSIFIED * totals.counts[:, 0].sum())


def _means(sums: Floats) -> Floats:
    images = sums[..., :1]
    return np.divide(sums, images, out=np.full(sums.shape, np.nan), where=images > 0)


def _with_limits(name: str, limits: Limits, unit: Floats, is_unknown: Any) -> dict[str, Floats]:
    value, low, high = (side * unit for side in limits)
    return {name: np.where(is_unknown, np.nan, value), f"{name}_low": low, f"{name}_high": high}


def _flagged(rows: pa.Table, marks: dict[str, Any]) -> pa.Table:
    """Add the flags of single classes to those of their groups."""
    cells = rows["flags"]
    for flag, is_marked in marks.items():
        if is_marked.any():
            mask = pa.array(is_marked)
            texts = [pa.scalar(text, cells.type) for text in (flag, SEPARATOR)]
            joined = pc.binary_join_element_wise(cells.filter(mask), *texts).combine_chunks()
            cells = pc.replace_with_mask(cells, mask, pc.utf8_ltrim(joined, SEPARATOR))
    return rows.set_column(rows.column_names.index("flags"), "flags", cells)


def _long(groups: pa.Table, columns: dict[str, Any], width: int) -> pa.Table:
    """Repeat each group's row for its `width` rows. A column has one row, or one a group."""
    described = groups.take(np.repeat(np.arange(len(groups)), width))
    values = {}
    for name, rows in columns.items():
        cells = pa.array(
            rows.ravel(), pa.string() if rows.dtype == object else None, from_pandas=True
        )
        values[name] = (
            cells.take(np.tile(np.arange(width), len(groups))) if rows.ndim == 1 else cells
        )
    values["count"] = values["count"].cast(pa.int64())
    theirs = {name: described[name] for name in described.column_names}
    closing = {name: theirs.pop(name) for name in ("method", "misfit", "flags") if name in theirs}
    return pa.table(theirs | values | closing)


def read_abundance(abundance: Abundance | Table, *, with_groups: bool = False) -> pd.DataFrame:
    """Take the table of `abundance` from its result, a file or a DataFrame.

    Only `with_groups` keeps the rows that are sums of others.
    """
    table = abundance.table if isinstance(abundance, Abundance) else _read(abundance)
    return table if with_groups else table[is_of_a_class(table)].reset_index(drop=True)


def _read(abundance: Table) -> pd.DataFrame:
    name, table = table_name(abundance), read_table(abundance, text=("sample", "class", "flags"))
    needed = (
        "class",
        "time",
        "count",
        "count_high",
        "images_per_ml",
        "images_per_ml_low",
        "method",
    )
    if lacking := [title for title in needed if title not in table]:
        raise InputError(f"{name} is not the output of `abundance`: it has no column {lacking[0]}.")
    return table.assign(time=parse_dates(table["time"], source=name))


def estimate_abundance(
    results: Inputs,
    *,
    samples: Inputs = None,
    calibration: "str | Path | Calibration | None" = None,
    estimator: str | None = None,
    by: str | Sequence[str] = (),
    group: str | Sequence[str] = (),
    pixels_per_um: float | Mapping[str, float] | None = None,
    diatom_carbon: str = "whoi",
    class_map: ClassMapSource = None,
    thresholds: ThresholdSource | None = None,
    manual: bool = False,
    spectrum_by_class: bool = False,
    workers: int | None = None,
) -> Abundance:
    """Do the work of `abundance`, and write nothing. `results` may be already found."""
    scales, loaded = Scales(pixels_per_um), _loaded(calibration)
    check_choice("equation", diatom_carbon, DIATOM_FORMULAS)
    rule = None if thresholds is None else read_thresholds(thresholds)
    if manual and rule:
        raise InputError("Thresholds apply to a classifier's scores. Manual counts take none.")
    ranks = [group] if isinstance(group, str) else list(group)
    estimator, given = _chosen(estimator, loaded, manual), ClassMap.load(class_map, ranks)
    mapping = loaded.class_map_with(given) if loaded else given
    ranks = check_ranks(ranks, mapping)
    listed = None if samples is None else sample_table(samples, workers)
    if not isinstance(results, Results):
        reading = Annotated if manual else Results
        results = reading.find(results, mapping.rename, workers, thresholds=rule)
        if not (results.sources or manual or loaded or rule):
            results = results.of_sizes_alone()
    by = [by] if isinstance(by, str) else by
    pools = Pools(results, listed.table if listed else None, by, _TITLES)
    tally = Tally(loaded, estimator, mapping.cells, diatom_carbon, spectrum_by_class)
    with one_thread():
        uncounted = _count(results, pools, tally, loaded, scales, diatom_carbon)
    skipped = [*(listed.skipped if listed else []), *uncounted, *results.skipped]
    groups, basis, left_out = pools.summary()
    if not tally.totals:
        name, flags = next(iter(left_out.items()), ("", ""))
        cause = skipped[0].reason if skipped else f"The first, {name}, has the flags {flags}."
        raise InputError(f"No sample could be counted. {cause}")
    groups["method"] = "manual" if manual else estimator.replace("none", "uncorrected")
    if estimator != "none":
        groups["misfit"], verdicts = tally.verdicts(basis["key"].tolist())
        for flag, rows in verdicts.items():
            if rows.any():
                groups["flags"] = add_flag(groups["flags"], rows, flag)

    notes = [*(listed.notes if listed else []), *results.notes, *given.check(results.classes)]
    excluded = [f"{name} ({flags})" for name, flags in left_out.items()]
    kinds = {name: kind_of(name, mapping) for name in sorted(tally.names)}
    unknown = [name for name, kind in kinds.items() if kind == UNKNOWN and name != UNCLASSIFIED]
    has_sizes = any(totals.sizes is not None for totals in tally.totals.values())
    sums, on_sums = class_groups(ranks, tally.names, mapping, kinds)
    cells = {name: rule for name, rule in (mapping.cells or {}).items() if name in kinds}
    by_size = [name for name, rule in cells.items() if set(rule) != {PER_IMAGE}]
    remarks_if = {
        "A cell's size needs --pixels-per-um, and sizes in or beside the results, so it was not "
        f"used for {some_of(by_size)}.": by_size and not has_sizes,
        "The table has rows for groups of classes. To add up classes, take only the rows whose "
        "rank is class.": sums,
        UNCORRECTED: estimator == "none" and not manual and not results.reader.sizes_alone,
        loaded.on_undetectable if loaded else "": loaded and loaded.undetectable,
        "Only features were given, so every image is unclassified.": results.reader.sizes_alone,
        "The results or the calibration do not name their classifier, so check that it is the "
        "same one.": loaded and not (loaded.model and results.models),
        f"These classes get no carbon, since their kind is unknown: {some_of(unknown)}. Give "
        "--class-map a table of class and kind: diatom, protist, animal or not living.": has_sizes
        and unknown,
        "As in syke-pic, an image has the best of the classes that reach their thresholds.": rule
        and rule.takes_runner_up,
        f"Left out: {some_of(excluded)}.": excluded,
        f"Found twice and counted once: {some_of(sorted(results.repeated))}.": results.repeated,
    }
    diatoms = [name for name, kind in kinds.items() if kind == DIATOM]
    return Abundance(
        groups=groups,
        classes=sorted(tally.names[1:]),
        diatoms=diatoms,
        kinds=kinds,
        estimator=estimator,
        model=results.one_model() or (loaded.model if loaded else None),
        has_sizes=has_sizes,
        left_out=left_out,
        repeated=sorted(results.repeated),
        notes=notes + on_sums + [note for note, applies in remarks_if.items() if applies],
        skipped=warn_of(skipped, stacklevel=4),
        settings={
            "calibration": loaded and loaded.hash,
            "estimator": estimator,
            "manual": manual,
            "by": pools.by,
            "pixels_per_um": pixels_per_um,
            "scales": scales.used,
            "diatom_carbon": diatom_carbon,
            "kinds": kinds,
            "thresholds": rule and {"least": rule.least, "takes_runner_up": rule.takes_runner_up},
            "metadata_columns": listed.titles if listed else {},
            "class_map": mapping.renames,
            "diatoms": diatoms,
            "scientific_names": mapping.scientific_names,
            "aphia_ids": mapping.aphia_ids,
            "cells": cells,
            "has_cell_counts": any(totals.with_cell_counts for totals in tally.totals.values()),
            "groups": {each.name: np.array(tally.names)[each.members].tolist() for each in sums},
            "classifier": results.classifier,
            "error_rates": loaded and _error_rates(loaded),
            "left_out": left_out,
            "repeated": sorted(results.repeated),
        },
        _basis=basis,
        _tally=tally,
        _class_groups=sums,
    )


def _loaded(calibration: "str | Path | Calibration | None") -> "Calibration | None":
    if calibration is None:
        return None
    from imgphyto.plankton.counting.calibration import Calibration

    return Calibration.load(calibration)


def _error_rates(calibration: "Calibration") -> dict[str, Any]:
    return {
        "source": calibration.settings["source"],
        "has_scores": calibration.rates.recalibration is not None,
        "accuracy": float(calibration.evaluation.accuracy),
        "classes": calibration.class_rates,
    }


def _chosen(estimator: str | None, calibration: "Calibration | None", manual: bool) -> str:
    estimator = (estimator or ("likelihood" if calibration else "none")).lower()
    check_choice("estimator", estimator, ESTIMATORS)
    if manual and calibration:
        raise InputError("A calibration corrects a classifier. Manual counts take none.")
    if estimator != "none" and not calibration:
        raise InputError(f"The {estimator} estimator needs a calibration. `calibrate` makes one.")
    return estimator


def _count(
    results: Results,
    pools: Pools,
    tally: Tally,
    calibration: "Calibration | None",
    scales: Scales,
    diatom_carbon: str,
) -> list[Skipped]:
    skipped, expected = {}, calibration and calibration.model
    for piece in results:
        if expected and (others := set(piece.models) - {expected}):
            raise InputError(
                f"The results come from model {min(others)}, and the calibration is for model "
                f"{expected}. Calibrate the model that was used."
            )
        results.one_model()
        group, terms = pools.group(piece.sample), None
        if group is not None and piece.sizes is not None and not np.isnan(piece.sizes).all():
            scale = scales.of(piece.sample, *pools.optics(piece.sample), piece.size_version)
            terms = size_terms(piece.sizes, scale, diatom_carbon) if scale > 0 else None
        try:
            if calibration and calibration.is_of_our_model and not piece.models:
                raise InputError(
                    f"The calibration is for model {expected}, and the results of {piece.sample} "
                    "do not say which model made them. Keep a table's .run.json beside it, or "
                    "classify again."
                )
            if group is not None:
                tally.add(group, piece, terms)
        except InputError as error:
            skipped[piece.sample] = Skipped(piece.sample, str(error), "unusable")
            results.short.add(piece.sample)
        else:
            pools.record(piece.sample, len(piece), 0 if terms is None else int(terms[:, 0].sum()))
    tally.finish()
    return list(skipped.values())
