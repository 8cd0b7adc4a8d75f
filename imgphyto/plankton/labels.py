"""Pairing images with their classes, from folder names, a table or annotation files."""

from collections import defaultdict
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.io.ifcb_bin import BIN_NAME
from imgphyto.plankton.annotations import has_annotations
from imgphyto.plankton.class_map import ClassMap, ClassMapSource
from imgphyto.plankton.discovery import (
    Inputs,
    as_list,
    find_sources,
    is_path,
    nothing_found,
    open_source,
)
from imgphyto.plankton.label_matching import match_labels, read_labels
from imgphyto.plankton.sources import ImageFiles, Images, RawBin, bin_of
from imgphyto.records.errors import InputError, Skipped

# A table of id and class, annotation files, or one class for each array or file in the input.
Labels = Any

_TABLE_SUFFIXES = frozenset({".csv", ".tsv", ".txt", ".xlsx", ".parquet"})


@dataclass
class LabelledImages:
    sources: list[Images] = field(default_factory=list)
    class_of: dict[str, str] = field(default_factory=dict)
    skipped: list[Skipped] = field(default_factory=list)

    def add(self, images: Images, classes: list[str | None]) -> None:
        rows = [row for row, name in enumerate(classes) if name is not None]
        self.sources.append(images.take(rows))
        self.class_of.update(zip(self.sources[-1].ids, filter(None, classes), strict=True))


def find_labelled(
    labelled: Inputs, labels: Labels = None, class_map: ClassMapSource = None
) -> LabelledImages:
    """Without `labels`, `labelled` is a folder per class, or a table beside its images."""
    inputs = as_list(labelled)
    if labels is None and len(inputs) == 1 and is_table(inputs[0]):
        labels, inputs = inputs[0], [Path(inputs[0]).parent]
    if labels is None:
        found = _from_folders(inputs)
    elif is_path(labels) or isinstance(labels, pd.DataFrame):
        found = _from_table(inputs, labels)
    else:
        found = _from_sequence(inputs, list(labels))
    if not found.class_of:
        raise InputError(found.skipped[0].reason) if found.skipped else nothing_found(inputs)
    rename = ClassMap.load(class_map).rename
    found.class_of = {id_: rename(name) for id_, name in found.class_of.items()}
    return found


def label_rows(labels: Labels) -> pd.DataFrame:
    """As `read_labels`, which this extends to a folder per class."""
    if not (is_path(labels) and Path(labels).is_dir()) or has_annotations(Path(labels)):
        return read_labels(labels)
    found = find_labelled(labels)
    rows = pd.DataFrame(found.class_of.items(), columns=["id", "class"]).assign(status="manual")
    # A bin's image is the same image in whichever folder it lies.
    rows["id"] = [Path(id_).stem if bin_of(Path(id_).name) else id_ for id_ in rows["id"]]
    rows.attrs["skipped"] = found.skipped
    return rows


def is_table(item: Any) -> bool:
    return is_path(item) and Path(item).suffix.lower() in _TABLE_SUFFIXES


def _from_folders(inputs: list[Any]) -> LabelledImages:
    found = LabelledImages()
    by_input: dict[Path, list[ImageFiles]] = defaultdict(list)
    for source in find_sources(inputs):
        if isinstance(source, ImageFiles):
            by_input[source.store.root].append(source)
        elif isinstance(source, Skipped):
            found.skipped.append(source)
        else:
            name = source.name if isinstance(source, RawBin) else "An array"
            reason = f"{name} has no class folder. Give labels: a table of id and class."
            found.skipped.append(Skipped(name, reason))
    for root, sources in by_input.items():
        for files, label in zip(sources, _folder_classes(root, sources), strict=True):
            if label:
                found.add(files, [label] * len(files.ids))
                continue
            for id_, path in zip(files.ids, files.paths, strict=True):
                reason = f"{files.store.describe(path)} is not in a class folder."
                found.skipped.append(Skipped(id_, reason))
    return found


def _folder_classes(root: Path, sources: list[ImageFiles]) -> list[str | None]:
    """The class is the first folder level at which the images part ways."""
    trails = [
        [part for part in files.paths[0].split("/")[:-1] if not BIN_NAME.fullmatch(part)]
        for files in sources
    ]
    inside = [trail for trail in trails if trail]
    alike = takewhile(lambda level: len(set(level)) == 1, zip(*inside, strict=False))
    shared = min(len(list(alike)), min(map(len, inside), default=1) - 1)
    parents = defaultdict(set)
    for trail in inside:
        if len(trail) > shared + 1:
            parents[trail[shared + 1]].add(trail[shared])
    for name, above in parents.items():
        if len(above) > 1:
            first, second, *_ = sorted(above)
            raise InputError(
                f"{root} has {first}/{name} and {second}/{name}, so either level could be the "
                "class. Name the folders that hold the class folders, or give a table of labels."
            )
    return [trail[shared] if trail else None for trail in trails]


def _from_sequence(inputs: list[Any], labels: list[Any]) -> LabelledImages:
    if len(labels) != len(inputs):
        raise InputError(f"There are {len(inputs):,} images and {len(labels):,} labels.")
    found = LabelledImages()
    for position, (item, label) in enumerate(zip(inputs, labels, strict=True)):
        for opened in (part for source in find_sources([item]) for part in open_source(source)):
            if isinstance(opened, Skipped):
                found.skipped.append(opened)
            elif not pd.isna(label):
                found.add(_renamed(opened, position, item), [str(label)] * len(opened.ids))
    return found


def _renamed(images: Images, position: int, item: Any) -> Images:
    if len(images.ids) == 1:
        images.ids[0] = Path(item).as_posix() if is_path(item) else str(position)
    return images


def _from_table(inputs: list[Any], labels: Labels) -> LabelledImages:
    found, opened = LabelledImages(), []
    for part in (part for source in find_sources(inputs) for part in open_source(source)):
        if isinstance(part, Skipped):
            found.skipped.append(part)
        else:
            opened.append(part)
    class_of, unmatched = match_labels([id_ for images in opened for id_ in images.ids], labels)
    found.skipped += unmatched
    for images in opened:
        found.add(images, [class_of.get(id_) for id_ in images.ids])
    return found
