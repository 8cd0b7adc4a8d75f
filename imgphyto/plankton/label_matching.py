"""Finding the image that each row of a label table or annotation file means."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from imgphyto.io.ecotaxa import STATUS, ecotaxa_annotations
from imgphyto.io.images import IMAGE_SUFFIXES
from imgphyto.io.tables import Table, find_column, read_table
from imgphyto.plankton.annotations import is_annotation_source, read_annotations
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

ID_COLUMNS = ("id", "image", "image_id", "pid", "file", "filename", "path", "roi_id")
# What the review page saves, and `read_annotations` returns.
_OUR_COLUMNS = ("id", "class", "status", "sample", "file")
_CLASS_COLUMNS = ("class", "label", "class_name", "taxon", "category", "species")
# Columns that only a classifier's output has.
_MACHINE_COLUMNS = ("best_class", "class_name_auto")


def read_labels(labels: Table) -> pd.DataFrame:
    """Return `id`, `class` and `status`. Annotations have `sample` and `file` as well."""
    name = _name(labels)
    if is_annotation_source(labels):
        return read_annotations(labels)
    table = read_table(labels, text=(*ID_COLUMNS, *_CLASS_COLUMNS, "object_id"))
    if find_column(table, STATUS, source=name, required=False):
        return ecotaxa_annotations(table, name)
    ours = {find_column(table, key, source=name, required=False): key for key in _OUR_COLUMNS}
    if None not in ours:
        rows = table.rename(columns=ours)[list(_OUR_COLUMNS)].fillna("")
        status = rows["status"].astype(str).str.casefold()
        return rows.assign(status=status.mask(rows["class"] == "", "machine"))
    class_column = find_column(table, "true_class", *_CLASS_COLUMNS, source=name)
    telltale = find_column(table, *_MACHINE_COLUMNS, source=name, required=False)
    if telltale and class_column != "true_class":
        raise InputError(
            f"{name} has the column {telltale}, so its classes are a classifier's. "
            "Put the classes that you have checked in a column named true_class."
        )
    rows = table[[find_column(table, *ID_COLUMNS, source=name), class_column]].dropna().astype(str)
    rows.columns = ["id", "class"]
    return rows[rows["class"] != ""].assign(status="manual")


def match_labels(
    ids: list[str], labels: Table, *, rows: pd.DataFrame | None = None
) -> tuple[dict[str, str], list[Skipped]]:
    """Give each id its manual class, and list the labels that fit no image.

    `rows` stands in for what `read_labels` would read.
    """
    name, rows = _name(labels), read_labels(labels) if rows is None else rows
    skipped = list(rows.attrs.get("skipped", []))
    rows = rows[rows["status"] == "manual"]
    if rows.empty:
        raise InputError(f"{name} has no class that a person chose or validated.")
    files = rows.get("file", rows["id"])
    wanted = {_key(text) for text in (*rows["id"], *files)}
    matches = defaultdict(list)
    for id_ in ids:
        for key in spellings(id_) & wanted:
            matches[key].append(id_)

    class_of: dict[str, str] = {}
    absent = []
    for written, file, label in zip(rows["id"], files, rows["class"], strict=True):
        key = _key(written) if _key(written) in matches else _key(file)
        fits = [id_ for id_ in matches.get(key, []) if _key(id_) == key] or matches.get(key)
        if not fits:
            absent.append(written)
        elif len(fits) > 1:
            skipped.append(
                Skipped(written, f"{name}: {written} fits both {fits[0]} and {fits[1]}.")
            )
        elif class_of.setdefault(fits[0], label) != label:
            raise InputError(f"{name} calls {fits[0]} both {class_of[fits[0]]} and {label}.")
    if "sample" in rows:
        absent = _by_bin(absent, ids)
    return class_of, skipped + [Skipped(a, f"{name}: {a} is not among the images.") for a in absent]


def spellings(id_: str) -> set[str]:
    """A table may name an image with or without its leading folders and its suffix."""
    parts = _key(id_).split("/")
    tails = {"/".join(parts[start:]) for start in range(len(parts))}
    stem, dot, suffix = parts[-1].rpartition(".")
    if stem and dot + suffix in IMAGE_SUFFIXES:
        tails |= {tail.rpartition(".")[0] for tail in tails}
    return tails


def _by_bin(absent: list[str], ids: Iterable[str]) -> list[str]:
    """Name a missing bin once. In a bin that is there, annotations also list imageless lines."""
    present = set(map(bin_of, ids)) - {None}
    return list(dict.fromkeys(bin_of(id_) or id_ for id_ in absent if bin_of(id_) not in present))


def _name(labels: Table) -> str:
    return str(labels) if isinstance(labels, str | Path) else "The label table"


def _key(id_: str) -> str:
    return id_.replace("\\", "/").removeprefix("./").casefold()
