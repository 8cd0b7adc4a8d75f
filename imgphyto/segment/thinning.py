"""Guo and Hall's thinning (1989), which is MATLAB's `bwmorph(..., 'thin')`."""

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.kernels import kernel


def thin(padded: NDArray[np.uint8], iterations: int) -> None:
    """Thin a contiguous 0/1 image in place. Its outermost pixels must be 0."""
    pixels = padded.reshape(-1)
    _thin(pixels, pixels.view(np.bool_).nonzero()[0], padded.shape[1], _REMOVABLE, iterations)


def _removable() -> NDArray[np.bool_]:
    """Whether a pixel goes, by half-iteration and by its neighbours, anticlockwise from east."""
    x = (np.arange(256) >> np.arange(8)[:, None] & 1).astype(bool)
    sides, corners, next_sides = x[0::2], x[1::2], np.roll(x, -2, axis=0)[0::2]
    one_crossing = (~sides & (corners | next_sides)).sum(0) == 1
    neighbours = np.minimum((sides | corners).sum(0), (corners | next_sides).sum(0))
    simple = one_crossing & (neighbours >= 2) & (neighbours <= 3)
    return np.array([simple & ~((x[k + 1] | x[k + 2] | ~x[k - 1]) & x[k]) for k in (0, 4)])


_REMOVABLE = _removable()


@kernel
def _thin(
    pixels: NDArray[np.uint8],
    candidates: NDArray[np.intp],
    width: int,
    removable: NDArray[np.bool_],
    iterations: int,
) -> None:
    """Visit set pixels only; scikit-image's `thin` filters the whole image on every pass."""
    steps = (1, 1 - width, -width, -1 - width, -1, width - 1, width, width + 1)
    doomed = np.empty(len(candidates), np.intp)
    for half in range(2 * iterations):
        count = 0
        for at in candidates:
            code = 0
            for bit in range(8):
                code |= pixels[np.uintp(at + steps[bit])] << bit
            doomed[count] = at
            count += removable[half % 2, code]
        for i in range(count):
            pixels[doomed[i]] = 0
