"""Kernel ridge regression of classes on colours or textures.

Unlike the plankton classifier, it weighs a class by how often it was labelled: random points on a
reef say how common each class is, and cover would be biased without that.
"""

from dataclasses import dataclass

import numpy as np

from imgphyto.learn.pairwise import Floats, squared_distances
from imgphyto.learn.pieces import in_pieces

_ROWS_AT_ONCE = 512
_JITTER = 1e-3


@dataclass(frozen=True)
class ClassScores:
    """A score is near 1 for a place's class, and near 0 for the others or far from every label."""

    centres: Floats
    weights: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.vstack(
            [
                _kernel(rows, self.centres) @ self.weights
                for rows in in_pieces(values, _ROWS_AT_ONCE)
            ]
        )


def fit_scores(
    values: Floats, targets: Floats, folds: np.ndarray, centres: Floats, ridge: float
) -> tuple[ClassScores, Floats]:
    """Fit one-hot `targets`, and also score each row by a fit without its fold."""
    from scipy import linalg

    # In single precision, rounding could outweigh the jitter where many centres are alike.
    exact = centres.astype(float)
    penalty = ridge * (_kernel(exact, exact) + _JITTER * np.eye(len(centres)))
    members = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    grams = np.zeros((len(members), *penalty.shape))
    sums = np.zeros((len(members), len(centres), targets.shape[1]))
    for fold, fold_rows in enumerate(members):
        for rows in in_pieces(fold_rows, _ROWS_AT_ONCE):
            kernel = _kernel(values[rows], centres).astype(float)
            grams[fold] += kernel.T @ kernel
            sums[fold] += kernel.T @ targets[rows]

    def solve(gram: Floats, total: Floats) -> ClassScores:
        weights = linalg.cho_solve(linalg.cho_factor(gram), total)
        return ClassScores(centres, weights.astype(np.float32, order="C"))

    gram, total, held_out = grams.sum(0) + penalty, sums.sum(0), np.empty_like(targets)
    for fold, rows in enumerate(members):
        held_out[rows] = solve(gram - grams[fold], total - sums[fold])(values[rows])
    return solve(gram, total), held_out


def _kernel(values: Floats, centres: Floats) -> Floats:
    distances = squared_distances(values, centres)
    # Beyond this the kernel is nil, and denormal numbers would slow the products down.
    np.minimum(distances, 40, out=distances)
    return np.exp(np.negative(distances, out=distances), out=distances)
