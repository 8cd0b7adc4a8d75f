"""Scaling by rank, for features whose units and tails differ wildly."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.kernels import kernel

_KNOTS = 48


@dataclass(frozen=True)
class QuantileScaling:
    """Maps each feature's training distribution to a normal one, and a missing value to 0.

    scikit-learn's `QuantileTransformer` does this too, but takes longer than measuring the image.
    """

    knots: NDArray[np.float64]
    scores: NDArray[np.float64]

    @classmethod
    def fit(cls, values: NDArray[np.floating]) -> "QuantileScaling":
        shares = (np.arange(_KNOTS) + 0.5) / _KNOTS
        normal = np.array([NormalDist().inv_cdf(share) for share in shares])
        ordered = np.sort(values.T, axis=1)
        places = shares * np.count_nonzero(~np.isnan(ordered), axis=1)[:, None]
        knots = np.nan_to_num(np.take_along_axis(ordered, places.astype(int), 1).astype(float))
        tied = knots[:, :, None] == knots[:, None, :]
        return cls(knots, tied @ normal / tied.sum(2))

    def select(self, columns: NDArray[np.intp]) -> "QuantileScaling":
        return QuantileScaling(self.knots[columns], self.scores[columns])

    def apply(self, values: NDArray[np.floating]) -> NDArray[np.float32]:
        # The kernel does not check bounds, and these arrays may come from a file.
        if values.shape[1] != len(self.knots) or self.knots.shape != self.scores.shape:
            raise ValueError(f"This scaling is not for {values.shape[1]} features.")
        return _interpolate(np.ascontiguousarray(values, np.float64), self.knots, self.scores)


@kernel
def _interpolate(
    values: NDArray[np.float64], knots: NDArray[np.float64], scores: NDArray[np.float64]
) -> NDArray[np.float32]:
    out = np.zeros(values.shape, np.float32)
    count = knots.shape[1]
    for row in range(values.shape[0]):
        for column in range(values.shape[1]):
            value, x, y = values[row, column], knots[column], scores[column]
            below = 0
            for knot in range(count):
                below += x[knot] < value
            if 0 < below < count:
                share = (value - x[below - 1]) / (x[below] - x[below - 1])
                out[row, column] = y[below - 1] + share * (y[below] - y[below - 1])
            elif not np.isnan(value):
                out[row, column] = y[min(below, count - 1)]
    return out
