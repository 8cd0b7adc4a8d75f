"""Sosik & Olson's classifier: Q-alpha selection, then a cross-validated RBF SVM."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.folds import Fold
from imgphyto.learn.pairwise import Floats, PairwiseMachines
from imgphyto.learn.q_alpha import q_alpha
from imgphyto.learn.quantile_scaling import QuantileScaling
from imgphyto.learn.svm import Codes, fit_machines, with_sigmoids

# Each fold in flight holds a kernel matrix.
_MOST_THREADS = 5


class Setting(NamedTuple):
    features: int
    gamma: float
    C: float


_GRID = ((60, 90, 131, 170, 210), (0.125, 0.25, 0.5, 1.0, 2.0, 4.0), (1.0, 3.0, 10.0, 30.0, 100.0))
_FIRST_SETTING = Setting(features=131, gamma=0.5, C=10.0)


class Fitted(NamedTuple):
    columns: NDArray[np.intp]
    scaling: QuantileScaling
    classifier: PairwiseMachines
    held_out: NDArray[np.float64]
    setting: Setting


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

    def train_svm(
        self, values: Floats, codes: Codes, setting: Setting
    ) -> tuple[PairwiseMachines, Floats]:
        """Return the machines, and every row as they see it."""
        scaled = self.scaling.apply(values)[:, self.order[: setting.features]]
        classes = int(codes.max()) + 1
        rows = self.train
        return fit_machines(scaled[rows], codes[rows], classes, setting.C, setting.gamma), scaled


def fit_paper(values: Floats, codes: Codes, folds: list[Fold], workers: int) -> Fitted:
    """Climb the grid of feature count, gamma and C to the best cross-validated accuracy."""
    whole = _Ranked.fit(values, codes, np.arange(len(codes)))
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

        best, tried = _FIRST_SETTING, {_FIRST_SETTING}
        accuracy, decisions = cross_validate(best)
        while untried := [setting for setting in _neighbours(best) if setting not in tried]:
            tried.add(untried[0])
            score, candidate = cross_validate(untried[0])
            if score > accuracy:
                best, accuracy, decisions = untried[0], score, candidate

    machines = with_sigmoids(whole.train_svm(values, codes, best)[0], decisions, codes)
    columns = whole.order[: best.features]
    return Fitted(
        columns, whole.scaling.select(columns), machines, machines.couple(decisions), best
    )


def _neighbours(setting: Setting) -> list[Setting]:
    return [
        setting._replace(**{name: steps[place]})
        for name, value, steps in zip(setting._fields, setting, _GRID, strict=True)
        for place in (steps.index(value) + 1, steps.index(value) - 1)
        if 0 <= place < len(steps)
    ]
