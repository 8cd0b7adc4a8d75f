"""The `fast` classifier: feature families, weighted by cross-validation, in one kernel."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.features import structure
from imgphyto.learn.folds import Fold
from imgphyto.learn.grid_climbing import Setting, climb
from imgphyto.learn.kernel_classifier import KernelClassifier
from imgphyto.learn.kernel_training import (
    Codes,
    balanced_sample,
    class_was_seen,
    fit_kernel_classifier,
    solve_exactly,
)
from imgphyto.learn.pairwise import Floats, PairwiseMachines, squared_distances
from imgphyto.learn.projection import Projection, project
from imgphyto.learn.score_calibration import fit_gains
from imgphyto.plankton.catalogue import FAMILIES

_COMPONENTS = 256
# As a share of a family's variance. Weaker components are noise, and are not raised further.
_WEAKEST_VARIANCE = 3e-4
# Larger libraries are tuned on a sample, and then trained whole.
_MOST_TUNED, _MOST_FOR_PCA = 4000, 20_000
_WEIGHTS = (0.01, 0.03, 0.1, 0.25, 0.5, 1.0, 2.0)
_RIDGES = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


class Family(NamedTuple):
    columns: NDArray[np.intp]
    by_rank: bool
    first_weight: float = 0.5
    evened: bool = False


class Fitted(NamedTuple):
    projections: list[Projection]
    classifier: PairwiseMachines | KernelClassifier
    held_out: NDArray[np.float64]
    setting: Setting


# These three say how the organism lay in the flow, not what it is.
_OF_THE_POSE = ("Orientation", "BoundingBox_xwidth", "BoundingBox_ywidth")
_MORPHOLOGY = [
    feature.name
    for family in ("geometry", "shape", "texture", "moments")
    for feature in FAMILIES[family]
    if feature.name not in _OF_THE_POSE
]
_COOCCURRENCE = [feature.name for feature in FAMILIES["co-occurrence"]]
FAST_COLUMNS = _MORPHOLOGY + _COOCCURRENCE + structure.NAMES
FAST_FAMILIES = {
    "structure": Family(np.flatnonzero(np.isin(FAST_COLUMNS, structure.NAMES)), False),
    "morphology": Family(np.flatnonzero(np.isin(FAST_COLUMNS, _MORPHOLOGY)), True, 0.1),
    "cooccurrence": Family(np.flatnonzero(np.isin(FAST_COLUMNS, _COOCCURRENCE)), True, 0.03),
}


def fit_families(
    families: Mapping[str, Family], values: Floats, codes: Codes, folds: list[Fold]
) -> Fitted:
    """Choose each family's weight in the kernel, and the ridge, by held-out log loss."""
    sample = values[balanced_sample(codes, _MOST_FOR_PCA)]
    projections = {name: _fit_projection(family, sample) for name, family in families.items()}
    first = {name: family.first_weight for name, family in families.items()} | {"ridge": 0.03}
    best = _tune(projections, values, codes, folds, first)
    weighted = [projection.scaled(best[name] ** 0.5) for name, projection in projections.items()]
    classifier, held_out = fit_kernel_classifier(
        project(weighted, values), codes, folds, best["ridge"]
    )
    return Fitted(weighted, classifier, held_out, best)


def _fit_projection(family: Family, sample: Floats) -> Projection:
    projection = Projection.fit(
        sample, family.columns, by_rank=family.by_rank, components=_COMPONENTS
    )
    if not family.evened:
        return projection
    # Half way to whitening: a network's few strongest components would drown the rest.
    variances = projection.apply(sample).var(0)
    gains = (variances + _WEAKEST_VARIANCE) ** -0.25
    gains /= np.sqrt(max(variances @ gains**2, 1e-12))
    return replace(projection, axes=projection.axes * gains)


def _tune(
    projections: dict[str, Projection],
    values: Floats,
    codes: Codes,
    folds: list[Fold],
    first: Setting,
) -> Setting:
    rows = balanced_sample(codes, _MOST_TUNED)
    codes = codes[rows]
    tested = (np.isin(rows, test) for _, test in folds)
    folds = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tested if test.any()]
    known = class_was_seen(codes, folds)
    projected = {name: projection.apply(values[rows]) for name, projection in projections.items()}
    distances = {name: squared_distances(part, part) for name, part in projected.items()}

    def assess(setting: Setting) -> tuple[float, None]:
        total = np.zeros((len(rows), len(rows)), np.float32)
        for name, part in distances.items():
            total += setting[name] * part
        _, scores = solve_exactly(total, codes, folds, setting["ridge"])
        return -fit_gains(scores[known], codes[known])[1], None

    return climb(assess, dict.fromkeys(projections, _WEIGHTS) | {"ridge": _RIDGES}, first)[0]
