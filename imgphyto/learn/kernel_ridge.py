"""Kernel ridge regression on classes: exact, or on a subset of centres when the items are many.

Least squares gives every fold's predictions from one factorisation, so cross-validating costs
little more than training once. Probabilities and novelty are calibrated on those predictions.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from imgphyto.learn.kernels import Product, in_pieces, squared_distances
from imgphyto.learn.novelty import CUES, ClassShapes, NoveltyScale
from imgphyto.learn.validation import Fold
from imgphyto.records.arrays import Codes, Floats

# The log-odds are a weighted sum of the score and its asinh. Scores near 0 say more per unit than
# scores near 1, so one temperature alone would leave confident and doubtful items both off.
_KNEE = 0.1
_BOUNDS = ((1.0, 60.0), (0.0, 20.0))
_WITHOUT_EVIDENCE = (3.0, 1.0)
# Other classifiers' logits are log-odds already. None may count against its own vote: its held-out
# scores come from weaker copies, and a gain below 0 would turn the better one upside down.
_OTHERS_BOUNDS, _PRIOR_BOUNDS, _OTHERS_WITHOUT_EVIDENCE = (0.0, 3.0), (-1.0, 3.0), 0.3

# Prediction costs a product with every centre, and training their number cubed.
MOST_CENTRES = 5000
_ROWS_AT_ONCE, _ROWS_SCORED_AT_ONCE = 4000, 512
# Beyond this squared distance the kernel is nil, and denormal numbers would slow products down.
_FARTHEST = 40


@dataclass(frozen=True)
class ClassScores:
    """Scores are `exp(-|x - centres|²) @ weights`: near 1 for an item's class, and 0 elsewhere."""

    centres: Floats
    weights: Floats

    def __call__(self, values: Floats) -> Floats:
        pieces = in_pieces(values, _ROWS_SCORED_AT_ONCE)
        return np.vstack(
            [_kernel(squared_distances(rows, self.centres)) @ self.weights for rows in pieces]
        )


@dataclass(frozen=True)
class KernelClassifier(ClassScores):
    """Scores, with what turns them into probabilities and novelty."""

    gains: Floats
    shapes: ClassShapes
    novelty: NoveltyScale

    def predict(
        self, values: Floats, times: Product = np.matmul
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each row's probabilities and its novelty."""
        scores, cues = self.scores_and_cues(values, times)
        return probabilities_of(scores, self.gains), self.novelty.apply(cues)

    def scores_and_cues(self, values: Floats, times: Product = np.matmul) -> tuple[Floats, Floats]:
        distances = squared_distances(values, self.centres, times)
        scores = times(_kernel(distances, overwrite=False), self.weights)
        return scores, self.shapes.cues(values, distances, scores, times)


class CrossFit(NamedTuple):
    """A fit to all items, and each item's scores and cues of novelty from a fit without its fold.

    `known` marks the items whose class that fit had seen.
    """

    scores: ClassScores
    shapes: ClassShapes
    novelty: NoveltyScale
    held_out: Floats
    cues: Floats
    known: NDArray[np.bool_]

    def calibrated(self, codes: Codes) -> tuple[KernelClassifier, NDArray[np.float64]]:
        """Return a classifier calibrated on the held-out scores, and those as probabilities."""
        gains, _ = fit_gains(self.held_out[self.known], codes[self.known])
        centres, weights = self.scores.centres, self.scores.weights
        classifier = KernelClassifier(centres, weights, gains, self.shapes, self.novelty)
        return classifier, probabilities_of(self.held_out, gains)


def fit_kernel_ridge(
    values: Floats,
    codes: Codes,
    folds: list[Fold],
    ridge: float,
    *,
    centres: Floats | None = None,
    balanced: bool = True,
) -> tuple[ClassScores, Floats]:
    """Fit the classes, and also score each row by a fit without its fold.

    `values` carry the kernel's length scale, and set the precision of the arithmetic. Without
    `centres` every row is one. If `balanced`, every class counts the same; else every row does.
    """
    if centres is None:
        distances, centres = squared_distances(values, values), values
        weights, scores = solve_exactly(distances, codes, folds, ridge, balanced=balanced)
    else:
        tests, importance = [test for _, test in folds], _importance(codes, balanced)
        exact = centres.astype(values.dtype, copy=False)
        weights, scores = _solve_on_centres(values, exact, codes, tests, ridge, importance)
    return ClassScores(centres, weights.astype(np.float32, order="C")), scores


def cross_fit(
    values: Floats, codes: Codes, folds: list[Fold], ridge: float, most_centres: int = MOST_CENTRES
) -> CrossFit:
    """Fit the classes with equal weights, and learn how strange an item of a known class looks."""
    centres = balanced_sample(codes, most_centres)
    is_exact = len(centres) == len(codes)
    fitted, scores = fit_kernel_ridge(
        values, codes, folds, ridge, centres=None if is_exact else values[centres]
    )
    known, cues = class_was_seen(codes, folds), np.full((len(codes), CUES), np.nan)
    for _, test in folds:
        if len(seen := centres[~np.isin(centres, test)]):
            shapes = ClassShapes.fit(values[seen], codes[seen])
            for rows in in_pieces(test, _ROWS_AT_ONCE):
                distances = squared_distances(values[rows], values[seen])
                cues[rows] = shapes.cues(values[rows], distances, scores[rows])
    return CrossFit(
        ClassScores(values[centres], fitted.weights[centres] if is_exact else fitted.weights),
        ClassShapes.fit(values[centres], codes[centres]),
        NoveltyScale.fit(cues[(known | ~known.any()) & ~np.isnan(cues[:, 0])]),
        scores,
        cues,
        known,
    )


def fit_gains(
    scores: Floats, codes: Codes, others: Sequence[Floats] = (), importance: Floats | None = None
) -> tuple[NDArray[np.float64], float]:
    """Return the gains that fit held-out scores and `others`' logits best, and their log loss.

    The last of the `others` is a prior on the classes, which may count either way. The targets
    allow for one error more than was seen, so a few easy items cannot give certainty.
    """
    from scipy import optimize  # Half a second that classifying does not need.

    first = [*_WITHOUT_EVIDENCE, *[_OTHERS_WITHOUT_EVIDENCE] * len(others)]
    if not len(codes):
        return np.array(first), 0.0
    terms, doubt = _terms(scores, others), 1 / (len(codes) + 2)
    shares = np.full(len(codes), 1 / len(codes)) if importance is None else importance
    shares = shares / shares.sum()
    wanted = shares @ ((1 - doubt) * terms[np.arange(len(codes)), codes] + doubt * terms.mean(1))
    flat = terms.reshape(-1, len(first))

    def loss(gains: Floats) -> tuple[float, Floats]:
        given, totals = _softmax((flat @ gains).reshape(scores.shape))
        given *= shares[:, None]
        return shares @ totals[:, 0] - wanted @ gains, given.ravel() @ flat - wanted

    bounds = [*_BOUNDS, *[_OTHERS_BOUNDS] * (len(others) - 1), _PRIOR_BOUNDS][: len(first)]
    best = optimize.minimize(loss, first, jac=True, bounds=bounds)
    return best.x, float(best.fun)


def probabilities_of(
    scores: Floats, gains: Floats, others: Sequence[Floats] = ()
) -> NDArray[np.float64]:
    return _softmax(_terms(scores, others) @ gains)[0]


def _terms(scores: Floats, others: Sequence[Floats]) -> NDArray[np.float64]:
    return np.stack([scores, np.arcsinh(scores / _KNEE), *others], axis=-1, dtype=np.float64)


def _softmax(logits: Floats) -> tuple[NDArray[np.float64], Floats]:
    top = logits.max(1, keepdims=True)
    odds = np.exp(logits - top)
    totals = odds.sum(1, keepdims=True)
    return odds / totals, np.log(totals) + top


def solve_exactly(
    distances: Floats, codes: Codes, folds: list[Fold], ridge: float, *, balanced: bool = True
) -> tuple[Floats, Floats]:
    """Return the weights and the held-out scores. `distances` are squared, and are overwritten."""
    targets = _one_hot(codes, codes.max() + 1)
    kernel = _kernel(distances)
    kernel.flat[:: len(kernel) + 1] += ridge / _importance(codes, balanced)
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


def balanced_sample(codes: Codes, most: int) -> Codes:
    """Pick up to `most` rows, sorted by class, in proportion to the root of the class's size."""
    shuffled = np.random.default_rng(0).permutation(len(codes))
    by_class = shuffled[np.argsort(codes[shuffled], kind="stable")]
    counts = np.bincount(codes)
    rank = np.arange(len(codes)) - (np.cumsum(counts) - counts)[codes[by_class]]
    order = np.argsort(rank / np.sqrt(counts[codes[by_class]]), kind="stable")
    return by_class[np.sort(order[:most])]


def _solve_on_centres(
    values: Floats,
    centres: Floats,
    codes: Codes,
    folds: list[Codes],
    ridge: float,
    importance: Floats,
) -> tuple[Floats, Floats]:
    """Nystroem's approximation: every row is fitted, and only the centres get weights.

    Return the weights, and each row's scores from a fit without the rows of its fold. The
    arithmetic has the precision of `centres`.
    """
    classes, root_importance = codes.max() + 1, np.sqrt(importance)[:, None]

    def kernel(rows: Floats) -> Floats:
        return _kernel(squared_distances(rows, centres))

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


def _kernel(distances: Floats, *, overwrite: bool = True) -> Floats:
    """Return the Gaussian of squared distances."""
    kernel = np.minimum(distances, _FARTHEST, out=distances if overwrite else None)
    return np.exp(np.negative(kernel, out=kernel), out=kernel)


def _importance(codes: Codes, balanced: bool) -> NDArray[np.float32]:
    """Weigh the rows, with a mean of 1."""
    weights = 1 / np.bincount(codes)[codes] if balanced else np.ones(len(codes))
    return (weights / weights.mean()).astype(np.float32)


def _one_hot(codes: Codes, classes: int) -> NDArray[np.float32]:
    return np.eye(classes, dtype=np.float32)[codes]
