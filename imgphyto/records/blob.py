"""One connected region of a mask."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Blob:
    """`mask` is 0 or 1, cropped to the bounding box at (`left`, `top`), and has no holes.

    `contour` holds the boundary pixels in order, as (x, y) within the box. `moments` are OpenCV's.
    """

    mask: NDArray[np.uint8]
    left: int
    top: int
    contour: NDArray[np.int32]
    moments: dict[str, float]

    @property
    def area(self) -> float:
        return self.moments["m00"]

    @property
    def centroid(self) -> complex:
        """x + iy in the whole image."""
        within_box = complex(self.moments["m10"], self.moments["m01"]) / self.area
        return complex(self.left, self.top) + within_box

    @property
    def angle(self) -> float:
        """The major axis's direction in radians, from x towards y (clockwise on screen)."""
        moments = self.moments
        return math.atan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
