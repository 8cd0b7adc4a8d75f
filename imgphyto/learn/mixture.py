"""Gaussian mixtures of counted points. Samples share the Gaussians and differ in their weights."""

from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from imgphyto.records.kernels import fast_kernel

Floats = NDArray[np.float64]

# A Gaussian of this width, in grid steps, just fills one bin; a narrower one would overfill it.
_NARROWEST_IN_STEPS = 0.4
_NEGLIGIBLE_LOG_DENSITY = -25.0
_LEAST_WEIGHT = 1e-12

_upper_triangle = cache(np.triu_indices)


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
    rows, columns = _upper_triangle(len(origin))
    log_likelihood, counts, sums = _attribute(
        data.points,
        origin,
        data.counts.indptr.astype(np.int64, copy=False),
        data.counts.indices.astype(np.int64, copy=False),
        data.counts.data,
        _log_density_polynomials(mixture.means - origin, mixture.covariances),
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


def _log_density_polynomials(means: Floats, covariances: Floats) -> Floats:
    """Return each Gaussian's coefficients for the terms 1, x_i and x_i x_j (i <= j)."""
    precisions = np.linalg.inv(covariances)
    linear = np.einsum("kij,kj->ki", precisions, means)
    constant = -0.5 * ((linear * means).sum(axis=1) + np.linalg.slogdet(2 * np.pi * covariances)[1])
    rows, columns = _upper_triangle(means.shape[1])
    quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
    return np.ascontiguousarray(np.column_stack([constant, linear, quadratic]).T)


@fast_kernel
def _attribute(
    points: Floats,
    origin: Floats,
    starts: NDArray[np.int64],
    samples: NDArray[np.int64],
    items: Floats,
    polynomials: Floats,
    weights: Floats,
    into: Floats,
) -> tuple[float, Floats, Floats]:
    """Make one pass, with no points-by-Gaussians array and one density for all samples."""
    dimensions, (size, gaussians) = len(origin), polynomials.shape
    terms, density, taken = np.ones(size), np.empty(gaussians), np.empty(gaussians)
    counts, sums, log_likelihood = np.zeros(weights.shape), np.zeros((size, gaussians)), 0.0
    for point in range(len(points)):
        term = 1 + dimensions
        for i in range(dimensions):
            terms[1 + i] = points[point, i] - origin[i]
        for i in range(dimensions):
            for j in range(i, dimensions):
                terms[term] = terms[1 + i] * terms[1 + j]
                term += 1
        density[:], taken[:] = 0.0, 0.0
        for term in range(size):
            for k in range(gaussians):
                density[k] += polynomials[term, k] * terms[term]
        top = density[0]
        for k in range(gaussians):
            top = max(top, density[k])
        for k in range(gaussians):
            below = density[k] - top
            density[k] = np.exp(below) if below > _NEGLIGIBLE_LOG_DENSITY else 0.0
        for entry in range(starts[point], starts[point + 1]):
            sample, total = np.uint64(samples[entry]), 0.0
            for k in range(gaussians):
                total += weights[sample, k] * density[k]
            log_likelihood += items[entry] * (np.log(total) + top)
            scale = items[entry] / total
            for k in range(gaussians):
                part = scale * weights[sample, k] * density[k]
                counts[sample, k] += part
                taken[k] += part
        for term in range(size):
            for k in range(gaussians):
                sums[term, k] += taken[k] * terms[term]
        if len(into):
            into[point] = taken
    return log_likelihood, counts, sums.T
