"""Gaussian mixtures of counted points. Samples share the Gaussians and differ in their weights."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from imgphyto.learn.mixture_kernel import Floats, log_density_polynomials, share_out, upper_triangle

# A Gaussian of this width, in grid steps, just fills one bin; a narrower one would overfill it.
_NARROWEST_IN_STEPS = 0.4
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True)
class CountedPoints:
    """`counts[i, s]` items of sample s lie at `points[i]`, which is known to within `step`."""

    points: Floats
    counts: csr_array
    step: Floats

    @classmethod
    def from_rows(
        cls, points: Floats, counts: Floats, samples: NDArray[np.intp], step: Floats
    ) -> "CountedPoints":
        """Make one point of each row, holding `counts[i]` items of sample `samples[i]`."""
        table = csr_array((counts, samples, np.arange(len(points) + 1)))
        return cls(np.ascontiguousarray(points), table, step)

    @cached_property
    def per_point(self) -> Floats:
        return self.counts.sum(axis=1)

    @cached_property
    def per_sample(self) -> Floats:
        return self.counts.sum(axis=0)

    @property
    def total(self) -> float:
        return float(self.per_sample.sum())

    def pooled(self, counts: Floats) -> "CountedPoints":
        """Return the points as one sample with these `counts`, without the empty ones."""
        kept = counts > 0
        samples = np.zeros(kept.sum(), np.intp)
        return self.from_rows(self.points[kept], counts[kept], samples, self.step)


@dataclass(frozen=True)
class Mixture:
    """`weights[s, k]` is the share of Gaussian k in sample s."""

    means: Floats
    covariances: Floats
    weights: Floats

    def __len__(self) -> int:
        return len(self.means)

    def only(self, kept: NDArray[np.intp]) -> "Mixture":
        weights = self.weights[:, kept]
        return Mixture(self.means[kept], self.covariances[kept], as_shares(weights))


@dataclass(frozen=True)
class Attribution:
    """The items that each Gaussian accounts for: how many in each sample, and their moments."""

    log_likelihood: float
    counts: Floats
    means: Floats
    covariances: Floats


def as_shares(counts: Floats) -> Floats:
    counts = np.maximum(counts, _LEAST_WEIGHT)
    return counts / counts.sum(axis=-1, keepdims=True)


def gaussian_parameters(dimensions: int) -> int:
    """Count the numbers in a mean and a covariance."""
    return dimensions * (dimensions + 3) // 2


def attribute(data: CountedPoints, mixture: Mixture, into: Floats | None = None) -> Attribution:
    """Take the E step. If given, `into[i, k]` receives the items at point i that go to k."""
    origin = mixture.means.mean(axis=0)
    rows, columns = upper_triangle(len(origin))
    log_likelihood, counts, sums = share_out(
        data.points,
        origin,
        data.counts.indptr.astype(np.int64, copy=False),
        data.counts.indices.astype(np.int64, copy=False),
        data.counts.data,
        log_density_polynomials(mixture.means - origin, mixture.covariances),
        np.ascontiguousarray(mixture.weights),
        np.empty((0, 0)) if into is None else into,
    )
    moments = sums[:, 1:] / np.maximum(sums[:, :1], _LEAST_WEIGHT)
    means = moments[:, : len(origin)]
    products = np.empty_like(mixture.covariances)
    products[:, rows, columns] = products[:, columns, rows] = moments[:, len(origin) :]
    covariances = products - means[:, :, None] * means[:, None, :]
    return Attribution(log_likelihood, counts, means + origin, covariances)


def memberships(data: CountedPoints, mixture: Mixture) -> Floats:
    """Return the items at each point that go to each Gaussian."""
    items = np.zeros((len(data.points), len(mixture)))
    attribute(data, mixture, into=items)
    return items


def refine(
    data: CountedPoints, mixture: Mixture, *, steps: int = 200, tolerance: float = 1e-5
) -> tuple[Mixture, Attribution]:
    """Run EM until a step gains less than `tolerance` nats an item."""
    found = attribute(data, mixture)
    for _ in range(steps):
        before = found.log_likelihood
        mixture = _maximise(found, data.step)
        found = attribute(data, mixture)
        if found.log_likelihood - before < tolerance * data.total:
            break
    return mixture, found


def refit_weights(data: CountedPoints, mixture: Mixture, *, steps: int = 50) -> Mixture:
    """Find each sample's weights, holding the Gaussians still."""
    for _ in range(steps):
        before = mixture.weights
        mixture = replace(mixture, weights=as_shares(attribute(data, mixture).counts))
        if np.abs(mixture.weights - before).mean() < 1e-5:
            break
    return mixture


def single_gaussian(data: CountedPoints) -> Mixture:
    mean = np.average(data.points, axis=0, weights=data.per_point)
    spread = np.cov(data.points.T, aweights=data.per_point, bias=True).reshape(1, len(mean), -1)
    return Mixture(mean[None], widened(spread, data.step), np.ones((len(data.per_sample), 1)))


def widened(covariances: Floats, step: Floats) -> Floats:
    """Widen each Gaussian in any direction in which it is narrower than the data can show."""
    unit = np.outer(step, step) * _NARROWEST_IN_STEPS**2
    variances, axes = np.linalg.eigh(covariances / unit)
    return (axes * np.maximum(variances, 1)[:, None, :]) @ axes.mT * unit


def typical_covariance(found: Attribution, step: Floats) -> Floats:
    """Average the covariances over the items, without letting a few wild ones dominate."""
    shares = as_shares(found.counts.sum(axis=0))
    sizes = np.maximum(found.covariances.diagonal(axis1=1, axis2=2) @ step**-2, 1)
    order = np.argsort(sizes)
    median = sizes[order[np.searchsorted(shares[order].cumsum(), 0.5)]]
    return np.einsum("k,kij->ij", shares * np.minimum(30 * median / sizes, 1), found.covariances)


def _maximise(found: Attribution, step: Floats) -> Mixture:
    # One imaginary item of typical spread keeps a Gaussian from collapsing onto a few points.
    items = found.counts.sum(axis=0)[:, None, None]
    covariances = (items * found.covariances + typical_covariance(found, step)) / (items + 1)
    return Mixture(found.means, widened(covariances, step), as_shares(found.counts))
