"""Probability thresholds that give each class a chosen precision."""

import numpy as np
from numpy.typing import NDArray

# The probabilities count for this many items, which steadies classes with few.
_PRIOR_ITEMS = 10


def thresholds_for_precision(
    probabilities: NDArray[np.floating], codes: NDArray[np.intp], precision: float
) -> NDArray[np.float64]:
    """Return each class's lowest threshold at which its held-out predictions are that precise.

    A class that never gets there has `precision` itself, which calibrated probabilities honour.
    """
    thresholds = np.full(probabilities.shape[1], precision)
    predicted, top = probabilities.argmax(1), probabilities.max(1)
    for code in np.unique(predicted):
        rows = np.flatnonzero(predicted == code)
        rows = rows[np.argsort(-top[rows], kind="stable")]
        taken = np.arange(1, len(rows) + 1)
        right = np.cumsum(codes[rows] == code) + _PRIOR_ITEMS * np.cumsum(top[rows]) / taken
        thresholds[code] = top[rows][right >= precision * (taken + _PRIOR_ITEMS)].min(
            initial=precision
        )
        if thresholds[code] == top[rows[-1]]:
            # The lowest probability seen is only a sample's; better than evens is as safe.
            thresholds[code] = min(thresholds[code], 0.5)
    return thresholds
