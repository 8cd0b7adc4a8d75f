"""The scores of a synthetic classifier, for items whose classes are known."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

_OVERCONFIDENCE = 1.3


def draw_scores(
    codes: NDArray[np.intp], classes: int, rng: np.random.Generator, *, skill: float = 2.5
) -> NDArray[np.float32]:
    """Score as a neural network would: too sure of itself, and partial to the first classes.

    `skill` is the true class's lead over the others, in standard deviations of the noise.
    """
    evidence = rng.standard_normal((len(codes), classes), np.float32)
    evidence[np.arange(len(codes)), codes] += skill
    logits = _OVERCONFIDENCE * skill * evidence + np.linspace(1, -1, classes, dtype=np.float32)
    return softmax(logits, axis=1)
