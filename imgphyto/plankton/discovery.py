"""Finding the images and raw bins in whatever the user names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from imgphyto.io.ifcb_bin import BIN_NAME, is_old_style
from imgphyto.io.images import IMAGE_SUFFIXES
from imgphyto.io.stores import Archive, Folder, Store
from imgphyto.plankton.sources import Arrays, ImageFiles, Images, RawBin, Source
from imgphyto.records.errors import InputError, Skipped

# A path, an array, or any sequence of them.
Inputs = Any

IMAGES_PER_PIECE = 256
_BIN_SUFFIXES = (".hdr", ".adc", ".roi")
# By IFCB convention, bins in these folders are not samples.
_EXCLUDED_FOLDERS = frozenset({"skip", "bad", "beads"})


def as_list(inputs: Inputs) -> list[Any]:
    """Tell one input from several. A 3-D array is a stack unless its last axis is colour."""
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind not in "OU":
        is_stack = inputs.ndim == 4 or (inputs.ndim == 3 and inputs.shape[2] not in (1, 3, 4))
        return list(inputs) if is_stack else [inputs]
    return list(inputs) if isinstance(inputs, Iterable) and not is_path(inputs) else [inputs]


def is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def find_sources(inputs: list[Any]) -> Iterator[Source | Skipped]:
    """Yield sources in a fixed order. No bin comes twice, and no two images share an id."""
    bins: dict[str, str] = {}
    ids: set[str] = set()
    places: set[Path] = set()
    for are_paths, group in groupby(enumerate(inputs), lambda pair: is_path(pair[1])):
        if not are_paths:
            numbers, arrays = zip(*group, strict=True)
            yield Arrays([str(number) for number in numbers], list(arrays))
            continue
        for path in (Path(item) for _, item in group):
            if path.resolve() in places:
                continue
            places.add(path.resolve())
            for source in _sources_at(path):
                if isinstance(source, RawBin):
                    yield from _once(source, bins)
                elif isinstance(source, ImageFiles) and len(inputs) > 1:
                    yield _with_new_ids(source, ids)
                else:
                    yield source


def open_source(source: Source | Images | Skipped) -> Iterable[Images | Skipped]:
    return source.open() if isinstance(source, RawBin) else [source]


def split(images: Images) -> list[Images]:
    """Cut a source into pieces that keep every core busy and memory small."""
    rows = list(range(len(images.ids)))
    starts = rows[::IMAGES_PER_PIECE]
    return [images.take(rows[start : start + IMAGES_PER_PIECE]) for start in starts]


def _sources_at(path: Path) -> Iterator[Source | Skipped]:
    suffix = path.suffix.lower()
    if path.is_dir():
        yield from _sources_in(Folder(path), "")
    elif suffix == ".zip" and path.exists():
        yield from _sources_in(Archive(path), "")
    elif suffix in IMAGE_SUFFIXES and path.exists():
        yield ImageFiles(Folder(path.parent), [path.name], [path.name], path.resolve().parent.name)
    elif suffix in ("", *_BIN_SUFFIXES) and (names := _files_of_bin(path)):
        yield from _bins_in(Folder(path.parent), "", names)
    elif path.exists():
        yield Skipped(str(path), f"{path} is not an image, a raw bin, a folder or a zip.")
    else:
        yield Skipped(str(path), f"{path} does not exist.")


def _files_of_bin(path: Path) -> list[str]:
    spellings = (*map(str.upper, _BIN_SUFFIXES), *_BIN_SUFFIXES)
    return [path.stem + suffix for suffix in spellings if path.with_suffix(suffix).is_file()]


def _sources_in(store: Store, prefix: str) -> Iterator[Source | Skipped]:
    for listing in store.walk():
        if isinstance(listing, Skipped):
            yield listing
            continue
        folder, names = listing
        if paths := [folder + name for name in names if _suffix(name) in IMAGE_SUFFIXES]:
            sample = (prefix + folder).rstrip("/") or store.root.resolve().name
            yield ImageFiles(store, [prefix + path for path in paths], paths, sample)
        if _EXCLUDED_FOLDERS.isdisjoint(folder.lower().split("/")):
            yield from _bins_in(store, folder, names)
        for path in (folder + name for name in names if _holds_images(name)):
            if isinstance(store, Folder):
                yield from _sources_in(Archive(store.root / path), f"{path}/")
            else:
                yield Skipped(path, f"{store.describe(path)} is a zip in a zip. Unpack it first.")


def _bins_in(store: Store, folder: str, names: list[str]) -> Iterator[RawBin]:
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if _suffix(name) in _BIN_SUFFIXES:
            files[name[:-4]][_suffix(name)] = folder + name
    for name, paths in files.items():
        # Other programs use these suffixes too.
        if BIN_NAME.match(name) or len(paths) > 1:
            hdr, adc, roi = (paths.get(suffix) for suffix in _BIN_SUFFIXES)
            yield RawBin(store, name, hdr, adc, roi, _repaired_adc(store.root / folder, name))


def _repaired_adc(folder: Path, name: str) -> tuple[Store, str] | None:
    day = name.rpartition("_")[0] if is_old_style(name) else name.partition("T")[0]
    for place in (parent / "adcmod" for parent in folder.absolute().parents):
        if (place / day / f"{name}.adc.mod").is_file():
            return Folder(place), f"{day}/{name}.adc.mod"
    return None


def _once(raw: RawBin, seen: dict[str, str]) -> Iterator[RawBin | Skipped]:
    place = os.path.realpath(raw.store.describe(raw.adc or raw.roi or raw.hdr or ""))
    if raw.name not in seen:
        seen[raw.name] = place
        yield raw
    elif seen[raw.name] != place:
        yield Skipped(raw.name, f"{place} is a second copy of {seen[raw.name]}, which was used.")


def _with_new_ids(files: ImageFiles, taken: set[str]) -> ImageFiles:
    """Where an earlier input has the same path below it, the id becomes the whole path."""
    ids = [
        Path(files.store.describe(path)).as_posix() if id_ in taken else id_
        for id_, path in zip(files.ids, files.paths, strict=True)
    ]
    taken.update(ids)
    return replace(files, ids=ids)


def _holds_images(name: str) -> bool:
    # The dashboard's blob archives hold masks.
    return _suffix(name) == ".zip" and not (BIN_NAME.match(name) and "_blob" in name)


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def nothing_found(inputs: list[Any]) -> InputError:
    names = ", ".join(str(item) for item in inputs[:5] if is_path(item)) or "the input"
    return InputError(f"No images or raw bins were found in {names}.")
