"""Where images come from. A source is small to send to a worker, which then reads its pixels."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.io.grey_images import as_grey, read_grey
from imgphyto.io.ifcb_bin import BIN_NAME, ImageIndex, cut_images, image_id, is_old_style, parse_adc
from imgphyto.io.stores import Store
from imgphyto.records.errors import InputError, Skipped

# Old .roi files have a pad byte at each end.
_ROI_PADDING_BYTES = 2
_TYPICAL_IMAGE_BYTES = 4500


class Picture(NamedTuple):
    id: str
    sample: str
    pixels: NDArray[np.uint8]
    gap: NDArray[np.bool_] | None = None


@dataclass(frozen=True)
class ImageFiles:
    """Files of one folder. Their sample is the bin in their name, or else `folder_sample`."""

    store: Store
    ids: list[str]
    paths: list[str]
    folder_sample: str

    def take(self, rows: list[int]) -> "ImageFiles":
        return replace(self, ids=[self.ids[r] for r in rows], paths=[self.paths[r] for r in rows])

    def pictures(self) -> Iterator[Picture | Skipped]:
        for id_, path in zip(self.ids, self.paths, strict=True):
            try:
                pixels = read_grey(self.store.read(path), self.store.describe(path))
                yield Picture(id_, bin_of(id_) or self.folder_sample, pixels)
            except InputError as error:
                yield Skipped(id_, str(error))


@dataclass(frozen=True)
class Arrays:
    ids: list[str]
    arrays: list[Any]

    def take(self, rows: list[int]) -> "Arrays":
        return Arrays([self.ids[row] for row in rows], [self.arrays[row] for row in rows])

    def pictures(self) -> Iterator[Picture | Skipped]:
        for id_, array in zip(self.ids, self.arrays, strict=True):
            try:
                yield Picture(id_, "", as_grey(array, f"Array {id_}"))
            except InputError as error:
                yield Skipped(id_, str(error))


@dataclass(frozen=True)
class BinImages:
    """Some or all of a raw bin's images."""

    store: Store
    name: str
    roi: str
    index: ImageIndex

    @property
    def ids(self) -> list[str]:
        return [image_id(self.name, number) for number in self.index.numbers]

    def take(self, rows: list[int]) -> "BinImages":
        numbers, frames = self.index.numbers, self.index.frames
        return replace(
            self, index=ImageIndex([numbers[r] for r in rows], [frames[r] for r in rows])
        )

    def pictures(self) -> Iterator[Picture | Skipped]:
        frames = [frame for group in self.index.frames for frame in group]
        start = min((frame.offset for frame in frames), default=0)
        end = max((frame.end for frame in frames), default=0)
        try:
            content = self.store.read(self.roi, start, end - start)
            self.index.check_fits(start + len(content), self.store.describe(self.roi))
        except InputError as error:
            yield from (Skipped(id_, str(error)) for id_ in self.ids)
            return
        images = cut_images(content, self.index.frames, start=start)
        for id_, (pixels, gap) in zip(self.ids, images, strict=True):
            yield Picture(id_, self.name, pixels, gap)


@dataclass(frozen=True)
class RawBin:
    """A bin's three files, as paths in `store`; None where one is missing."""

    store: Store
    name: str
    hdr: str | None
    adc: str | None
    roi: str | None
    # A repaired .adc, which lies outside the raw data's folder and replaces the bin's own.
    repaired_adc: tuple[Store, str] | None = None

    def read_adc(self) -> NDArray[np.float64]:
        store, path = self.repaired_adc or (self.store, self._present(self.adc, ".adc"))
        return parse_adc(store.read(path), store.describe(path), old_style=is_old_style(self.name))

    def open(self) -> Iterator[BinImages | Skipped]:
        """Index the images, and report whatever part of the bin cannot be read."""
        try:
            roi = self._present(self.roi, ".roi")
            roi_name, roi_bytes = self.store.describe(roi), self.store.size(roi)
            adc, adc_name = self.read_adc(), self.store.describe(self.adc or roi)
            index = ImageIndex.from_adc(adc, adc_name, old_style=is_old_style(self.name))
            index.check_fits(roi_bytes, roi_name)
            index.check_sizes(adc_name)
        except InputError as error:
            yield Skipped(self.name, str(error))
            return
        yield BinImages(self.store, self.name, roi, index)
        end = max((frame.end for group in index.frames for frame in group), default=0)
        if roi_bytes - end > _ROI_PADDING_BYTES and not self.repaired_adc:
            yield Skipped(
                self.name,
                f"{adc_name} {'is cut short' if len(adc) else 'is empty'}: it lists no images for "
                f"the last {roi_bytes - end:,} bytes of the .roi. It may still be copying.",
            )

    def _present(self, path: str | None, suffix: str) -> str:
        if path is None:
            other = self.store.describe(self.adc or self.roi or self.hdr or self.name)
            raise InputError(f"{self.name}{suffix} is missing beside {other}.")
        return path


Images = ImageFiles | Arrays | BinImages
Source = ImageFiles | Arrays | RawBin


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
