"""Finding the images and raw bins in whatever the user names."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from imgphyto.io.ifcb_bin import BIN_NAME, is_old_style
from imgphyto.io.images import IMAGE_SUFFIXES, images_among, table_text
from imgphyto.io.remote_store import Remote
from imgphyto.io.stores import Archive, Folder, Store, store_at
from imgphyto.io.urls import Place, is_url
from imgphyto.plankton.sources import Arrays, ImageFiles, Images, RawBin, Source
from imgphyto.records.errors import InputError, Skipped

# A path, a URL, an array, or any sequence of them.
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
    bins: dict[str, RawBin] = {}
    ids: set[str] = set()
    places: set[str] = set()
    for are_paths, group in groupby(enumerate(inputs), lambda pair: is_path(pair[1])):
        if not are_paths:
            numbers, arrays = zip(*group, strict=True)
            yield Arrays([str(number) for number in numbers], list(arrays))
            continue
        for _, place in group:
            if _resolved(place) in places:
                continue
            places.add(_resolved(place))
            for source in _sources_at(place):
                if isinstance(source, RawBin):
                    yield from _once(source, bins)
                elif isinstance(source, ImageFiles) and len(inputs) > 1:
                    yield _with_new_ids(source, ids)
                else:
                    yield source


def open_source(source: Source | Images | Skipped) -> Iterable[Images | Skipped]:
    return source.open() if isinstance(source, RawBin) else [source]


def split(images: Images, size: int = IMAGES_PER_PIECE) -> list[Images]:
    """Cut a source into pieces that keep every core busy and memory small."""
    rows = list(range(len(images.ids)))
    return [images.take(rows[start : start + size]) for start in rows[::size]]


def pieces_of(source: Source | Images | Skipped) -> list[Images | Skipped]:
    """Open and split a source. There is always a piece, though it may be empty."""
    pieces: list[Images | Skipped] = []
    for opened in open_source(source):
        pieces += [opened] if isinstance(opened, Skipped) else split(opened) or [opened]
    return pieces


def _sources_at(place: Place) -> Iterator[Source | Skipped]:
    whole = store_at(place)
    folder, file, text = whole.parent, whole.root, whole.describe("")
    suffix = file.suffix.lower()
    try:
        if whole.is_folder(""):
            yield from _sources_in(whole, "")
        elif suffix == ".zip" and whole.is_file(""):
            yield from _sources_in(Archive(text), "")
        elif suffix in IMAGE_SUFFIXES and whole.is_file(""):
            sample = table_text(file.resolve().parent.name)
            yield ImageFiles(folder, [table_text(file.name)], [file.name], sample)
        elif suffix in ("", *_BIN_SUFFIXES) and (names := _files_of_bin(folder, file.stem)):
            yield from _bins_in(folder, "", names, _has_folder)
        elif whole.is_file(""):
            yield Skipped(text, f"{text} is not an image, a raw bin, a folder or a zip.")
        else:
            yield Skipped(text, f"{text} does not exist.")
    except InputError as error:
        yield Skipped(text, str(error))


def _files_of_bin(folder: Folder | Remote, name: str) -> list[str]:
    spellings = (*map(str.upper, _BIN_SUFFIXES), *_BIN_SUFFIXES)
    return [name + suffix for suffix in spellings if folder.is_file(name + suffix)]


def _sources_in(store: Store, prefix: str) -> Iterator[Source | Skipped]:
    has_folder = cache(_has_folder)
    for listing in store.walk():
        if isinstance(listing, Skipped):
            yield listing
            continue
        folder, names = listing
        if paths := [folder + name for name in images_among(names)]:
            sample = (prefix + folder).rstrip("/") or store.root.resolve().name
            ids = [table_text(prefix + path) for path in paths]
            yield ImageFiles(store, ids, paths, table_text(sample))
        if _EXCLUDED_FOLDERS.isdisjoint(folder.lower().split("/")):
            yield from _bins_in(store, folder, names, has_folder)
        for path in (folder + name for name in names if _holds_images(name)):
            if isinstance(store, Archive):
                yield Skipped(path, f"{store.describe(path)} is a zip in a zip. Unpack it first.")
            else:
                yield from _sources_in(Archive(store.describe(path)), f"{path}/")


def _bins_in(
    store: Store, folder: str, names: list[str], has_folder: Callable[..., bool]
) -> Iterator[RawBin]:
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if _suffix(name) in _BIN_SUFFIXES:
            files[name[:-4]][_suffix(name)] = folder + name
    above = _folders_above(store.describe(folder)) if files else []
    repairers = [place for place in above if has_folder(place, "adcmod")]
    for name, paths in files.items():
        # Other programs use these suffixes too.
        if BIN_NAME.match(name) or len(paths) > 1:
            hdr, adc, roi = (paths.get(suffix) for suffix in _BIN_SUFFIXES)
            day = name.rpartition("_")[0] if is_old_style(name) else name.partition("T")[0]
            repaired = f"adcmod/{day}/{name}.adc.mod"
            repairs = (
                (place, repaired)
                for place in repairers
                if has_folder(place, f"adcmod/{day}") and place.is_file(repaired)
            )
            yield RawBin(store, name, hdr, adc, roi, next(repairs, None))


def _folders_above(place: str) -> Iterator[Folder | Remote]:
    folder = store_at(place if is_url(place) else Path(place).absolute())
    while folder.parent != folder:
        yield (folder := folder.parent)


def _has_folder(store: Folder | Remote, path: str) -> bool:
    # What lies above the input is often not ours to read.
    with suppress(InputError):
        return store.is_folder(path)
    return False


def _once(raw: RawBin, seen: dict[str, RawBin]) -> Iterator[RawBin | Skipped]:
    if (first := seen.setdefault(raw.name, raw)) is raw:
        yield raw
        return
    used, place = (_resolved(b.store.describe(b.adc or b.roi or b.hdr or "")) for b in (first, raw))
    if used != place:
        yield Skipped(raw.name, f"{place} is a second copy of {used}, which was used.")


def _resolved(place: Place) -> str:
    return str(place).rstrip("/") if is_url(place) else os.path.realpath(place)


def _with_new_ids(files: ImageFiles, taken: set[str]) -> ImageFiles:
    """Where an earlier input has the same path below it, the id becomes the whole path."""
    ids = [
        files.store.describe(path).replace(os.sep, "/") if id_ in taken else id_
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
