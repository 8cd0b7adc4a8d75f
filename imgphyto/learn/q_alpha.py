"""Supervised Q-alpha feature weighting (Wolf & Shashua 2005)."""

import numpy as np
from numpy.typing import NDArray

_BETWEEN_WEIGHT, _WITHIN_RANK = 0.5, 2
_MAX_ITERATIONS, _TOLERANCE = 30, 1e-3


def q_alpha(values: NDArray[np.floating], labels: NDArray[np.integer]) -> NDArray[np.float64]:
    """Weigh features so that the affinity matrix has strong blocks within classes only.

    Everything is written with each class's feature-by-feature scatter, so the cost of an iteration
    does not depend on the number of samples.
    """
    centred = values - values.mean(0, dtype=np.float64)
    norms = np.linalg.norm(centred, axis=0)
    centred /= np.where(norms > 1e-9, norms, np.inf)
    roots = [np.asarray(np.linalg.qr(centred[labels == label], "r")) for label in np.unique(labels)]
    scatters = np.array([root.T @ root for root in roots])
    classes, features, _ = scatters.shape

    alpha = np.full(features, features**-0.5)
    between = np.ones((classes, classes, features)) * ~np.eye(classes, dtype=bool)[:, :, None]
    for _ in range(_MAX_ITERATIONS):
        between = _power_step(between, scatters, alpha)
        design = np.zeros((features, features))
        for root, scatter, others in zip(roots, scatters, between, strict=True):
            strengths, vectors = np.linalg.eigh(root * alpha @ root.T)
            within = vectors[:, np.argsort(np.abs(strengths))[-_WITHIN_RANK:]].T @ root
            # Unless it is shared out, the penalty of many classes drowns the signal.
            penalty = _BETWEEN_WEIGHT / max(classes - 1, 1) * others.T @ others
            design += scatter * (within.T @ within - penalty)
        previous, alpha = alpha, np.linalg.eigh(design)[1][:, -1]
        alpha *= np.sign(alpha.sum()) or 1
        if np.linalg.norm(alpha - previous) < _TOLERANCE:
            break
    return alpha


def _power_step(
    between: NDArray[np.float64], scatters: NDArray[np.float64], alpha: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Refine `between[g, h]`: class h's features along the first singular vector of block g, h."""
    pulled = ((between * alpha) @ scatters * alpha).swapaxes(0, 1)
    projected = pulled @ scatters
    lengths = np.sqrt(np.abs((pulled * projected).sum(2, keepdims=True)))
    return (projected / np.where(lengths > 0, lengths, np.inf)).swapaxes(0, 1)
