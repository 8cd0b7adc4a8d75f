"""Haralick's statistics of the grey-level co-occurrence matrix (1973)."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.features.definition import Feature
from imgphyto.records.kernels import kernel

LEVELS = 8
OFFSETS_PX = (1, 2, 4, 16, 32, 64)
_STATISTICS = {
    "contrast": ("level²", "sum p (i - j)²"),
    "correlation": ("1", "correlation of i and j"),
    "energy": ("1", "sum p²"),
    "homogeneity": ("1", "sum p / (1 + (i - j)²)"),
}
FEATURES = tuple(
    Feature(
        f"glcm_{name}_{offset}_{summary}",
        unit,
        f"{summary.capitalize()} over four directions of the {formula}, at {offset} px.",
    )
    for offset in OFFSETS_PX
    for name, (unit, formula) in _STATISTICS.items()
    for summary in ("mean", "range")
)


def cooccurrence(image: NDArray[np.uint8]) -> NDArray[np.float64]:
    """Use 8 equal levels between the darkest and the brightest pixel, and symmetric matrices.

    A direction in which the image is shorter than the offset is left out; with none left, NaN.
    """
    darkest, brightest, _, _ = cv2.minMaxLoc(image)
    return _summarise(cv2.LUT(image, _level_table(int(darkest), int(brightest))))


@kernel
def _level_table(darkest: int, brightest: int) -> NDArray[np.uint8]:
    table = np.zeros(256, np.uint8)
    for grey in range(darkest, brightest + 1):
        table[grey] = (grey - darkest) * LEVELS // (brightest - darkest + 1)
    return table


@kernel
def _summarise(levels: NDArray[np.uint8]) -> NDArray[np.float64]:
    """scikit-image's `graycomatrix` and `graycoprops` take ten times as long as all of this."""
    out = np.empty((len(OFFSETS_PX), 4, 2))
    values = np.empty((4, 4))
    for row, offset in enumerate(OFFSETS_PX):
        directions = 0
        for dy, dx in ((0, offset), (offset, offset), (offset, 0), (offset, -offset)):
            if dy < levels.shape[0] and abs(dx) < levels.shape[1]:
                _statistics(_count_pairs(levels, dy, dx), values[directions])
                directions += 1
        for statistic in range(4):
            total, least, most = 0.0, math.inf, -math.inf
            for direction in range(directions):
                value = values[direction, statistic]
                total, least, most = total + value, min(least, value), max(most, value)
            out[row, statistic, 0] = total / directions if directions else math.nan
            out[row, statistic, 1] = most - least if directions else math.nan
    return out.reshape(-1)


@kernel
def _count_pairs(levels: NDArray[np.uint8], dy: int, dx: int) -> NDArray[np.int32]:
    # Neighbours mostly hit the same cell, so they take turns over four tables and need not wait.
    counts = np.zeros((4, LEVELS * LEVELS), np.int32)
    for y in range(levels.shape[0] - dy):
        here, there = levels[y, max(-dx, 0) :], levels[y + dy, max(dx, 0) :]
        for x in range(levels.shape[1] - abs(dx)):
            counts[x & 3, np.uintp(here[x] * LEVELS + there[x])] += 1
    for cell in range(LEVELS * LEVELS):
        counts[0, cell] += counts[1, cell] + counts[2, cell] + counts[3, cell]
    return counts[0]


@kernel
def _statistics(counts: NDArray[np.int32], out: NDArray[np.float64]) -> None:
    total = mean = square = contrast = energy = homogeneity = 0.0
    for i in range(LEVELS):
        for j in range(LEVELS):
            pairs = float(counts[i * LEVELS + j] + counts[j * LEVELS + i])
            total, mean, square = total + pairs, mean + pairs * i, square + pairs * i * i
            contrast += pairs * (i - j) ** 2
            energy += pairs**2
            homogeneity += pairs / (1 + (i - j) ** 2)
    variance = square / total - (mean / total) ** 2
    out[0] = contrast / total
    out[1] = 1 - out[0] / (2 * variance) if variance > 1e-12 else 1
    out[2], out[3] = energy / total**2, homogeneity / total
