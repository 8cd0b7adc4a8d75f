"""Old-style bins split some particles over two overlapping frames; this joins them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

_MIN_OVERLAP_PX = 3


class Frame(NamedTuple):
    """A rectangle of the camera's field, and where its pixels start in the .roi."""

    x: int
    y: int
    width: int
    height: int
    offset: int

    @property
    def end(self) -> int:
        return self.offset + self.width * self.height


def overlap(a: Frame, b: Frame) -> bool:
    across = min(a.x + a.width, b.x + b.width) - max(a.x, b.x)
    down = min(a.y + a.height, b.y + b.height) - max(a.y, b.y)
    return min(across, down) >= _MIN_OVERLAP_PX


def stitch(
    frames: Sequence[Frame], parts: Sequence[NDArray[np.uint8]]
) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """Paste the parts into their union box, and fill the gap with the mean of its rim."""
    left, top = min(f.x for f in frames), min(f.y for f in frames)
    right, bottom = max(f.x + f.width for f in frames), max(f.y + f.height for f in frames)
    image = np.zeros((bottom - top, right - left), np.uint8)
    gap = np.ones(image.shape, bool)
    for frame, part in zip(frames, parts, strict=True):
        y, x = frame.y - top, frame.x - left
        image[y : y + frame.height, x : x + frame.width] = part
        gap[y : y + frame.height, x : x + frame.width] = False
    if gap.any():
        cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
        rim = cv2.dilate(gap.view(np.uint8), cross).view(bool) & ~gap
        image[gap] = round(image[rim].mean())
    return image, gap
