"""The dark pixels of an image, by two-means on its grey levels.

WHOI sums in single precision, column by column, and stops once the error no longer falls. That
rounding moves the threshold in over 1% of large images, so the same sums are made here.
"""

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.records.kernels import kernel

_DARK_SHARE_OF_BACKGROUND = np.float32(0.75)
_VALUES = np.arange(256, dtype=np.float32) / np.float32(255)
_MOST_ITERATIONS = 100


def brightest_dark_level(image: NDArray[np.uint8]) -> int:
    """Return the highest grey level that counts as dark, or -1 if none does."""
    counts = cv2.calcHist([image], [0], None, [256], [0, 256]).ravel()
    return _dark_level(cv2.transpose(image).ravel(), counts)


@kernel
def _dark_level(pixels: NDArray[np.uint8], counts: NDArray[np.float32]) -> int:
    darkest, brightest, mean = 255, 0, 0.0
    for level in range(256):
        if counts[level]:
            darkest, brightest = min(darkest, level), level
            mean += counts[level] * level / len(pixels)
    if darkest == brightest:
        return -1
    # Levels up to `split` are the dark group. The means start at black and white.
    split = 127
    if not darkest <= split < brightest:
        # One group is empty, and restarts from the level that is farthest from the mean.
        split = int(((darkest if mean - darkest >= brightest - mean else brightest) + mean) / 2)
    split = _settle(pixels, counts, split)
    background = split + 1
    while background < brightest and not counts[background]:
        background += 1
    while split >= 0 and _VALUES[split] > _VALUES[background] * _DARK_SHARE_OF_BACKGROUND:
        split -= 1
    return split


@kernel
def _settle(pixels: NDArray[np.uint8], counts: NDArray[np.float32], split: int) -> int:
    """Lloyd's iteration. One pass sums a split's two groups and the error of the split before."""
    terms = np.zeros((256, 4), np.float32)
    least_error, last, before_last = np.float32(np.inf), split, split
    for iteration in range(_MOST_ITERATIONS):
        dark_count = 0
        for level in range(256):
            is_dark = level <= split
            terms[level, 0], terms[level, 1] = _VALUES[level] * is_dark, _VALUES[level] * ~is_dark
            dark_count += int(counts[level]) * is_dark
        dark = light = error = np.float32(0)
        for pixel in pixels:
            dark, light, error = (
                dark + terms[pixel, 0],
                light + terms[pixel, 1],
                error + terms[pixel, 2],
            )
        if iteration:
            if error >= least_error:
                return before_last
            if split == last:
                break
            least_error = error
        dark, light = dark / np.float32(dark_count), light / np.float32(len(pixels) - dark_count)
        before_last, last = last, split
        for level in range(256):
            below, above = _VALUES[level] - dark, _VALUES[level] - light
            below, above = below * below, above * above
            terms[level, 2] = below if level <= last else above
            if below < above or (below == above and level <= last):
                split = level
    return split
