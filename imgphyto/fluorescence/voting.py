"""Chains fitted to spectra, and their vote on new ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgphyto.fluorescence.chains import build_chains
from imgphyto.learn.folds import grouped_folds
from imgphyto.learn.svm import RbfSvm
from imgphyto.records.spectra import Bands, Floats
from imgphyto.spectral.band_selection import GeneticBands
from imgphyto.spectral.normalise import SNV, GrowingSpectra, MinMax, ScaleBased, UnitLength

Chains = Mapping[str, Sequence[Any]]
_LOSE_BRIGHTNESS = (MinMax, GrowingSpectra, SNV, ScaleBased, UnitLength)


def fit_chains(
    chains: Iterable[str], bands: Bands, values: Floats, labels: NDArray, groups: NDArray, seed: int
) -> dict[str, list[Any]]:
    built = build_chains(chains, bands, seed=seed)
    folds = groups
    if groups.min() < groups.max() and any(isinstance(own[-1], RbfSvm) for own in built.values()):
        # Every SVM would sort the groups into these folds, which takes as long as its fits do.
        folds = fold_numbers(labels, groups, RbfSvm().folds, seed)
    for chain, features in fit_features(built, values, labels, groups):
        classifier = built[chain][-1]
        classifier.fit(features, labels, **_groups_for(classifier, folds))
    return built


def fold_numbers(labels: NDArray, groups: NDArray, count: int, seed: int) -> NDArray[np.intp]:
    folds = np.empty(len(labels), np.intp)
    for number, (_, test) in enumerate(grouped_folds(labels, groups, folds=count, seed=seed)):
        folds[test] = number
    return folds


def vote(chains: Chains, values: Floats) -> tuple[NDArray, Floats]:
    """Return each spectrum's class and its mean probability. A P-SVM has none to give."""
    each = {}
    for chain, features in apply_features(chains, values):
        classifier = chains[chain][-1]
        if not hasattr(classifier, "predict_proba"):
            return classifier.predict(features), np.full(len(values), np.nan)
        each[chain] = classifier.predict_proba(features)
    mean = np.mean([each[chain] for chain in chains], axis=0)
    return classifier.classes_[mean.argmax(axis=1)], mean.max(axis=1)


def needs_brightness(chains: Chains) -> bool:
    return not all(any(isinstance(s, _LOSE_BRIGHTNESS) for s in own) for own in chains.values())


def fit_features(
    chains: Chains, values: Floats, labels: NDArray, groups: NDArray
) -> Iterator[tuple[str, Floats]]:
    """Fit the steps before each classifier, and yield what they make of `values`."""
    return _features(
        chains,
        values,
        lambda step, own: step.fit_transform(own, labels, **_groups_for(step, groups)),
    )


def apply_features(chains: Chains, values: Floats) -> Iterator[tuple[str, Floats]]:
    return _features(chains, values, lambda step, own: step.transform(own))


def _features(
    chains: Chains, values: Floats, take: Callable[[Any, Floats], Floats]
) -> Iterator[tuple[str, Floats]]:
    """Yield each chain's features. Steps with which several chains begin are taken once."""
    made: dict[tuple[str, ...], Floats] = {(): values}
    for chain in sorted(chains):
        words = tuple(chain.split(",")[:-1])
        made = {start: own for start, own in made.items() if words[: len(start)] == start}
        for place in range(len(made) - 1, len(words)):
            made[words[: place + 1]] = take(chains[chain][place], made[words[:place]])
        yield chain, made[words]


def _groups_for(step: Any, groups: NDArray) -> dict[str, NDArray]:
    is_wanted = isinstance(step, RbfSvm | GeneticBands) and groups.min() < groups.max()
    return {"groups": groups} if is_wanted else {}
