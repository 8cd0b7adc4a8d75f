"""Concentrations as a Darwin Core archive for OBIS and GBIF: events, occurrences, measurements."""

import re
import tempfile
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from imgphyto import __version__
from imgphyto.io.class_map import ClassMap
from imgphyto.io.dates import parse_dates
from imgphyto.io.metadata import yes_or_no
from imgphyto.io.outputs import Output, write_table
from imgphyto.io.run_record import RunRecord
from imgphyto.io.tables import table_name
from imgphyto.plankton.columns import UNCLASSIFIED
from imgphyto.plankton.counting.concentrations import read_abundance
from imgphyto.plankton.counting.groups import is_of_a_class
from imgphyto.plankton.counting.pooling import PERIODS
from imgphyto.plankton.export import eml
from imgphyto.plankton.export.dataset import Dataset, Taxon, taxa_of
from imgphyto.plankton.methods import paragraphs, record_of
from imgphyto.records.errors import InputError, Skipped, some_of
from imgphyto.records.flags import SEPARATOR, has_flag, split_flags

FILES = (*eml.ROW_TYPES, "meta.xml", "eml.xml")

_NERC = "http://vocab.nerc.ac.uk/collection/{}/current/{}/".format
_IMAGES, _CELLS = "images_per_ml", "cells_per_ml"


class _Measurement(NamedTuple):
    """The codes are those of NERC's collections P01 and P06."""

    kind: str
    code: str
    unit: str
    unit_code: str
    factor: float = 1.0


_MEASUREMENTS = {
    _IMAGES: _Measurement("Abundance", "SDBIOL01", "images per millilitre", "UCML"),
    _CELLS: _Measurement("Cell abundance", "SDBIOL01", "cells per millilitre", "UCML"),
    "biovolume_um3_per_ml": _Measurement(
        "Biovolume concentration", "CVOLUKNB", "cubic millimetres per cubic metre", "CMCM", 1e-3
    ),
    "carbon_ug_per_l": _Measurement("Carbon concentration", "", "micrograms per litre", "UGPL"),
}
_METHODS = {
    "manual": "Images classified by people",
    "uncorrected": "Images classified by machine, with no correction for its errors",
    "likelihood": "Images classified by machine, corrected for its errors by maximum likelihood",
    "solow": "Images classified by machine, corrected for its errors as in Solow et al. 2001",
}
# A count of 0 is an absence only if its upper limit is near a perfect classifier's, 3.84 images.
_MOST_IMAGES_IF_ABSENT = 20
_OF_A_CLASS = ("undetectable", "unfamiliar")
_SIDES = ("", "_low", "_high")
_ABOVE_GENUS_RANKS = ("kingdom", "phylum", "taxon_class", "order", "family")
_ABOVE_GENUS = re.compile(
    r"\w+(aceae|ales|phyceae|phyta|idae|inae)|Ciliophora|Dinoflagellata|Biota"
)
_TIME = "%Y-%m-%dT%H:%M:%SZ"
_ADDED = ", by adding the limits of its classes"


def write_darwin_core(
    inputs: list[Any], out: Output, class_map: ClassMap, dataset: Dataset
) -> dict[str, int]:
    if len(inputs) != 1:
        raise InputError("Darwin Core is made from one table, which `abundance` writes.")
    whole, name = read_abundance(inputs[0], with_groups=True), table_name(inputs[0])
    classes = whole["class"][is_of_a_class(whole)].dropna().unique().tolist()
    run = record_of(inputs[0])
    if run and run.command != "plankton abundance":
        run = None
    out.record.notes += class_map.check(classes)
    if merged := sorted(
        {c for c in classes if class_map.rename(c) != c} - set(class_map.renames.values())
    ):
        raise InputError(f"{name} still has {merged[0]}. Give the class map to `abundance` too.")
    if run and not class_map.scientific_names:
        names, ids = (run.settings.get(key) or {} for key in ("scientific_names", "aphia_ids"))
        class_map = ClassMap({}, {}, names, ids, run.settings.get("kinds"))
    taxa = _taxa(classes, class_map, out.record)
    table = _with_events(whole, name, dataset, out.record)
    records = _by_taxon(table, taxa)
    if records.empty:
        raise InputError(
            f"{name} has no concentration of a taxon. It needs samples' volumes, and its flags "
            "say what else is missing."
        )
    if (records[_IMAGES] < 0).any():
        raise InputError(f"{name} has negative concentrations. Use the default estimator.")
    records["status"] = _status(records, taxa, class_map)
    samples = table.drop_duplicates("eventID")
    samples = samples[samples["eventID"].isin(records["eventID"].unique())]
    events, records = _events(samples, records), records.dropna(subset="status")
    if records.empty:
        raise InputError(f"{name} neither shows nor rules out any taxon: all limits are too wide.")
    occurrences = _occurrences(records, dataset, run, "sample" in table)
    tables = dict(zip(eml.ROW_TYPES, (events, occurrences, _facts(samples, records)), strict=True))

    documents = {}
    if dataset.keys() & {"title", "abstract", "license"} or not out.is_folder:
        methods = paragraphs(run, whole) if run and run.rows in (None, len(whole)) else []
        documents["eml.xml"] = eml.metadata(dataset, events, sorted(set(records["name"])), methods)
    else:
        out.record.notes.append(
            "There is no eml.xml. Give --dataset, or enter the metadata where you publish."
        )
    documents["meta.xml"] = eml.descriptor(tables, next(iter(documents), None))
    _write(out, tables, documents)
    return {"events": len(events), "occurrences": len(records)}


def _write(out: Output, tables: dict[str, pd.DataFrame], documents: dict[str, bytes]) -> None:
    if out.is_folder:
        for name, rows in tables.items():
            out.write_table(rows, name)
        for name, content in documents.items():
            with out.file(name) as draft:
                draft.write_bytes(content)
        return
    with (
        out.file() as draft,
        zipfile.ZipFile(draft, "w") as archive,
        tempfile.TemporaryDirectory() as folder,
    ):
        for name in [*documents, *tables]:
            if name in tables:
                write_table(tables[name], Path(folder, name))
            content = documents.get(name) or Path(folder, name).read_bytes()
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def _taxa(classes: list[str], class_map: ClassMap, record: RunRecord) -> dict[str, Taxon]:
    """The classes that OBIS would keep. Only an AphiaID shows that WoRMS knows a name."""
    named = taxa_of(classes, class_map)
    is_marine = yes_or_no(pd.Series(class_map.other("marine"), name="marine"), "The class map")
    unmatched = [name for name, taxon in named.items() if not taxon.lsid]
    inland = [name for name in named if not is_marine.get(name, True)]
    taxa = {name: taxon for name, taxon in named.items() if name not in (*unmatched, *inland)}
    if not taxa:
        raise InputError(
            "No class has the name and AphiaID of a marine taxon, and OBIS drops what WoRMS does "
            "not know. Give --class-map with scientific_name and aphia_id: `plankton taxa` drafts "
            "one."
        )
    causes = {
        "are not living or have no scientific name": sorted({*classes} - {*named, UNCLASSIFIED}),
        "have no aphia_id": unmatched,
        "are neither marine nor brackish": inland,
    }
    record.notes += [
        f"These classes are left out, since they {cause}: {some_of(names)}."
        for cause, names in causes.items()
        if names
    ]
    return taxa


def _with_events(
    table: pd.DataFrame, name: str, dataset: Dataset, record: RunRecord
) -> pd.DataFrame:
    """Name each row's event, and leave out the events that OBIS would drop."""
    table = dataset.placed(table)
    table["flags"] = table.reindex(columns=["flags"])["flags"].fillna("").astype(str)
    table["eventDate"] = start = _written(table["time"])
    if "sample" in table:
        table["eventID"] = table["sample"].str.replace(r"[\r\n]", " ", regex=True)
    else:
        # Pools may start at the same time, and every pool has a row for each class.
        pool = table.groupby([start.fillna(""), "class"]).cumcount() + 1
        table["eventID"] = "pool:" + start.fillna("") + ":" + pool.astype(str)
        end = _written(_last_time(table, name))
        table["eventDate"] = start.where(start == end, start + "/" + end)
    table = table[table["images_per_ml_low"].notna()]
    if table.duplicated(["eventID", "class"]).any():
        raise InputError(f"{name} has two rows for one class in one sample. Keep one.")
    north, east = table["latitude"], table["longitude"]
    tomorrow = pd.Timestamp.now("UTC").tz_localize(None).ceil("D")
    faults = {
        "has no position, and OBIS drops such records. Give latitude and longitude in the "
        "metadata of `samples` or, for a fixed station, in --dataset": ~(
            north.between(-90, 90) & east.between(-180, 180)
        ),
        "lies at 0° N 0° E, and OBIS drops such records. Correct it": (north == 0) & (east == 0),
        "has no time. Give times in the metadata of `samples`": table["eventDate"].isna(),
        "is dated in the future. Correct its time": table["time"] >= tomorrow,
    }
    causes = pd.Series(np.select(list(faults.values()), range(len(faults)), -1), table.index)
    left_out = causes[causes >= 0].groupby(table["eventID"], sort=False).first()
    skipped = [
        Skipped(str(id_), f"{id_} {list(faults)[cause]}.", "not_written")
        for id_, cause in left_out.items()
    ]
    if skipped and (causes >= 0).all():
        raise InputError(f"No sample of {name} can be published. {skipped[0].reason}")
    record.skipped += skipped
    return table[causes < 0]


def _written(times: pd.Series) -> pd.Series:
    codes, distinct = pd.factorize(times)
    return (
        pd.Series(pd.DatetimeIndex(distinct).strftime(_TIME), dtype=str)
        .reindex(codes)
        .set_axis(times.index)
    )


def _last_time(pools: pd.DataFrame, name: str) -> pd.Series:
    if "last_time" in pools:
        return parse_dates(pools["last_time"], source=name)
    # A table of 0.2.0 tells only the period by which its samples were pooled.
    if not (periods := [PERIODS[title] for title in PERIODS if title in pools]):
        raise InputError(f"{name} does not say when its pools end. Run `abundance` again.")
    return pools["time"].dt.to_period(periods[0]).dt.end_time.dt.floor("s")


def _by_taxon(table: pd.DataFrame, taxa: dict[str, Taxon]) -> pd.DataFrame:
    """A row for each event and taxon.

    A group with the same images as a taxon's classes has their joint limits. Without one their
    limits are added, which is wider.
    """
    classes = pd.DataFrame(taxa.values(), list(taxa)).rename_axis("class").reset_index()
    about = classes.groupby(["name", "lsid"], sort=False)["class"].agg(
        first="first", size="size", classes=" | ".join
    )
    about, code_of = about.reset_index(), classes.groupby(["name", "lsid"], sort=False).ngroup()
    numbers = ["count", "count_high"]
    numbers += [name + side for name in _MEASUREMENTS if name in table for side in _SIDES]
    # Tables of 0.2.0 gave an upper limit even to a class with no examples.
    has_no_examples = table.get("calibration_examples", 1) == 0
    event = pd.factorize(table["eventID"])[0]
    rows = table[numbers].astype(float)
    rows = rows.assign(
        rows=1, blind=has_flag(table["flags"], "calibration_misfit") | has_no_examples
    )

    def summed(codes: pd.Series) -> pd.DataFrame:
        taxon = pd.Index(codes.index).get_indexer(table["class"])
        keys = [event[taxon >= 0], codes.to_numpy()[taxon[taxon >= 0]]]
        return rows[taxon >= 0].groupby(keys).sum(skipna=False)

    records = summed(code_of.set_axis(classes["class"]))
    groups = about["name"].drop_duplicates(keep=False) + " (scientific_name)"
    joint = summed(pd.Series(groups.index, groups)).reindex(records.index)
    is_joint = joint["count"] == records["count"]
    records[numbers] = records[numbers].mask(is_joint, joint[numbers], axis=0)
    event_at, taxon_at = (records.index.get_level_values(level) for level in (0, 1))
    records = about.iloc[taxon_at].set_axis(records.index).join(records)
    firsts = table[["eventID", "method"]].drop_duplicates("eventID")
    records = records.join(firsts.iloc[event_at].set_axis(records.index))
    records["occurrenceID"] = records["eventID"] + ":" + records["first"]
    records["is_added"] = (records["size"] > 1) & ~is_joint
    return records[records["rows"] == records["size"]].reset_index(drop=True)


def _status(records: pd.DataFrame, taxa: dict[str, Taxon], class_map: ClassMap) -> pd.Series:
    """Present, absent, or empty where the limits leave it open."""
    is_absent = (records[_IMAGES] == 0) & (records["count_high"] <= _MOST_IMAGES_IF_ABSENT)
    is_absent &= records["blind"] == 0
    # A class of "other dinoflagellates" may be empty while the named ones abound.
    higher = {name for rank in _ABOVE_GENUS_RANKS for name in class_map.other(rank).values()}
    higher |= {taxon.name for taxon in taxa.values() if _ABOVE_GENUS.fullmatch(taxon.name)}
    species = records[~is_absent & records["name"].str.contains(" ")]
    genera = species["name"].str.replace(" .*", "", regex=True)
    is_within = pd.MultiIndex.from_frame(records[["eventID", "name"]]).isin(
        pd.MultiIndex.from_arrays([species["eventID"], genera])
    )
    is_absent &= ~records["name"].isin(higher) & ~is_within
    # A correction leaves a small count in many an absent class, which must not become a record.
    status = pd.Series("present", records.index).mask(is_absent, "absent")
    return status.where(is_absent | (records["images_per_ml_low"] > 0))


def _events(samples: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    doubtful = records[records["status"].isna()].groupby("eventID")["classes"].agg(" | ".join)
    extent = samples.reindex(columns=["radius_m", "depth_min_m", "depth_max_m"]).astype(float)
    return samples[["eventID", "eventDate"]].assign(
        decimalLatitude=samples["latitude"],
        decimalLongitude=samples["longitude"],
        geodeticDatum="WGS84",
        coordinateUncertaintyInMeters=extent["radius_m"].where(extent["radius_m"] > 0),
        minimumDepthInMeters=extent["depth_min_m"].fillna(samples["depth_m"]),
        maximumDepthInMeters=extent["depth_max_m"].fillna(samples["depth_m"]),
        sampleSizeValue=samples["volume_ml"],
        sampleSizeUnit="millilitre",
        samplingProtocol="Plankton imaging" + (", with " + _instruments(samples)).fillna(""),
        eventRemarks=[
            SEPARATOR.join(flag for flag in split_flags(cell) if flag not in _OF_A_CLASS)
            for cell in samples["flags"]
        ],
        fieldNotes="Neither shown nor ruled out: "
        + samples["eventID"].map(doubtful).astype("string"),
    )


def _instruments(samples: pd.DataFrame) -> pd.Series:
    return samples.reindex(columns=["instrument"])["instrument"].astype(str)


def _occurrences(
    records: pd.DataFrame, dataset: Dataset, run: RunRecord | None, has_samples: bool
) -> pd.DataFrame:
    is_manual, is_present = records["method"] == "manual", records["status"] == "present"
    software = f"imgphyto {run.version if run else __version__}"
    model = f"Classifier {run.model} | " if run and run.model else ""
    cells = records.get(_CELLS, records[_IMAGES] * np.nan)
    codes, events = pd.factorize(records["eventID"])
    media = pd.Series(pd.array(list(map(dataset.link, events)), str)[codes], records.index)
    return records[["eventID", "occurrenceID"]].assign(
        basisOfRecord="MachineObservation",
        occurrenceStatus=records["status"],
        scientificName=records["name"],
        scientificNameID=records["lsid"],
        verbatimIdentification=records["classes"],
        identificationVerificationStatus=np.where(
            is_manual, "ValidatedByHuman", "PredictedByMachine"
        ),
        identifiedBy=np.where(is_manual, " | ".join(dataset.several("identified_by")), ""),
        identificationReferences=model + software,
        associatedMedia=media.where(is_present & has_samples, ""),
        organismQuantity=cells.fillna(records[_IMAGES]),
        organismQuantityType=np.where(
            cells.notna(), _MEASUREMENTS[_CELLS].unit, _MEASUREMENTS[_IMAGES].unit
        ),
    )


def _facts(samples: pd.DataFrame, records: pd.DataFrame) -> pd.DataFrame:
    """Each event's volume and instrument, and then the occurrences' amounts."""
    instruments = _instruments(samples)
    is_ifcb = instruments.fillna("").str.startswith("IFCB").to_numpy(bool)
    parts = [
        _measured(
            samples,
            occurrenceID="",
            measurementType="Volume analysed",
            measurementTypeID=_NERC("P01", "VOLWBSMP"),
            measurementValue=_text(samples["volume_ml"]),
            measurementValueID="",
            measurementUnit="millilitres",
            measurementUnitID=_NERC("P06", "VVML"),
        ),
        _measured(
            samples,
            measurementType="Sampling instrument name",
            measurementTypeID=_NERC("Q01", "Q0100002"),
            measurementValue=instruments,
            measurementValueID=pc.if_else(is_ifcb, _NERC("L22", "TOOL1588"), ""),
        ),
    ]
    methods = records["method"].astype("category").cat.rename_categories(_METHODS)
    is_of_images = records.get(_CELLS, records[_IMAGES] * np.nan).isna().to_numpy()
    for column, what in _MEASUREMENTS.items():
        if column not in records or records[column].isna().all():
            continue
        value, low, high = (records[column + side] * what.factor for side in _SIDES)
        ends = _text(low, 4), " to ", _text(high, 4).fill_null("no upper limit")
        added, kind = (
            pc.if_else(records["is_added"].to_numpy(), _ADDED, ""),
            _NERC("P01", what.code),
        )
        # An occurrence has one abundance, and cells come before images.
        kind = pc.if_else(is_of_images, kind, None) if column == _IMAGES else kind
        rows = _measured(
            records,
            occurrenceID=records["occurrenceID"],
            measurementType=what.kind,
            measurementTypeID=what.code and kind,
            measurementValue=_text(value),
            measurementUnit=what.unit,
            measurementUnitID=_NERC("P06", what.unit_code),
            measurementMethod=methods,
            measurementRemarks=pc.binary_join_element_wise("95% interval ", *ends, added, ""),
        )
        parts.append(rows)
    return pa.concat_tables(parts, promote_options="default").to_pandas()


def _measured(rows: pd.DataFrame, **terms: Any) -> pa.Table:
    """The rows that have a value. Arrow repeats a text many times faster than pandas does."""
    columns = {
        term: pa.repeat(cells, len(rows)) if isinstance(cells, str) else pa.array(cells)
        for term, cells in {"eventID": rows["eventID"], **terms}.items()
    }
    table = pa.table({term: cells.cast(pa.large_string()) for term, cells in columns.items()})
    values = table["measurementValue"]
    return table.filter(values.is_valid()) if values.null_count else table


def _text(numbers: pd.Series, digits: int = 10) -> pa.Array:
    """Write numbers to so many significant digits. Formatting each in Python is far slower."""
    values = numbers.to_numpy(float)
    places = digits - 1 - np.floor(np.log10(np.where(values > 0, values, 1)))
    up, down = 10 ** np.maximum(places, 0), 10 ** np.maximum(-places, 0)
    rounded = pa.array(np.round(values * up / down) * down / up, from_pandas=True)
    return rounded.cast(pa.string())
