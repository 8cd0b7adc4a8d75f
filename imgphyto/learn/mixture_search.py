"""Choose a Gaussian mixture by BIC: grow it one split at a time, then prune it.

Random restarts rarely put a Gaussian on a small cluster. Splitting wherever the fit is worst
does, and takes no random numbers.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from imgphyto.learn.mixture import (
    CountedPoints,
    Floats,
    Mixture,
    attribute,
    gaussian_parameters,
    memberships,
    refine,
    single_gaussian,
)
from imgphyto.records.errors import InputError

# Growth goes on this far past the best BIC, since a ring of clusters gains little from one split.
_PATIENCE = 3
_TRIAL_STEPS = 12
_TRIAL_POINTS = 1500
_SEARCH_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Fit:
    mixture: Mixture
    bic: float


def search_mixtures(data: CountedPoints, most: int, *, least: int = 1) -> dict[int, Fit]:
    """Return the best fit found for each number of Gaussians that was worth trying."""
    fits = {1: _fit(data, single_gaussian(data))}
    size, gains = 1, [np.inf]
    while size < min(most, max(least, _best_size(fits)) + _PATIENCE):
        grown = _split_worst(data, fits[size].mixture, gains)
        if grown is None:
            break
        size += 1
        fits[size] = _fit(data, grown)
    # An early split can cut through a cluster. Pruning a larger mixture heals that.
    while size > max(least, _best_size(fits) - 1, 1):
        pruned = _fit(data, _drop_weakest(data, fits[size].mixture))
        size -= 1
        fits[size] = min(fits[size], pruned, key=lambda fit: fit.bic)
    return fits


def best_mixture(data: CountedPoints, fits: dict[int, Fit], *, least: int = 1) -> Mixture:
    """Take the fit of lowest BIC with `least` Gaussians or more, and run it to convergence."""
    if max(fits) < least:
        raise InputError(
            f"These {data.total:,.0f} points cannot be split into {least} groups that each have "
            f"more points than parameters. Ask for {max(fits)} at most."
        )
    best = _best_size({size: fit for size, fit in fits.items() if size >= least})
    return refine(data, fits[best].mixture, tolerance=1e-6)[0]


def bic(data: CountedPoints, log_likelihood: float, gaussians: int) -> float:
    """Schwarz's criterion. A sample's weights rest on that sample's items alone."""
    shapes = gaussians * gaussian_parameters(data.points.shape[1]) * np.log(data.total)
    weights = (gaussians - 1) * np.log(np.maximum(data.per_sample, np.e)).sum()
    return float(shapes + weights - 2 * log_likelihood)


def _best_size(fits: dict[int, Fit]) -> int:
    return min(fits, key=lambda size: fits[size].bic)


def _fit(data: CountedPoints, start: Mixture) -> Fit:
    mixture, found = refine(data, start, tolerance=_SEARCH_TOLERANCE)
    return Fit(mixture, bic(data, found.log_likelihood, len(mixture)))


def _split_worst(data: CountedPoints, mixture: Mixture, gains: list[float]) -> Mixture | None:
    """Replace the Gaussian whose items gain most from being described by two.

    `gains` remembers what each split gained when it was last tried, and is kept up to date. Only
    the most promising are tried again.
    """
    items, pairs = memberships(data, mixture), {}
    while (k := int(np.argmax(gains))) not in pairs:
        gains[k], pairs[k] = _best_split(data, items[:, k])
    if (pair := pairs[k]) is None:
        return None
    gains[:] = [*gains[:k], *gains[k + 1 :], np.inf, np.inf]
    return Mixture(
        np.concatenate([np.delete(mixture.means, k, axis=0), pair.means]),
        np.concatenate([np.delete(mixture.covariances, k, axis=0), pair.covariances]),
        np.hstack([np.delete(mixture.weights, k, axis=1), mixture.weights[:, [k]] * pair.weights]),
    )


def _best_split(data: CountedPoints, items: Floats) -> tuple[float, Mixture | None]:
    """Describe these `items` by two Gaussians, each with more items than parameters."""
    fewest = gaussian_parameters(data.points.shape[1]) + 1
    best_gain, best = -np.inf, None
    if items.sum() < 2 * fewest:
        return best_gain, best
    own = data.pooled(_thinned(items))
    whole = single_gaussian(own)
    baseline = attribute(own, whole).log_likelihood
    for start in _halves(whole.means[0], whole.covariances[0], data.step):
        pair, found = refine(own, start, steps=_TRIAL_STEPS, tolerance=_SEARCH_TOLERANCE)
        gain = found.log_likelihood - baseline
        if gain > best_gain and found.counts.min() >= fewest:
            best_gain, best = gain, pair
    return best_gain, best


def _thinned(items: Floats) -> Floats:
    """Gather the items onto fewer points by systematic sampling, keeping their total."""
    unit = items.sum() / _TRIAL_POINTS
    light = items < unit
    gathered = np.diff(np.round(np.cumsum(items * light) / unit), prepend=0) * unit
    return np.where(light, gathered, items)


def _halves(mean: Floats, covariance: Floats, step: Floats) -> Iterator[Mixture]:
    """Yield ways to start a split: along each of the longest axes, and into core and halo."""
    even = np.full((1, 2), 0.5)
    variances, axes = np.linalg.eigh(covariance / np.outer(step, step))
    for axis in (axes * np.sqrt(variances)).T[-3:]:
        shift = 0.8 * axis * step
        narrowed = covariance - np.outer(shift, shift)
        yield Mixture(np.stack([mean - shift, mean + shift]), np.stack([narrowed] * 2), even)
    yield Mixture(np.stack([mean] * 2), np.stack([0.4 * covariance, 1.6 * covariance]), even)


def _drop_weakest(data: CountedPoints, mixture: Mixture) -> Mixture:
    """Remove the Gaussian whose loss the others make up for best."""
    pooled = data.pooled(data.per_point)
    shares = np.average(mixture.weights, axis=0, weights=data.per_sample)[None]
    flat = Mixture(mixture.means, mixture.covariances, shares)
    choices = [np.delete(np.arange(len(mixture)), k) for k in range(len(mixture))]
    scores = [refine(pooled, flat.only(kept), steps=3)[1].log_likelihood for kept in choices]
    return mixture.only(choices[np.argmax(scores)])
