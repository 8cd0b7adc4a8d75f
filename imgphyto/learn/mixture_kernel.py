"""The E step of a Gaussian mixture. Log densities and moments use the same polynomial terms."""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.kernels import fast_kernel

Floats = NDArray[np.float64]

_NEGLIGIBLE_LOG_DENSITY = -25.0

upper_triangle = cache(np.triu_indices)


def log_density_polynomials(means: Floats, covariances: Floats) -> Floats:
    """Return each Gaussian's coefficients for the terms 1, x_i and x_i x_j (i <= j)."""
    precisions = np.linalg.inv(covariances)
    linear = np.einsum("kij,kj->ki", precisions, means)
    constant = -0.5 * ((linear * means).sum(axis=1) + np.linalg.slogdet(2 * np.pi * covariances)[1])
    rows, columns = upper_triangle(means.shape[1])
    quadratic = precisions[:, rows, columns] * np.where(rows == columns, -0.5, -1.0)
    return np.ascontiguousarray(np.column_stack([constant, linear, quadratic]).T)


@fast_kernel
def share_out(
    points: Floats,
    origin: Floats,
    starts: NDArray[np.int64],
    samples: NDArray[np.int64],
    items: Floats,
    polynomials: Floats,
    weights: Floats,
    into: Floats,
) -> tuple[float, Floats, Floats]:
    """Return the log-likelihood, and each Gaussian's items by sample and sums of the terms.

    Unlike array code, this needs no points-by-Gaussians array, and samples share each density.
    """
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
            for k in range(gaussians):
                into[point, k] = taken[k]
    return log_likelihood, counts, sums.T
