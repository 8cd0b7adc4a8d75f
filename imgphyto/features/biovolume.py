"""Volume, width and surface of the solid that a blob outlines (Moberg & Sosik 2012)."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.records.blob import Blob
from imgphyto.records.kernels import kernel

Solid = tuple[float, float, float]

# The surface is smooth around the axis, so few samples of the half turn are exact to 0.01%.
_TURN_COSINES = np.cos((np.arange(12) + 0.5) * np.pi / 12)


def solid_of_revolution(blob: Blob) -> Solid:
    """Turn the major axis horizontal, and take each pixel column as a disc."""
    height, width = blob.mask.shape
    area, sum_x, sum_y = (round(blob.moments[name]) for name in ("m00", "m10", "m01"))
    # The centroid goes to the centre of a square canvas, in whole pixels. Any other convention
    # resamples differently, and moves half of the volumes by over 1% from WHOI's.
    reach = max(sum_y, height * area - sum_y, sum_x, width * area - sum_x)
    side = -(-2 * reach // area)
    left, top = (reach - sum_x) // area, (reach - sum_y) // area
    return _revolve(*_columns(blob.mask, blob.contour, left, top, side, blob.angle), _TURN_COSINES)


def distance_map_solid(mask: NDArray[np.uint8], interior: NDArray[np.uint8]) -> Solid:
    """Raise each pixel by its distance to the outline; for bent and branching shapes."""
    distances = cv2.distanceTransform(interior, cv2.DIST_L2, cv2.DIST_MASK_PRECISE)
    # OpenCV's last bit varies from call to call, but a squared distance is a whole number.
    heights = np.sqrt(np.rint(distances * distances)) + mask
    total = cv2.sumElems(heights)[0]
    width = 4 * total / cv2.countNonZero(mask) - 2
    volume = math.pi * total * width**2 / (width**2 + 2 * width + 0.5)
    rounding = (math.pi * width / 2) / (math.sqrt(2) * width + (1 + math.sqrt(2)) / 2)
    return volume, width, 2 * _relief_area(heights) * rounding


@kernel
def _columns(
    mask: NDArray[np.uint8],
    contour: NDArray[np.int32],
    left: int,
    top: int,
    side: int,
    angle: float,
) -> tuple[NDArray[np.float64], NDArray[np.float64], int]:
    """Return the radius and centre of each occupied column of the turned blob, and their count."""
    centre, cos, sin = (side - 1) / 2, math.cos(angle), math.sin(angle)
    first, last = side - 1.0, 0.0
    for i in range(len(contour)):
        row = centre + (contour[i, 1] + top - centre) * cos - (contour[i, 0] + left - centre) * sin
        first, last = min(first, row), max(last, row)
    radii, centres, count = np.empty(side), np.empty(side), 0
    for column in range(side):
        pixels = start = 0
        for row in range(max(int(first) - 1, 0), min(int(last) + 3, side)):
            # Ties round down, as they do in MATLAB's `imrotate`.
            x = math.ceil(centre + (column - centre) * cos - (row - centre) * sin - 0.5) - left
            y = math.ceil(centre + (column - centre) * sin + (row - centre) * cos - 0.5) - top
            if 0 <= y < mask.shape[0] and 0 <= x < mask.shape[1] and mask[y, x]:
                start = start if pixels else row
                pixels += 1
        if pixels:
            radii[count], centres[count] = pixels / 2, start + pixels / 2
            count += 1
    return radii, centres, count


@kernel
def _revolve(
    radii: NDArray[np.float64], centres: NDArray[np.float64], count: int, turn: NDArray[np.float64]
) -> Solid:
    """Join the discs by frusta, which lean where the centre line moves."""
    volume, width = 0.0, 2 * radii[0]
    surface = math.pi * (radii[0] ** 2 + radii[count - 1] ** 2)
    for i in range(1, count):
        near, far = radii[i - 1], radii[i]
        ends = (i == 1) + (i == count - 1)
        length, lean = 1 + ends / 2, 0.0 if ends else centres[i] - centres[i - 1]
        volume += math.pi * length * (near**2 + near * far + far**2) / 3
        width += 2 * far
        for cosine in turn:
            slant = math.sqrt(length**2 + (far - near + lean * cosine) ** 2)
            surface += math.pi * (near + far) * slant / len(turn)
    return volume, width / count, surface


@kernel
def _relief_area(heights: NDArray[np.float32]) -> float:
    """The area of the height map's surface, two triangles a cell, leaving out bare ground."""
    total = 0.0
    for y in range(heights.shape[0] - 1):
        for x in range(heights.shape[1] - 1):
            a, b, c, d = heights[y, x], heights[y + 1, x], heights[y, x + 1], heights[y + 1, x + 1]
            if a + b + c + d > 0:
                total += math.sqrt(1 + (a - b) ** 2 + (b - d) ** 2)
                total += math.sqrt(1 + (a - c) ** 2 + (c - d) ** 2)
    return total / 2
