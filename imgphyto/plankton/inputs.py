"""Finding the images and raw bins in whatever the user names."""

import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from imgphyto.io.flowcam import Collages
from imgphyto.io.ifcb.bins import (
    BIN_NAME,
    ImageIndex,
    cut_images,
    image_id,
    is_old_style,
)
from imgphyto.io.ifcb.files import BinFiles, fullest, holes
from imgphyto.io.images import IMAGE_SUFFIXES, in_grey, read_particle, series_white
from imgphyto.io.storage import Archive, Folder, Place, is_url
from imgphyto.plankton.listings import (
    Listed,
    Listing,
    Lists,
    flowcam_run,
    list_of_collage,
    merged_facts,
)
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.images import as_grey
from imgphyto.records.names import file_ids, folder_prefixes, normal_name, whole_path
from imgphyto.records.particle import Contrast, Particle

# The version of the way in which images that are not a bin's are read. Version 1 took every one for
# a bright field with no caption, and a model that was trained so is `plain_only`.
IMAGE_READING = 2

_TYPICAL_IMAGE_BYTES = 4500

# A path, a URL, an array, or any sequence of them.
Inputs = Any

# The end of the id or file name of an image that was cut from a bin.
IMAGE_OF_BIN = rf"(?P<bin>{BIN_NAME.pattern})_(?P<number>\d{{1,7}})(?:\.\w+)?$"

_IMAGES_PER_PIECE = 256
_BIN_SUFFIXES = (".hdr", ".adc", ".roi")
# By IFCB convention, bins in these folders are not samples.
_EXCLUDED_FOLDERS = frozenset({"skip", "bad", "beads"})


class Picture(NamedTuple):
    """One image in 8-bit grey, on a bright field and with no caption.

    `gap` marks the filled part of a stitched one. `contrast` is given where the organism is found
    by a threshold, and `raw` where the pixels had to be changed.
    """

    id: str
    sample: str
    pixels: NDArray[np.uint8]
    gap: NDArray[np.bool_] | None = None
    contrast: Contrast | None = None
    raw: NDArray[np.uint8] | None = None

    @property
    def original(self) -> NDArray[np.uint8]:
        return self.pixels if self.raw is None else self.raw

    def particle(self) -> Particle:
        from imgphyto.segment.particles import segment_particle

        return segment_particle(self.pixels, self.gap, self.contrast)


def _on_bright_field(picture: Picture, plain_only: bool) -> Picture | Skipped:
    from imgphyto.segment.fields import bright_field

    if picture.contrast:
        return picture
    pixels, contrast = bright_field(picture.pixels)
    if pixels is picture.pixels:
        return picture
    if plain_only:
        reason = (
            f"{picture.id} has a dark field or a scale caption, and the model was trained before "
            "imgphyto measured such images rightly. Train it again."
        )
        return Skipped(picture.id, reason, "unusable")
    return picture._replace(pixels=pixels, contrast=contrast, raw=picture.pixels)


@dataclass(frozen=True, kw_only=True)
class _LooseImages:
    """`white` is the value of white in all 16-bit images of the input, or 0 if it has none."""

    plain_only: bool = False
    white: int = 0

    @property
    def reading(self) -> tuple[int, ...]:
        """What a fingerprint must hold of how the images are read."""
        return () if self.plain_only else (IMAGE_READING, self.white)


@dataclass(frozen=True)
class ImageFiles(_LooseImages):
    """Files of one folder, or of one sample in a `listing`.

    Their sample is the bin in their name, or else `folder_sample`.
    """

    store: Folder
    ids: list[str]
    paths: list[str]
    folder_sample: str
    listing: Listing | None = None

    def take(self, rows: list[int]) -> "ImageFiles":
        paths, store, listing = [self.paths[r] for r in rows], self.store, self.listing
        # A piece goes to a worker, and must not carry its whole sample.
        if isinstance(store, Collages):
            store = replace(store, cutouts={path: store.cutouts[path] for path in paths})
        if listing:
            listing = listing._replace(classes={p: listing.classes.get(p, "") for p in paths})
        ids = [self.ids[r] for r in rows]
        return replace(self, store=store, ids=ids, paths=paths, listing=listing)

    def pictures(self) -> Iterator[Picture | Skipped]:
        for id_, path in zip(self.ids, self.paths, strict=True):
            try:
                pixels, contrast = self._read(path)
                picture = Picture(id_, bin_of(id_) or self.folder_sample, pixels, None, contrast)
                yield _on_bright_field(picture, self.plain_only)
            except InputError as error:
                yield Skipped(id_, str(error))

    def _read(self, path: str) -> tuple[NDArray[np.uint8], Contrast | None]:
        if isinstance(self.store, Collages):
            return in_grey(self.store.cut_out(path)), self.store.contrast
        return read_particle(self.store.read(path), self.store.describe(path), self.white)


@dataclass(frozen=True)
class Arrays(_LooseImages):
    """Images in memory, whose ids are their positions."""

    ids: list[str]
    arrays: list[Any]

    def take(self, rows: list[int]) -> "Arrays":
        return replace(self, ids=[self.ids[r] for r in rows], arrays=[self.arrays[r] for r in rows])

    def pictures(self) -> Iterator[Picture | Skipped]:
        for id_, array in zip(self.ids, self.arrays, strict=True):
            try:
                picture = Picture(id_, "", as_grey(array, f"Array {id_}", self.white))
                yield _on_bright_field(picture, self.plain_only)
            except InputError as error:
                yield Skipped(id_, str(error))


@dataclass(frozen=True)
class BinImages:
    """Some or all of a raw bin's images."""

    store: Folder
    name: str
    roi: str
    index: ImageIndex
    files: BinFiles

    @property
    def ids(self) -> list[str]:
        return [image_id(self.name, number) for number in self.index.numbers]

    def take(self, rows: list[int]) -> "BinImages":
        return replace(self, index=self.index.take(rows))

    def pictures(self) -> Iterator[Picture | Skipped]:
        start, end, frames = self.index.start, self.index.end, self.index.frames
        try:
            content = self.store.read(self.roi, start, end - start)
            self.index.check_fits(start + len(content), self.store.describe(self.roi))
        except InputError as error:
            yield from (Skipped(id_, str(error)) for id_ in self.ids)
            return
        images, zeros = cut_images(content, frames, start=start), holes(content)
        for id_, group, (pixels, gap) in zip(self.ids, frames, images, strict=True):
            if zeros and any(
                f.offset - start < b and a < f.end - start for a, b in zeros for f in group
            ):
                reason = f"{self.store.describe(self.roi)} has only zeros where {id_} should be."
                yield Skipped(id_, f"{reason} Copy the bin again.")
            else:
                yield Picture(id_, self.name, pixels, gap)


@dataclass(frozen=True)
class RawBin(BinFiles):
    """A bin as a source of images."""

    def open(self) -> Iterator[BinImages | Skipped]:
        """Index the images, and report whatever part of the bin cannot be read."""
        found = self.contents()
        if found.images is not None and self.roi and not found.unreadable:
            yield BinImages(self.store, self.name, self.roi, found.images, self)
        if fault := found.unreadable or found.cut:
            yield Skipped(self.name, fault)


Images = ImageFiles | Arrays | BinImages
Source = ImageFiles | Arrays | RawBin
# A source, after the position of the input that it was found in.
_Found = tuple[int, Source | Skipped]
_Any = TypeVar("_Any")


def workload(source: Source | Images | Skipped) -> float:
    """About how many images a source holds, without reading it."""
    if isinstance(source, RawBin) and source.roi:
        with suppress(InputError):
            return source.store.size(source.roi) / _TYPICAL_IMAGE_BYTES
    return 0 if isinstance(source, RawBin | Skipped) else len(source.ids)


def bin_of(id_: str) -> str | None:
    """Return the bin that an image's id or file name mentions."""
    names = BIN_NAME.findall(id_)
    return names[-1] if names else None


def result_id(id_: str) -> str:
    """Name an image of a bin by the bin and its number, wherever its file lies."""
    match = re.search(IMAGE_OF_BIN, id_)
    return image_id(match["bin"], int(match["number"])) if match else id_


def check_scale(pixels_per_um: float | None) -> None:
    if pixels_per_um is not None and not 0 < pixels_per_um < math.inf:
        raise InputError(f"pixels_per_um must be above 0, not {pixels_per_um}.")


def as_list(inputs: Inputs) -> list[Any]:
    """Tell one input from several. A 3-D array is a stack unless its last axis is colour."""
    if isinstance(inputs, np.ndarray) and inputs.dtype.kind not in "OU":
        is_stack = inputs.ndim == 4 or (inputs.ndim == 3 and inputs.shape[2] not in (1, 3, 4))
        return list(inputs) if is_stack else [inputs]
    return list(inputs) if isinstance(inputs, Iterable) and not is_path(inputs) else [inputs]


def is_path(item: object) -> bool:
    return isinstance(item, str | os.PathLike)


def input_names(inputs: Sequence[Any]) -> list[str]:
    """Name the input folders, without the folders above them. A file goes by its folder."""
    folders = {_resolved(_folder_of(item)) for item in inputs if is_path(item)}
    return sorted(normal_name(Path(folder).name) for folder in folders)


def find_sources(inputs: Sequence[Any], *, plain_only: bool = False) -> Iterator[Source | Skipped]:
    """Yield sources in a fixed order. No bin or file comes twice, and no two images share an id."""
    sources = (source for _, source in numbered_sources(inputs))
    return map(_plain_only, sources) if plain_only else sources


def for_plain_only(sources: Iterable[_Any]) -> list[_Any]:
    """Make sources skip the images that a model from before `IMAGE_READING` 2 cannot judge."""
    return list(map(_plain_only, sources))


def _plain_only(source: Any) -> Any:
    # Such a model learnt 16-bit images that were scaled one by one.
    return replace(source, plain_only=True, white=0) if isinstance(source, _LooseImages) else source


def sample_facts(sources: Iterable[ImageFiles]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return the columns of the samples table that FlowCam runs and EcoTaxa archives fill."""
    return merged_facts(
        (bin_of(files.ids[0]) or files.folder_sample, facts)
        for files in sources
        if files.listing
        for facts in files.listing.facts
    )


def numbered_sources(inputs: Sequence[Any]) -> Iterator[_Found]:
    """Yield each source after the position of the input that holds it."""
    found = _listed(inputs)
    if sum(map(is_path, inputs)) > 1:
        found = iter(_told_apart(list(found), inputs))
    found = _with_one_white(found)
    for first in found:
        if isinstance(first[1], RawBin):
            # A better copy of this bin may lie anywhere in the rest.
            yield from _each_bin_once([first, *found])
        else:
            yield first


def _with_one_white(found: Iterator[_Found]) -> Iterator[_Found]:
    """Scale all 16-bit images alike. Sources are held, and read in full, only once one is met."""
    for first in found:
        if not _white_of(first[1], 1):
            yield first
            continue
        rest = [first, *found]
        white = max(_white_of(source) for _, source in rest)
        for number, source in rest:
            is_loose = isinstance(source, _LooseImages)
            yield number, replace(cast(Any, source), white=white) if is_loose else source


def _white_of(source: Source | Skipped, most: int | None = None) -> int:
    if isinstance(source, Arrays):
        return series_white(source.arrays[:most])
    if isinstance(source, ImageFiles) and not isinstance(source.store, Collages):
        paths = [path for path in source.paths if _suffix(path) in (".png", ".tif", ".tiff")]
        return series_white(paths[:most], source.store.read)
    return 0


def open_images(inputs: Sequence[Any]) -> tuple[list[Images], list[Skipped]]:
    """List all images, without reading any, and what cannot be listed."""
    parts = [part for source in find_sources(inputs) for part in open_source(source)]
    skipped = [part for part in parts if isinstance(part, Skipped)]
    return [part for part in parts if not isinstance(part, Skipped)], skipped


def places(sources: Iterable[Images]) -> dict[str, str | None]:
    """Say where each image's file lies, so that a label's folders can be checked against it."""
    found: dict[str, str | None] = {}
    for images in sources:
        if not isinstance(images, ImageFiles):
            found |= dict.fromkeys(images.ids)
            continue
        folder = whole_path(_resolved(images.store.describe("")))
        paths = (f"{folder}/{path}" for path in images.paths)
        found.update(zip(images.ids, paths, strict=True))
    return found


def open_source(source: Source | Images | Skipped) -> Iterable[Images | Skipped]:
    return source.open() if isinstance(source, RawBin) else [source]


def split(images: Images, size: int = _IMAGES_PER_PIECE) -> list[Images]:
    """Cut a source into pieces that keep every core busy and memory small."""
    rows = list(range(len(images.ids)))
    return [images.take(rows[start : start + size]) for start in rows[::size]]


def pieces_of(source: Source | Images | Skipped) -> list[Images | Skipped]:
    """Open and split a source. There is always a piece, though it may be empty."""
    pieces: list[Images | Skipped] = []
    for opened in open_source(source):
        pieces += [opened] if isinstance(opened, Skipped) else split(opened) or [opened]
    return pieces


def pictures_of(piece: Images | Skipped) -> Iterable[Picture | Skipped]:
    """A piece that could not be opened stands for its pictures."""
    return [piece] if isinstance(piece, Skipped) else piece.pictures()


def _listed(inputs: Sequence[Any]) -> Iterator[_Found]:
    seen: set[str] = set()
    for are_paths, group in groupby(enumerate(inputs), lambda pair: is_path(pair[1])):
        numbers, items = zip(*group, strict=True)
        if not are_paths:
            yield numbers[0], Arrays([str(number) for number in numbers], list(items))
            continue
        for number, place in zip(numbers, items, strict=True):
            if _resolved(place) not in seen:
                seen.add(_resolved(place))
                yield from ((number, source) for source in _sources_at(place))


def _sources_at(place: Place) -> Iterator[Source | Skipped]:
    whole = Folder(place)
    folder, file, text = whole.parent, whole.root, whole.describe("")
    suffix = file.suffix.lower()
    try:
        if whole.is_folder(""):
            yield from _sources_in(whole, "")
        elif suffix == ".zip" and whole.is_file(""):
            yield from _sources_in(Archive(text), "")
        elif suffix == ".lst" and whole.is_file(""):
            yield from (_files(part, "") for part in flowcam_run(folder, "", file.name))
        elif run := list_of_collage(folder, file.name):
            reason = f"{text} is a FlowCam collage. Name its run's {run}, or its folder."
            yield Skipped(text, reason, "unsupported")
        elif suffix in IMAGE_SUFFIXES and whole.is_file(""):
            sample = normal_name(folder.root.resolve().name)
            yield ImageFiles(folder, [normal_name(file.name)], [file.name], sample)
        elif suffix in ("", *_BIN_SUFFIXES) and (names := _files_of_bin(folder, file.stem)):
            yield from _bins_in(folder, "", names, _has_folder)
        elif whole.is_file(""):
            yield Skipped(
                text, f"{text} is not an image, a raw bin, a folder or a zip.", "unsupported"
            )
        else:
            yield Skipped(text, f"{text} does not exist.", "missing")
    except InputError as error:
        yield Skipped(text, str(error))


def _files_of_bin(folder: Folder, name: str) -> list[str]:
    spellings = (*map(str.upper, _BIN_SUFFIXES), *_BIN_SUFFIXES)
    return [name + suffix for suffix in spellings if folder.is_file(name + suffix)]


def _sources_in(store: Folder, prefix: str) -> Iterator[Source | Skipped]:
    has_folder, top, lists = cache(_has_folder), None, Lists(store)
    for listing in store.walk():
        if isinstance(listing, Skipped):
            yield listing
            continue
        folder, names = listing
        listed, paths = lists.read(folder, names)
        yield from (_files(part, prefix) for part in listed)
        if paths:
            if not (sample := (prefix + folder).rstrip("/")):
                sample = top = store.root.resolve().name
            elif sample == top:
                sample = f"{top}/{sample}"
            ids = file_ids([prefix + path for path in paths])
            yield ImageFiles(store, ids, paths, normal_name(sample))
        if _EXCLUDED_FOLDERS.isdisjoint(folder.lower().split("/")):
            yield from _bins_in(store, folder, names, has_folder)
        for path in (folder + name for name in names if _holds_images(name)):
            if isinstance(store, Archive):
                yield Skipped(
                    path,
                    f"{store.describe(path)} is a zip in a zip. Unpack it first.",
                    "unsupported",
                )
            else:
                yield from _sources_in(Archive(store.describe(path)), f"{path}/")


def _files(listed: Listed | Skipped, prefix: str) -> ImageFiles | Skipped:
    if isinstance(listed, Skipped):
        return listed
    store, paths, sample, listing = listed
    sample = (prefix + (sample or paths[0].rpartition("/")[0])).rstrip("/")
    ids = file_ids([prefix + path for path in paths])
    return ImageFiles(store, ids, paths, normal_name(sample or store.root.resolve().name), listing)


def _bins_in(
    store: Folder, folder: str, names: list[str], has_folder: Callable[..., bool]
) -> Iterator[RawBin]:
    files: dict[str, dict[str, str]] = defaultdict(dict)
    for name in names:
        if _suffix(name) in _BIN_SUFFIXES:
            files[name[:-4]][_suffix(name)] = folder + name
    above = _folders_above(store.describe(folder)) if files else []
    repairers = [place for place in above if has_folder(place, "adcmod")]
    for stem, paths in files.items():
        # Other programs use these suffixes too.
        if BIN_NAME.match(stem) or len(paths) > 1:
            # `BIN - Copy` and `Copy of BIN` are that bin.
            name = bin_of(stem) or normal_name(stem)
            hdr, adc, roi = (paths.get(suffix) for suffix in _BIN_SUFFIXES)
            day = name.rpartition("_")[0] if is_old_style(name) else name.partition("T")[0]
            repaired = f"adcmod/{day}/{name}.adc.mod"
            repairs = (
                (place, repaired)
                for place in repairers
                if has_folder(place, f"adcmod/{day}") and place.is_file(repaired)
            )
            yield RawBin(store, name, hdr, adc, roi, next(repairs, None))


def _folders_above(place: str) -> Iterator[Folder]:
    folder = Folder(place if is_url(place) else Path(place).absolute())
    while folder.parent != folder:
        yield (folder := folder.parent)


def _has_folder(store: Folder, path: str) -> bool:
    # What lies above the input is often not ours to read.
    with suppress(InputError):
        return store.is_folder(path)
    return False


def _each_bin_once(found: list[_Found]) -> Iterator[_Found]:
    copies: dict[str, dict[str, RawBin]] = defaultdict(dict)
    counts = Counter(source.name for _, source in found if isinstance(source, RawBin))
    for _, source in found:
        if isinstance(source, RawBin) and counts[source.name] > 1:
            copies[source.name].setdefault(_resolved(source.place), source)
    for number, source in found:
        if not isinstance(source, RawBin) or counts[source.name] == 1:
            yield number, source
        elif of_this_bin := copies.pop(source.name, None):
            yield from ((number, chosen) for chosen in fullest(list(of_this_bin.values())))


def _resolved(place: Place) -> str:
    return str(place).rstrip("/") if is_url(place) else os.path.realpath(place)


def _folder_of(place: Place) -> str:
    """The folder or zip that an input's ids start from."""
    path = whole_path(place)
    is_file = _suffix(path) in IMAGE_SUFFIXES or _suffix(path) in (*_BIN_SUFFIXES, ".lst")
    return path.rpartition("/")[0] if is_file and not Path(path).is_dir() else path


def _told_apart(found: list[_Found], inputs: Sequence[Any]) -> list[_Found]:
    """If inputs share an id or the name of a sample, put each input's name in front of its own."""
    files = [(number, source) for number, source in found if isinstance(source, ImageFiles)]
    folders = {number: _folder_of(inputs[number]) for number, _ in files}
    ids = [id_ for _, source in files for id_ in source.ids]
    samples = {(s.folder_sample, folders[n]) for n, s in files if not all(map(bin_of, s.ids))}
    prefixes = folder_prefixes(folders.values())
    whole = {prefixes[folders[number]] + id_ for number, source in files for id_ in source.ids}
    samples_differ = len(samples) == len(dict(samples))
    # An id with no folder is told from others by its sample, which a listing may name otherwise.
    is_vague = any(s.listing and "/" not in s.ids[0] and not bin_of(s.ids[0]) for _, s in files)
    if len(ids) == len(set(ids)) == len(whole) and samples_differ and not is_vague:
        return found
    renamed: list[_Found] = []
    for number, source in found:
        if isinstance(source, ImageFiles):
            ids = [prefixes[folders[number]] + id_ for id_ in source.ids]
            sample = ids[0].rpartition("/")[0] or source.folder_sample
            if source.listing:
                sample = (
                    "" if samples_differ else prefixes[folders[number]]
                ) + source.folder_sample
            # One input may lie inside another.
            rows = [row for row, id_ in enumerate(ids) if id_ in whole]
            whole.difference_update(ids)
            if not rows:
                continue
            source = replace(source, ids=ids, folder_sample=sample).take(rows)
        renamed.append((number, source))
    return renamed


def _holds_images(name: str) -> bool:
    # The dashboard's blob archives hold masks.
    return _suffix(name) == ".zip" and not (BIN_NAME.match(name) and "_blob" in name)


def _suffix(name: str) -> str:
    return name[name.rfind(".") :].lower()


def nothing_found(inputs: list[Any]) -> InputError:
    names = ", ".join(str(item) for item in inputs[:5] if is_path(item)) or "the input"
    return InputError(f"No images or raw bins were found in {names}.")
