"""Chains ranked by grouped cross-validation, and an accuracy that the ranking has not inflated."""

from collections.abc import Sequence
from functools import partial
from itertools import combinations, groupby
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import config_context

from imgphyto.batch.runner import run
from imgphyto.fluorescence.chains import build_chains
from imgphyto.fluorescence.voting import (
    apply_features,
    fit_chains,
    fit_features,
    fold_numbers,
    vote,
)
from imgphyto.learn.evaluation import Evaluation
from imgphyto.learn.svm import RbfSvm, fit_machines
from imgphyto.records.spectra import Bands, Floats, Spectra
from imgphyto.spectral.step import Step

FOLDS = 5
# An SVM's time grows faster than its data, so chains are compared on a sample of a larger set.
MOST_COMPARED = 1500
# Below this many chains x spectra x (spectra + bands), starting workers costs more than it saves.
_WORTH_WORKERS = 3e7


class Choice(NamedTuple):
    """`ranking` has the best chain first. `validation` scores the choosing on unseen groups."""

    ranking: pd.DataFrame
    validation: Evaluation


class _Trial(NamedTuple):
    values: Floats
    bands: Bands
    labels: NDArray[np.intp]
    groups: NDArray
    folds: NDArray[np.intp]
    left_out: list[tuple[int, int]]
    seed: int


def choose_chains(
    chains: Sequence[str],
    spectra: Spectra,
    labels: NDArray[np.str_],
    groups: NDArray,
    *,
    most: int = 1,
    seed: int = 0,
    workers: int | None = None,
) -> Choice:
    """Cross-validate every chain, choose up to `most`, and nest that choice in the same folds.

    Fold i is predicted by the chains that do best on the other folds with fold i unseen. A fit
    that leaves out folds i and j serves both i's choice and j's, which halves the work.
    """
    build_chains(chains, spectra.bands, seed=seed)  # To refuse a mistaken one at once.
    rows = sample_rows(labels, MOST_COMPARED if len(chains) > 1 else len(labels), seed)
    if len(chains) * len(rows) * (len(rows) + len(spectra.bands)) < _WORTH_WORKERS:
        workers = 1
    classes, codes = np.unique(labels[rows], return_inverse=True)
    folds = fold_numbers(codes, groups[rows], FOLDS, seed)
    numbers = range(folds.max() + 1)
    left_out = [(number, number) for number in numbers]
    if len(chains) > 1 and len(numbers) > 2:
        left_out += combinations(numbers, 2)
    trial = _Trial(spectra.values[rows], spectra.bands, codes, groups[rows], folds, left_out, seed)
    families = [list(same) for _, same in groupby(chains, lambda chain: chain.rpartition(",")[0])]
    predicted = np.concatenate(list(run(partial(_predict, trial), families, workers=workers)))

    hits = predicted == codes
    plain = predicted[:, folds, np.arange(len(rows))]
    scores = [Evaluation.from_labels(codes, own) for own in plain]
    accuracy = np.array([score.accuracy for score in scores])
    chosen = _leaders(accuracy, len(rows), most)
    ranking = pd.DataFrame(
        {
            "chain": chains,
            "accuracy": accuracy,
            "kappa": [score.kappa for score in scores],
            "chosen": np.isin(np.arange(len(chains)), chosen),
        }
    ).sort_values("accuracy", ascending=False, kind="stable", ignore_index=True)

    picks = []
    for fold in numbers:
        others = folds != fold
        leaders = _leaders(hits[:, fold, others].mean(axis=1), others.sum(), most)
        picks.append((fold, [chains[place] for place in leaders]))
    nested = np.empty_like(codes)
    for fold, guesses in enumerate(run(partial(_test_fold, trial), picks, workers=workers)):
        nested[folds == fold] = guesses
    return Choice(ranking, Evaluation.from_labels(classes[codes], classes[nested]))


def _leaders(accuracy: Floats, count: int, most: int) -> NDArray[np.intp]:
    """The best chain, and those that come within its standard error."""
    order = np.argsort(-accuracy, kind="stable")[:most]
    best = accuracy[order[0]]
    return order[accuracy[order] >= best - np.sqrt(best * (1 - best) / count)]


@config_context(skip_parameter_validation=True)
def _test_fold(trial: _Trial, pick: tuple[int, list[str]]) -> NDArray[np.intp]:
    """Train as `train` finally does, but without one fold, and classify that fold."""
    unseen = trial.folds == pick[0]
    known = trial.values[~unseen], trial.labels[~unseen], trial.groups[~unseen]
    if np.ptp(known[1]) == 0:
        return np.full(unseen.sum(), known[1][0])
    return vote(fit_chains(pick[1], trial.bands, *known, trial.seed), trial.values[unseen])[0]


def sample_rows(labels: NDArray[np.str_], most: int, seed: int) -> NDArray[np.intp]:
    """Draw about `most` rows in the classes' proportions, with every class among them."""
    shuffled = pd.Series(labels).sample(frac=1, random_state=seed)
    classes = shuffled.groupby(shuffled)
    quota = np.maximum(classes.transform("size") * most / len(labels), 2 * FOLDS)
    return np.sort(shuffled.index[classes.cumcount() < quota])


@config_context(skip_parameter_validation=True)
def _predict(trial: _Trial, chains: list[str]) -> NDArray[np.intp]:
    """Return, for each chain and fold, every spectrum's class with that fold and its own unseen.

    The chains differ only in their classifier, so their features are made once.
    """
    predicted = np.full((len(chains), trial.folds.max() + 1, len(trial.folds)), -1)
    built = build_chains(chains, trial.bands, seed=trial.seed)
    values, words, steps = trial.values, chains[0].split(","), built[chains[0]]
    while isinstance(steps[0], Step) and not steps[0].learns:  # These are the same in every fold.
        values, words, steps = steps[0].fit_transform(values), words[1:], steps[1:]
    rest = {",".join(words): steps}
    for first, second in trial.left_out:
        unseen = np.isin(trial.folds, (first, second))
        other_fold = np.where(trial.folds[unseen] == first, second, first)
        labels = trial.labels[~unseen]
        if np.ptp(labels) == 0:
            predicted[:, other_fold, unseen] = labels[0]
            continue
        _, known = next(fit_features(rest, values[~unseen], labels, trial.groups[~unseen]))
        _, asked = next(apply_features(rest, values[unseen]))
        for own, (*_, classifier) in zip(predicted, built.values(), strict=True):
            own[other_fold, unseen] = _quick_guess(classifier, known, labels, asked)
    return predicted


def _quick_guess(classifier: Any, known: Floats, labels: NDArray, asked: Floats) -> NDArray:
    if isinstance(classifier, RbfSvm):
        # Calibrating its probabilities would take five more fits, and a ranking needs none.
        machines = fit_machines(known, labels, labels.max() + 1, classifier.C, classifier.gamma)
        return machines.probabilities(asked).argmax(axis=1)
    return classifier.fit(known, labels).predict(asked)
