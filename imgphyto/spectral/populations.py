"""Populations from Gaussians. A skewed or heavy-tailed population takes several Gaussians.

Its Gaussians touch, and they rise and fall together. Two species may touch too, but each has its
own course in time.
"""

from dataclasses import dataclass, replace
from itertools import combinations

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
    widened,
)

Groups = list[list[int]]

# Two Gaussians touch unless the density between them dips below this share of that at both ends.
_VALLEY = 0.5
_SIGNIFICANCE = 1e-6
_TIED_STEPS = 4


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
    while len(groups) > most:
        pooled = Populations.from_groups(found, groups)
        covariances = widened(pooled.covariances, data.step)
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
    touching = _touching(mixture, np.average(mixture.weights, axis=0, weights=data.per_sample))
    free = attribute(data, mixture)
    limit = chdtri(len(data.per_sample) - 1, _SIGNIFICANCE)
    tied_deviance: dict[tuple[int, ...], float] = {(k,): 0.0 for k in range(len(mixture))}
    groups = list(tied_deviance)

    def cost(pair: tuple[tuple[int, ...], ...]) -> float:
        first, second = pair
        if first + second not in tied_deviance:
            tied = _tied_log_likelihood(data, mixture, free, list(first + second))
            tied_deviance[first + second] = 2 * (free.log_likelihood - tied)
        return tied_deviance[first + second] - tied_deviance[first] - tied_deviance[second]

    while len(groups) > least:
        adjacent = [pair for pair in combinations(groups, 2) if touching[np.ix_(*pair)].any()]
        if min(map(cost, adjacent), default=np.inf) >= limit:
            break
        first, second = min(adjacent, key=cost)
        groups = [group for group in groups if group not in (first, second)] + [first + second]
    return [list(group) for group in groups]


def _tied_log_likelihood(
    data: CountedPoints, mixture: Mixture, found: Attribution, group: list[int]
) -> float:
    """Refit the weights so that the `group` keeps the same proportions in every sample."""
    for _ in range(_TIED_STEPS):
        counts = found.counts.copy()
        own = counts[:, group]
        counts[:, group] = np.outer(own.sum(axis=1), as_shares(own.sum(axis=0)))
        found = attribute(data, replace(mixture, weights=as_shares(counts)))
    return found.log_likelihood


def _touching(mixture: Mixture, shares: Floats) -> NDArray[np.bool_]:
    """Look for a valley along the ridgeline of each pair (Ray and Lindsay 2005)."""
    precisions = np.linalg.inv(mixture.covariances)
    pulls = precisions @ mixture.means[..., None]
    log_heights = np.log(shares) + 0.5 * np.linalg.slogdet(precisions)[1]
    along = 1 / (1 + np.exp(np.linspace(-10, 10, 101)))[:, None, None]
    touching = np.eye(len(mixture), dtype=bool)
    for a, b in combinations(range(len(mixture)), 2):
        ridge = np.linalg.solve(
            along * precisions[a] + (1 - along) * precisions[b],
            along * pulls[a] + (1 - along) * pulls[b],
        )
        offsets = ridge.mT - mixture.means[[a, b]]
        distances = np.einsum("rki,kij,rkj->rk", offsets, precisions[[a, b]], offsets)
        height = np.logaddexp.reduce(log_heights[[a, b]] - distances / 2, axis=1)
        rims = np.minimum(np.maximum.accumulate(height), np.maximum.accumulate(height[::-1])[::-1])
        touching[a, b] = touching[b, a] = (height - rims).min() > np.log(_VALLEY)
    return touching
