"""Whether a spectrum is like any that a classifier was trained on."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.pairwise import squared_distances
from imgphyto.records.spectra import Bands, Floats

# Pigment bands are wider than this, so bins keep a shape and lose most of its noise.
_BIN_NM = 10
# With fewer bins, the mean is too much of the shape to take off, and a blank can have any shape.
_FEWEST_BINS = 8
# New cultures of known strains lay up to twice as far out as 99% of those in training.
_MARGIN, _QUANTILE = 2.5, 0.99
# About 9 degrees. Replicates of one culture can be far closer than two cultures ever are.
_LEAST_REACH = 0.15
_BRIGHTNESS_MARGIN = 10


@dataclass(frozen=True)
class Familiarity:
    """Known `shapes`, the `reach` around each, and the range of `brightness` that is known.

    `plateau` is the most bands that a known spectrum had at its top, as clipped scatter can.
    """

    bin_starts: NDArray[np.intp]
    shapes: Floats
    reach: float
    brightness: tuple[float, float]
    plateau: int

    @classmethod
    def fit(
        cls, values: Floats, bands: Bands, groups: NDArray, *, needs_brightness: bool
    ) -> "Familiarity":
        """Set the reach by how far each spectrum lies from those of all other groups."""
        edges = np.flatnonzero(np.diff(bands.along // _BIN_NM)) + 1
        starts = np.unique([0, *edges, *bands.scan_starts])
        shapes = _shapes(values, starts)
        squares = squared_distances(shapes, shapes)
        squares[groups[:, None] == groups] = 4  # As far apart as unit vectors can be.
        reach = max(_MARGIN * np.quantile(squares.min(axis=1), _QUANTILE) ** 0.5, _LEAST_REACH)
        brightness = 0.0, np.inf
        if needs_brightness or len(starts) < _FEWEST_BINS:
            levels = np.abs(values).mean(axis=1)
            brightness = levels.min() / _BRIGHTNESS_MARGIN, levels.max() * _BRIGHTNESS_MARGIN
        return cls(starts, shapes, reach, brightness, _at_top(values).sum(axis=1).max())

    def flags(self, values: Floats) -> NDArray[np.str_]:
        """Say how each spectrum differs from all known ones, or give "" if it does not."""
        nearest = squared_distances(_shapes(values, self.bin_starts), self.shapes).min(axis=1)
        levels = np.abs(values).mean(axis=1)
        flags = {
            "saturated": self._is_clipped(values),
            "unfamiliar": nearest > self.reach**2,
            "too dim": levels < self.brightness[0],
            "too bright": levels > self.brightness[1],
        }
        return np.select(list(flags.values()), list(flags), "")

    def _is_clipped(self, values: Floats) -> NDArray[np.bool_]:
        at_top = _at_top(values)
        widths = at_top.sum(axis=1)
        is_clipped = widths > 2 * self.plateau + 1
        # Rounding flattens a peak too, but to no more than 2.4 times the width of the next level.
        below = np.where(at_top[is_clipped], -np.inf, values[is_clipped])
        is_clipped[is_clipped] = widths[is_clipped] > 3 * _at_top(below).sum(axis=1)
        return is_clipped


def _shapes(values: Floats, starts: NDArray[np.intp]) -> Floats:
    shapes = np.add.reduceat(values, starts, axis=1) / np.diff(starts, append=values.shape[1])
    if len(starts) >= _FEWEST_BINS:
        shapes -= shapes.mean(axis=1, keepdims=True)
    return shapes / np.linalg.norm(shapes, axis=1, keepdims=True).clip(np.finfo(float).tiny)


def _at_top(values: Floats) -> NDArray[np.bool_]:
    top = values.max(axis=1, keepdims=True)
    return values >= top - 1e-9 * np.abs(top)
