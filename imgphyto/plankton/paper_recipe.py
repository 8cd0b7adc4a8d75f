"""Sosik & Olson's classifier: Q-alpha selection, then a cross-validated RBF SVM."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.folds import Fold
from imgphyto.learn.grid_climbing import Setting, climb
from imgphyto.learn.pairwise import Floats, PairwiseMachines
from imgphyto.learn.projection import Projection
from imgphyto.learn.q_alpha import q_alpha
from imgphyto.learn.quantile_scaling import QuantileScaling
from imgphyto.learn.svm import Codes, fit_machines, with_sigmoids
from imgphyto.plankton.fast_recipe import Family, Fitted, fit_families

# Each fold in flight holds a kernel matrix.
_MOST_THREADS = 5
# Tuning exact SVMs on more images than this takes hours.
_MOST_EXACT = 8000
_GRID = {
    "features": (60, 90, 131, 170, 210),
    "gamma": (0.125, 0.25, 0.5, 1, 2, 4),
    "C": (1, 3, 10, 30, 100),
}
_FIRST_SETTING: Setting = {"features": 131, "gamma": 0.5, "C": 10}


@dataclass(frozen=True)
class _Ranked:
    """Scaling and feature ranks, learnt from the rows `train` alone."""

    train: NDArray[np.intp]
    scaling: QuantileScaling
    order: NDArray[np.intp]

    @classmethod
    def fit(cls, values: Floats, codes: Codes, train: NDArray[np.intp]) -> "_Ranked":
        scaling = QuantileScaling.fit(values[train])
        weights = q_alpha(scaling.apply(values[train]), codes[train])
        return cls(train, scaling, np.argsort(-weights, kind="stable"))

    def best(self, setting: Setting) -> NDArray[np.intp]:
        return self.order[: int(setting["features"])]

    def train_svm(
        self, values: Floats, codes: Codes, setting: Setting
    ) -> tuple[PairwiseMachines, Floats]:
        """Return the machines, and every row as they see it."""
        scaled = self.scaling.apply(values)[:, self.best(setting)]
        classes = int(codes.max()) + 1
        rows = self.train
        return fit_machines(
            scaled[rows], codes[rows], classes, setting["C"], setting["gamma"]
        ), scaled


def fit_paper(values: Floats, codes: Codes, folds: list[Fold], workers: int) -> Fitted:
    """Climb the grid of feature count, gamma and C to the best cross-validated accuracy."""
    whole = _Ranked.fit(values, codes, np.arange(len(codes)))
    if len(codes) > _MOST_EXACT:
        selected = Family(whole.best(_FIRST_SETTING), by_rank=True)
        return fit_families({"selected": selected}, values, codes, folds)
    with ThreadPoolExecutor(min(workers, _MOST_THREADS)) as threads:
        ranked = list(threads.map(lambda fold: _Ranked.fit(values, codes, fold[0]), folds))

        def cross_validate(setting: Setting) -> tuple[float, Floats]:
            def decide(fold: _Ranked, split: Fold) -> Floats:
                machines, scaled = fold.train_svm(values, codes, setting)
                return machines.decisions(scaled[split[1]])

            decisions = np.concatenate(list(threads.map(decide, ranked, folds)))
            decisions = decisions[np.argsort(np.concatenate([test for _, test in folds]))]
            wins = np.nansum(np.tanh(3 * decisions), axis=2)
            return float(np.mean(wins.argmax(1) == codes)), decisions

        best, decisions = climb(cross_validate, _GRID, _FIRST_SETTING)

    machines = with_sigmoids(whole.train_svm(values, codes, best)[0], decisions, codes)
    selected_columns = Projection(whole.best(best), whole.scaling.select(whole.best(best)))
    return Fitted([selected_columns], machines, machines.couple(decisions), best)
