"""Telling that a sample's items differ from the calibration's, and what that does to its counts.

There are two cues: the top score, which every classifier has, and the novelty of our own.
The constants were fitted on a training set's held-out scores, under eight changes to its images.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.count_likelihood import Floats

# A class with few examples borrows the cues of all classes, with this weight.
_BORROWED_EXAMPLES = 2
# In standard deviations. The cues of sound samples vary this much by chance.
_CHANCE = 1.5
# Drift is the change in the mean top score. Novelty changes three times as much, the other way.
_DRIFT_PER_UNIT = (1, -1 / 3)
# The relative standard deviation that a unit of drift gives a class's misclassified items.
_ERROR_PER_DRIFT = 12


class Drift(NamedTuple):
    """`misfit` is in standard deviations, and negative if items look less sure or stranger."""

    misfit: float
    size: float

    @classmethod
    def measure(
        cls, cues: list[Floats], sums: Floats, counts: Floats, examples: NDArray[np.integer]
    ) -> "Drift":
        """Compare each cue's sum in a sample with what its `counts` and `cue_moments` imply."""
        total = counts.sum()
        counts = np.maximum(counts, 0) * (total / max(np.maximum(counts, 0).sum(), 1e-9))
        misfits, size = [], 0.0
        for (mean, variance), observed, unit in zip(cues, sums, _DRIFT_PER_UNIT, strict=False):
            gap = observed - counts @ mean
            spread = np.maximum(counts @ (variance * (1 + counts / np.maximum(examples, 1))), 1e-6)
            if np.isfinite(gap):
                misfits.append(float(np.sign(unit) * gap / np.sqrt(spread)))
                beyond_chance = np.sqrt(max(gap**2 - _CHANCE**2 * spread, 0))
                size = max(size, abs(unit) * beyond_chance / max(total, 1))
        return cls(max(misfits, key=abs, default=np.nan), size)

    def variance(self, counts: Floats, counting_variance: Floats, uncorrected: Floats) -> Floats:
        """What drift adds to each count's variance.

        A class's misclassified items show as variance beyond Poisson's, and as its correction.
        """
        misclassified = np.maximum(counting_variance - counts, 0) + np.abs(counts - uncorrected)
        return (_ERROR_PER_DRIFT * self.size * misclassified) ** 2


def cue_moments(values: NDArray[np.floating], codes: NDArray[np.intp], size: int) -> Floats:
    """The mean and the variance of a cue, for each true class."""
    weight = np.bincount(codes, minlength=size) + _BORROWED_EXAMPLES
    mean, square = (
        (np.bincount(codes, power, size) + _BORROWED_EXAMPLES * power.mean()) / weight
        for power in (values.astype(float), values.astype(float) ** 2)
    )
    return np.array([mean, square - mean**2])
