"""People's labels from other tools: WHOI's .mat files and EcoTaxa's exports."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.io.ecotaxa import is_ecotaxa_name, read_ecotaxa
from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.io.stores import Folder
from imgphyto.io.whoi_annotations import read_whoi_annotations
from imgphyto.plankton.class_map import ClassMap, ClassMapSource
from imgphyto.plankton.discovery import Inputs, as_list, is_path
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

_COLUMNS = ["id", "sample", "class", "status", "file"]


def read_annotations(inputs: Inputs, *, class_map: ClassMapSource = None) -> pd.DataFrame:
    """Read annotation files, or the folders that hold them: a row for each image.

    `status` is `manual` where a person chose the class, `default` where an image holds the class
    that untouched images hold, and `machine` where only a classifier has seen it; `class` is then
    empty. `attrs["skipped"]` lists the files that could not be read.
    """
    items, skipped = as_list(inputs), list[Skipped]()
    tables = []
    for path in (path for item in items for path in _annotation_files(Path(item))):
        try:
            tables += _read(path)
        except InputError as error:
            skipped.append(Skipped(path.name, str(error)))
    if not tables:
        nothing = f"No .mat annotations or EcoTaxa exports were found in {items[0]}."
        raise InputError(skipped[0].reason if skipped else nothing)
    table = pd.concat(tables, ignore_index=True).reindex(columns=_COLUMNS, fill_value="").fillna("")
    rename = ClassMap.load(class_map).rename
    table["class"] = table["class"].map({name: rename(name) for name in set(table["class"])})
    table = once_each(table)
    table.attrs["skipped"] = skipped
    return table


def is_annotation_source(item: Any) -> bool:
    return is_path(item) and (Path(item).is_dir() or _is_annotation_file(Path(item)))


def _is_annotation_file(path: Path) -> bool:
    return path.suffix.lower() in (".mat", ".zip") or is_ecotaxa_name(path.name)


def has_annotations(path: Path) -> bool:
    return any(_annotation_files(path)) if path.is_dir() else _is_annotation_file(path)


def _annotation_files(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path
        return
    for listing in Folder(path).walk():
        if isinstance(listing, Skipped):
            raise InputError(listing.reason)
        for file in (path / listing[0] / name for name in listing[1]):
            suffix = file.suffix.lower()
            is_whoi = suffix == ".mat" and BIN_NAME.fullmatch(file.stem)
            is_export = suffix == ".zip" and file.name.lower().startswith(("export", "ecotaxa"))
            if is_whoi or is_export or is_ecotaxa_name(file.name):
                yield file


def _read(path: Path) -> list[pd.DataFrame]:
    if path.suffix.lower() == ".mat":
        if not (name := bin_of(path.name)):
            raise InputError(f"{path} is not named after a bin, so its images cannot be told.")
        return [read_whoi_annotations(path, name)]
    tables = list(read_ecotaxa(path))
    for table in tables:
        table["sample"] = table["id"].map(bin_of).fillna(table["sample"])
    return tables


def once_each(table: pd.DataFrame) -> pd.DataFrame:
    """Where two files have an image, a person's class stands. Two people must agree."""
    manual = table[table["status"] == "manual"].drop_duplicates(["id", "class"])
    if len(disputed := manual[manual["id"].duplicated(keep=False)].sort_values("id")):
        first, second = disputed["class"].iloc[:2]
        raise InputError(
            f"The annotations call {disputed['id'].iloc[0]} both {first} and {second}. "
            "Name only the files that are current."
        )
    rest = table[~table["id"].isin(manual["id"])].drop_duplicates("id")
    return pd.concat([manual, rest]).sort_index().reset_index(drop=True)
