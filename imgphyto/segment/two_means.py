"""The dark pixels of an image, by two-means on its histogram."""

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.kernels import kernel

_DARK_SHARE_OF_BACKGROUND = np.float32(0.75)


@kernel
def brightest_dark_level(counts: NDArray[np.float32]) -> int:
    """Return the highest grey level that counts as dark, or -1 if none does."""
    present = [level for level in range(256) if counts[level]]
    darkest, brightest = present[0], present[-1]
    if darkest == brightest:
        return -1
    # Levels up to `split` are the dark group. The means start at black and white.
    split = 127
    if not darkest <= split < brightest:
        # One group is empty, and restarts from the level that is farthest from the mean.
        mean = _mean(counts, darkest, brightest)
        split = int(((darkest if mean - darkest >= brightest - mean else brightest) + mean) / 2)
    for _ in range(100):
        previous = split
        split = int((_mean(counts, darkest, split) + _mean(counts, split + 1, brightest)) / 2)
        if split == previous:
            break
    background = split + 1
    while not counts[background]:
        background += 1
    # WHOI compares in single precision, which decides levels that lie exactly on the limit.
    white = np.float32(255)
    while np.float32(split) / white > np.float32(background) / white * _DARK_SHARE_OF_BACKGROUND:
        split -= 1
    return split


@kernel
def _mean(counts: NDArray[np.float32], first: int, last: int) -> float:
    total = weighted = 0.0
    for level in range(first, last + 1):
        total += counts[level]
        weighted += counts[level] * level
    return weighted / total
