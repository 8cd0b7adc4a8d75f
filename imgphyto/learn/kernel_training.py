"""Training the least-squares kernel machine: exactly, or on a subset of centres when large.

Least squares gives every fold's predictions from one factorisation, so cross-validating costs
little more than training once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from imgphyto.learn.folds import Fold
from imgphyto.learn.kernel_classifier import KernelClassifier
from imgphyto.learn.novelty import ClassShapes, NoveltyScale
from imgphyto.learn.pairwise import Floats, squared_distances
from imgphyto.learn.pieces import in_pieces
from imgphyto.learn.score_calibration import fit_gains, probabilities

Codes = NDArray[np.intp]

# Prediction costs a product with every centre, and training their number cubed.
MOST_CENTRES = 5000
_ROWS_AT_ONCE = 4000


class Trained(NamedTuple):
    classifier: KernelClassifier
    held_out: NDArray[np.float64]


def fit_kernel_classifier(
    values: Floats, codes: Codes, folds: list[Fold], ridge: float, most_centres: int = MOST_CENTRES
) -> Trained:
    """Fit, and calibrate on the folds' predictions. `values` carry the kernel's length scale."""
    centres = balanced_sample(codes, most_centres)
    if len(centres) == len(codes):
        weights, scores = solve_exactly(squared_distances(values, values), codes, folds, ridge)
        weights = weights[centres]
    else:
        tests, importance = [test for _, test in folds], _importance(codes)
        weights, scores = solve_on_centres(values, values[centres], codes, tests, ridge, importance)
    known = class_was_seen(codes, folds)
    gains, _ = fit_gains(scores[known], codes[known])
    cues = []
    for _, test in folds:
        seen, rows = centres[~np.isin(centres, test)], test[known[test] | ~known.any()]
        rows = rows[:: len(rows) // _ROWS_AT_ONCE + 1]
        if len(seen) and len(rows):
            shapes = ClassShapes.fit(values[seen], codes[seen])
            distances = squared_distances(values[rows], values[seen])
            cues.append(shapes.cues(values[rows], distances, scores[rows]))
    classifier = KernelClassifier(
        values[centres],
        weights.astype(np.float32),
        gains,
        ClassShapes.fit(values[centres], codes[centres]),
        NoveltyScale.fit(np.concatenate(cues)),
    )
    return Trained(classifier, probabilities(scores, gains))


def solve_exactly(
    distances: Floats, codes: Codes, folds: list[Fold], ridge: float
) -> tuple[Floats, Floats]:
    """Return the weights and the held-out scores. `distances` are squared, and are overwritten."""
    targets = _one_hot(codes, codes.max() + 1)
    kernel = np.exp(np.negative(distances, out=distances), out=distances)
    kernel.flat[:: len(kernel) + 1] += ridge / _importance(codes)
    root = _inverse_root(kernel)
    weights, scores = root.T @ (root @ targets), targets
    for _, test in folds:
        columns = root[:, test]
        scores[test] -= np.linalg.solve(columns.T @ columns, weights[test])
    return weights, scores


def class_was_seen(codes: Codes, folds: list[Fold]) -> NDArray[np.bool_]:
    """Mark the items whose class was in the training part of their fold."""
    seen = np.zeros(len(codes), bool)
    for train, test in folds:
        seen[test] = np.isin(codes[test], codes[train])
    return seen


def balanced_sample(codes: Codes, most: int) -> NDArray[np.intp]:
    """Pick up to `most` rows, sorted by class, in proportion to the root of the class's size."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes)
    rank = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[by_class]]
    order = np.argsort(rank / np.sqrt(counts[codes[by_class]]), kind="stable")
    return by_class[np.sort(order[:most])]


def solve_on_centres(
    values: Floats,
    centres: Floats,
    codes: Codes,
    folds: list[NDArray[np.intp]],
    ridge: float,
    importance: Floats,
) -> tuple[Floats, Floats]:
    """Nystroem's approximation: every row is fitted, and only the centres get weights.

    Return the weights, and each row's scores from a fit without the rows of its fold. The
    arithmetic has the precision of `centres`.
    """
    classes, root_importance = codes.max() + 1, np.sqrt(importance)[:, None]

    def kernel(rows: Floats) -> Floats:
        return np.exp(-squared_distances(rows, centres))

    among = kernel(centres)
    among.flat[:: len(among) + 1] += 1e-3
    whiten, times_triangle = _inverse_root(among), linalg.get_blas_funcs("trmm", (among,))
    grams = np.zeros((len(folds), *among.shape), among.dtype)
    sums = np.zeros((len(folds), len(centres), classes), among.dtype)
    for fold, test in enumerate(folds):
        for rows in in_pieces(test, _ROWS_AT_ONCE):
            # Whitened, the normal equations are well enough conditioned for single precision.
            basis = times_triangle(1, whiten, kernel(values[rows]).T, lower=True, overwrite_b=True)
            weighted = basis.T * root_importance[rows]
            grams[fold] += weighted.T @ weighted
            sums[fold] += weighted.T @ (_one_hot(codes[rows], classes) * root_importance[rows])
    gram, total = grams.sum(0), sums.sum(0)
    gram.flat[:: len(gram) + 1] += ridge

    def solve(gram: Floats, total: Floats) -> Floats:
        return whiten.T @ linalg.cho_solve(linalg.cho_factor(gram), total)

    scores = np.empty((len(codes), classes), np.float32)
    for fold, test in enumerate(folds):
        weights = solve(gram - grams[fold], total - sums[fold])
        for rows in in_pieces(test, _ROWS_AT_ONCE):
            scores[rows] = kernel(values[rows]) @ weights
    return solve(gram, total), scores


def _inverse_root(matrix: Floats) -> Floats:
    """Return the inverse of the lower Cholesky factor, overwriting the matrix."""
    factor = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
    invert = linalg.get_lapack_funcs("trtri", (factor,))
    return invert(factor, lower=True, overwrite_c=True)[0]


def _importance(codes: Codes) -> NDArray[np.float32]:
    """Give every class the same total weight, with a mean of 1 over items."""
    weights = 1 / np.bincount(codes)[codes]
    return (weights / weights.mean()).astype(np.float32)


def _one_hot(codes: Codes, classes: int) -> NDArray[np.float32]:
    return np.eye(classes, dtype=np.float32)[codes]
