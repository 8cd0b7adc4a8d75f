"""Least-squares class scores turned into calibrated probabilities.

The log-odds are a weighted sum of the score and its asinh. Scores near 0 say more per unit than
scores near 1, so one temperature alone would leave confident and doubtful items both off.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating]

_KNEE = 0.1
_BOUNDS = ((1.0, 60.0), (0.0, 20.0))
_WITHOUT_EVIDENCE = (3.0, 1.0)


def probabilities(scores: Floats, gains: Floats) -> NDArray[np.float64]:
    return _softmax(_terms(scores) @ gains)[0]


def fit_gains(scores: Floats, codes: NDArray[np.intp]) -> tuple[NDArray[np.float64], float]:
    """Return the gains that fit held-out scores best, and their log loss.

    The targets allow for one error more than was seen, so a few easy items cannot give certainty.
    """
    from scipy import optimize  # Half a second that classifying does not need.

    if not len(codes):
        return np.array(_WITHOUT_EVIDENCE), 0.0
    terms, doubt = _terms(scores), 1 / (len(codes) + 2)
    wanted = (1 - doubt) * terms[np.arange(len(codes)), codes].mean(0) + doubt * terms.mean((0, 1))

    def loss(gains: Floats) -> tuple[float, Floats]:
        shares, totals = _softmax(terms @ gains)
        expected = shares.ravel() @ terms.reshape(-1, 2) / len(codes)
        return totals.mean() - wanted @ gains, expected - wanted

    best = optimize.minimize(loss, _WITHOUT_EVIDENCE, jac=True, bounds=_BOUNDS)
    return best.x, float(best.fun)


def _terms(scores: Floats) -> NDArray[np.float64]:
    return np.stack([scores, np.arcsinh(scores / _KNEE)], axis=-1, dtype=np.float64)


def _softmax(logits: Floats) -> tuple[NDArray[np.float64], Floats]:
    top = logits.max(1, keepdims=True)
    odds = np.exp(logits - top)
    totals = odds.sum(1, keepdims=True)
    return odds / totals, np.log(totals) + top
