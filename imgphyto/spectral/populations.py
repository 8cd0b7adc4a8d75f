"""Populations from Gaussians. A skewed or heavy-tailed population takes several Gaussians.

Its Gaussians touch, and they rise and fall together. Two species may touch too, but each has its
own course in time.
"""

from dataclasses import dataclass, replace
from itertools import combinations, combinations_with_replacement

import numpy as np
from numpy.typing import NDArray
from scipy.special import chdtri

from imgphyto.learn.mixture import (
    Attribution,
    CountedPoints,
    Floats,
    Mixture,
    as_shares,
    attribute,
    typical_covariance,
    widened,
)

Groups = list[list[int]]

# Two groups touch unless every way between them dips below this share of the lower one's peak.
_VALLEY = 0.5
_SIGNIFICANCE = 1e-6
_TIED_STEPS = 4
# Further steps never bring a deviance this many times the limit down to it.
_HOPELESS = 10


@dataclass(frozen=True)
class Populations:
    """`counts[t, p]` is the number of cells of population p at time t."""

    centroids: Floats
    covariances: Floats
    counts: Floats

    @classmethod
    def from_groups(cls, found: Attribution, groups: Groups) -> "Populations":
        """Pool the cells of each group of Gaussians."""
        member = membership_matrix(groups, len(found.means))
        shares = as_shares(member.T * found.counts.sum(axis=0))
        centroids = shares @ found.means
        offsets = found.means - centroids[:, None]
        within = np.einsum("pk,kij->pij", shares, found.covariances)
        between = np.einsum("pk,pki,pkj->pij", shares, offsets, offsets)
        return cls(centroids, within + between, found.counts @ member)

    def __len__(self) -> int:
        return len(self.centroids)

    def only(self, kept: NDArray[np.intp]) -> "Populations":
        return Populations(self.centroids[kept], self.covariances[kept], self.counts[:, kept])

    def likeliest(self, points: Floats) -> NDArray[np.intp]:
        """Give each point its likeliest population, taking each as one Gaussian."""
        offsets = points[:, None] - self.centroids
        squares = np.einsum("npi,pij,npj->np", offsets, np.linalg.inv(self.covariances), offsets)
        priors = np.log(as_shares(self.counts.sum(axis=0)))
        return (2 * priors - np.linalg.slogdet(self.covariances)[1] - squares).argmax(axis=1)

    @property
    def largest_first(self) -> NDArray[np.intp]:
        return np.argsort(-self.counts.sum(axis=0), kind="stable")


def membership_matrix(groups: Groups, gaussians: int) -> Floats:
    return np.array([[k in group for group in groups] for k in range(gaussians)], float)


def join_most_overlapping(
    data: CountedPoints, mixture: Mixture, groups: Groups, *, most: int
) -> Groups:
    """Join the two groups of least Bhattacharyya distance until only `most` are left."""
    found = attribute(data, mixture)
    # Blurred, a thin slab of cells at a detector's limit resembles the population it belongs to.
    typical = typical_covariance(found, data.step)
    while len(groups) > most:
        pooled = Populations.from_groups(found, groups)
        covariances = widened(pooled.covariances + typical, data.step)
        a, b = np.triu_indices(len(groups), 1)
        average = (covariances[a] + covariances[b]) / 2
        offsets = pooled.centroids[a] - pooled.centroids[b]
        apart = np.einsum("pi,pij,pj->p", offsets, np.linalg.inv(average), offsets) / 8
        log_volumes = np.linalg.slogdet(covariances)[1]
        unlike = np.linalg.slogdet(average)[1] / 2 - (log_volumes[a] + log_volumes[b]) / 4
        nearest = np.argmin(apart + unlike)
        pair = groups[a[nearest]], groups[b[nearest]]
        groups = [group for group in groups if group not in pair] + [pair[0] + pair[1]]
    return groups


def join_moving_together(data: CountedPoints, mixture: Mixture, *, least: int = 1) -> Groups:
    """Join Gaussians that touch and, by a likelihood-ratio test, keep the same proportions."""
    passes = _passes(mixture, np.average(mixture.weights, axis=0, weights=data.per_sample))
    free = attribute(data, mixture)
    limit = chdtri(len(data.per_sample) - 1, _SIGNIFICANCE)
    tied_deviance: dict[tuple[int, ...], float] = {(k,): 0.0 for k in range(len(mixture))}
    groups = list(tied_deviance)

    def touch(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
        lower_peak = min(passes[first, first].max(), passes[second, second].max())
        return passes[np.ix_(first, second)].max() > lower_peak + np.log(_VALLEY)

    def cost(pair: tuple[tuple[int, ...], ...]) -> float:
        first, second = pair
        if first + second not in tied_deviance:
            group = list(first + second)
            hopeless = _HOPELESS * limit * len(group)
            tied_deviance[first + second] = _tied_deviance(data, mixture, free, group, hopeless)
        return tied_deviance[first + second] - tied_deviance[first] - tied_deviance[second]

    while len(groups) > least:
        adjacent = [pair for pair in combinations(groups, 2) if touch(*pair)]
        if min(map(cost, adjacent), default=np.inf) >= limit:
            break
        first, second = min(adjacent, key=cost)
        groups = [group for group in groups if group not in (first, second)] + [first + second]
    return [list(group) for group in groups]


def _tied_deviance(
    data: CountedPoints, mixture: Mixture, free: Attribution, group: list[int], hopeless: float
) -> float:
    """Return the loss of fit when the `group` must keep the same proportions in every sample."""
    found = free
    for _ in range(_TIED_STEPS):
        counts = found.counts.copy()
        own = counts[:, group]
        counts[:, group] = np.outer(own.sum(axis=1), as_shares(own.sum(axis=0)))
        found = attribute(data, replace(mixture, weights=as_shares(counts)))
        deviance = 2 * (free.log_likelihood - found.log_likelihood)
        if deviance > hopeless:
            break
    return deviance


def _passes(mixture: Mixture, shares: Floats) -> Floats:
    """Return the least log density on each pair's ridgeline (Ray and Lindsay 2005).

    The diagonal holds the log density at each mean.
    """
    precisions = np.linalg.inv(mixture.covariances)
    pulls = precisions @ mixture.means[..., None]
    log_heights = np.log(shares) + 0.5 * np.linalg.slogdet(precisions)[1]
    along = 1 / (1 + np.exp(np.linspace(-10, 10, 61)))[:, None, None]
    passes = np.empty((len(mixture), len(mixture)))
    for a, b in combinations_with_replacement(range(len(mixture)), 2):
        ridge = np.linalg.solve(
            along * precisions[a] + (1 - along) * precisions[b],
            along * pulls[a] + (1 - along) * pulls[b],
        )
        offsets = ridge.mT - mixture.means
        distances = np.einsum("rki,kij,rkj->rk", offsets, precisions, offsets)
        passes[a, b] = passes[b, a] = np.logaddexp.reduce(log_heights - distances / 2, axis=1).min()
    return passes
