"""Raw IFCB bins: the name, the .adc table and the images in the .roi."""

import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from imgphyto.io.grey_images import check_size
from imgphyto.io.ifcb_stitching import Frame, overlap, stitch
from imgphyto.records.errors import InputError

BIN_NAME = re.compile(r"IFCB\d+_\d{4}_\d{3}_\d{6}|D\d{8}T\d{6}_IFCB\d+")
TRIGGER = 0
# The column of x. Then come y, width, height and the offset in the .roi.
_X_COLUMN_OLD, _X_COLUMN_NEW = 9, 13


def is_old_style(bin_name: str) -> bool:
    return bin_name.upper().startswith("IFCB")


def start_time(bin_name: str) -> datetime:
    """Return the start of the run, which the name gives in UTC."""
    try:
        if is_old_style(bin_name):
            time = datetime.strptime(bin_name.partition("_")[2][:15], "%Y_%j_%H%M%S")
        else:
            time = datetime.strptime(bin_name.partition("_")[0], "D%Y%m%dT%H%M%S")
    except ValueError as error:
        raise InputError(f"The bin name {bin_name} holds no valid date and time.") from error
    return time.replace(tzinfo=UTC)


def image_id(bin_name: str, number: int) -> str:
    return f"{bin_name}_{number:05d}"


def read_adc(path: str | Path) -> NDArray[np.float64]:
    """Read an .adc file as it is laid out: a row for each line, so row i is image i + 1."""
    path = Path(path)
    return parse_adc(path.read_bytes(), str(path), old_style=is_old_style(path.name))


def parse_adc(content: bytes, name: str, *, old_style: bool) -> NDArray[np.float64]:
    needed = (_X_COLUMN_OLD if old_style else _X_COLUMN_NEW) + 5
    lines = [line.rstrip(b", \t") for line in content.splitlines()]
    if not any(lines):
        return np.empty((0, needed))
    try:
        table = np.loadtxt(io.BytesIO(b"\n".join(lines)), delimiter=",", ndmin=2, comments=None)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(f"{name} is damaged or still copying: {cause}.") from error
    if table.shape[1] < needed:
        raise InputError(f"{name} has {table.shape[1]} columns, and an .adc has {needed} or more.")
    return table


@dataclass(frozen=True)
class ImageIndex:
    """Where each of a bin's images lies. `frames[i]` has one frame, or two to be stitched."""

    numbers: list[int]
    frames: list[tuple[Frame, ...]]

    @classmethod
    def from_adc(cls, adc: NDArray[np.float64], name: str, *, old_style: bool) -> "ImageIndex":
        first = _X_COLUMN_OLD if old_style else _X_COLUMN_NEW
        places = adc[:, first : first + 5]
        if not np.isfinite(places).all():
            raise InputError(f"{name} is damaged: an image's size or position is not a number.")
        index = cls([], [])
        previous_line = None
        for line in np.flatnonzero((places[:, 2] > 0) & (places[:, 3] > 0)).tolist():
            frame = Frame(*map(int, places[line].tolist()))
            if (
                old_style
                and previous_line == line - 1
                and adc[line, TRIGGER] == adc[line - 1, TRIGGER]
                and overlap(index.frames[-1][0], frame)
            ):
                index.frames[-1] += (frame,)
                continue
            index.numbers.append(line + 1)
            index.frames.append((frame,))
            previous_line = line
        return index

    def check_fits(self, roi_bytes: int, roi_name: str) -> None:
        """Refuse a .roi that is too short for these images."""
        for number, frames in zip(self.numbers, self.frames, strict=True):
            for frame in frames:
                if frame.offset < 0 or frame.end > roi_bytes:
                    raise InputError(
                        f"{roi_name} ends at byte {roi_bytes:,}, but image {number} needs bytes "
                        f"{frame.offset:,} to {frame.end:,}. The file may still be copying. "
                        "The bin was skipped; run again to pick it up."
                    )

    def check_sizes(self, adc_name: str) -> None:
        for number, frames in zip(self.numbers, self.frames, strict=True):
            width, height = sum(f.width for f in frames), sum(f.height for f in frames)
            check_size(width, height, f"{adc_name}: image {number}")


def cut_images(
    roi: bytes, frames: list[tuple[Frame, ...]], *, start: int = 0
) -> Iterator[tuple[NDArray[np.uint8], NDArray[np.bool_] | None]]:
    """Yield each image and, if it is stitched, its filled gap. `roi` begins at byte `start`."""
    for group in frames:
        parts = [
            np.frombuffer(roi, np.uint8, frame.width * frame.height, frame.offset - start)
            .reshape(frame.height, frame.width)
            .copy()
            for frame in group
        ]
        yield (parts[0], None) if len(parts) == 1 else stitch(group, parts)
