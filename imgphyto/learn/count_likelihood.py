"""The class counts that make a sample's items most likely (Saerens, Latinne & Decaestecker 2002).

Counts are Poisson, so the log likelihood is sum_i log(sum_j n_j L_ij) - sum_j n_j.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from imgphyto.records.kernels import fast_kernel, kernel

Floats = NDArray[np.float64]

_SETTLED_ITEMS, _MOST_ROUNDS = 0.01, 200
_NOTHING_ITEMS = 0.05
# Keeps classes that no score tells apart from making the information singular.
_RIDGE = 1e-6


class Likelihoods(NamedTuple):
    """Sparse rows: item i has `values[starts[i]:starts[i + 1]]`, for those `classes`."""

    starts: NDArray[np.int64]
    classes: NDArray[np.uint16]
    values: NDArray[np.float32]

    @classmethod
    def certain(cls, codes: NDArray[np.intp]) -> "Likelihoods":
        count = len(codes)
        return cls(np.arange(count + 1), codes.astype(np.uint16), np.ones(count, np.float32))

    @classmethod
    def joined(cls, parts: Sequence["Likelihoods"]) -> "Likelihoods":
        if len(parts) == 1:
            return parts[0]
        starts, classes, values = zip(*parts, strict=True)
        lengths = np.concatenate([[0], *map(np.diff, starts)])
        return cls(np.cumsum(lengths), np.concatenate(classes), np.concatenate(values))


class Estimate(NamedTuple):
    """Counts, their variance from counting and sorting, and that from the error rates."""

    counts: Floats
    counting_variance: Floats
    rates_variance: Floats


def most_likely_counts(items: Likelihoods, examples: NDArray[np.integer]) -> Estimate:
    """`examples` is how many labelled items of each class the likelihoods were fitted to.

    Counting variance is the inverse of the observed information. For the rates, each class's
    part of it counts again, n_j / examples_j times over, as it does in Solow's correction.
    """
    counts = _maximise(*items, len(examples))
    thinness = counts / np.maximum(examples, 1)
    slope, information, weighted = _curvature(*items, counts, thinness)
    # At a count of zero the likelihood falls by its slope, not its curvature.
    slack = np.where(counts > 0, 0, np.clip(1 - slope, 0, 1))
    information.flat[:: len(counts) + 1] += slack**2 + _RIDGE / np.maximum(counts, 1)
    covariance = _inverse(information)
    from_rates = np.einsum("ij,ij->i", covariance @ weighted, covariance) - counts * thinness
    return Estimate(counts, np.maximum(covariance.diagonal() - slack, 0), np.maximum(from_rates, 0))


@kernel
def class_sums(
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    values: NDArray[np.float32],
    counts: Floats,
    quantities: Floats,
) -> Floats:
    """Share each item's row of `quantities` among the classes, by their posterior."""
    sums = np.zeros((len(counts), quantities.shape[1]))
    for item in range(len(starts) - 1):
        total = 1e-300
        for at in range(starts[item], starts[item + 1]):
            total += counts[classes[at]] * values[at]
        for at in range(starts[item], starts[item + 1]):
            share = counts[classes[at]] * values[at] / total
            for column in range(quantities.shape[1]):
                sums[classes[at], column] += share * quantities[item, column]
    return sums


def _inverse(positive: Floats) -> Floats:
    root = lapack.dtrtri(lapack.dpotrf(positive, lower=True)[0], lower=True)[0]
    return root.T @ root


@fast_kernel
def _em_step(
    starts: NDArray[np.int64], classes: NDArray[np.uint16], values: NDArray[np.float32], n: Floats
) -> Floats:
    slope = np.zeros(len(n))
    for item in range(len(starts) - 1):
        first, end = np.uint64(starts[item]), np.uint64(starts[item + 1])
        total = 1e-300
        for at in range(first, end):
            total += n[classes[at]] * values[at]
        for at in range(first, end):
            slope[classes[at]] += values[at] / total
    return n * slope


@kernel
def _maximise(
    starts: NDArray[np.int64], classes: NDArray[np.uint16], values: NDArray[np.float32], size: int
) -> Floats:
    """EM, with the squared extrapolation of Varadhan & Roland 2008. Loops compile soonest."""
    counts = _em_step(starts, classes, values, np.ones(size))
    for _ in range(_MOST_ROUNDS):
        once = _em_step(starts, classes, values, counts)
        longest = 0.0
        for j in range(size):
            longest = max(longest, abs(once[j] - counts[j]))
        if longest < _SETTLED_ITEMS:
            break
        twice = _em_step(starts, classes, values, once)
        steps, bends = 0.0, 1e-300
        for j in range(size):
            steps += (once[j] - counts[j]) ** 2
            bends += (twice[j] - 2 * once[j] + counts[j]) ** 2
        stride = min(max(np.sqrt(steps / bends), 1.0), 30.0)
        for j in range(size):
            step, bend = once[j] - counts[j], twice[j] - 2 * once[j] + counts[j]
            # A count that reached zero could never grow again.
            counts[j] = max(counts[j] + 2 * stride * step + stride**2 * bend, twice[j] / 20)
        counts = _em_step(starts, classes, values, counts)
    for j in range(size):
        once[j] *= once[j] >= _NOTHING_ITEMS  # EM only ever approaches zero.
    return _em_step(starts, classes, values, once)


@fast_kernel
def _curvature(
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    values: NDArray[np.float32],
    counts: Floats,
    thinness: Floats,
) -> tuple[Floats, Floats, Floats]:
    """Sum the items' gradients, their outer products, and those weighted by `thinness`."""
    size = len(counts)
    slope, outer = np.zeros(size), np.zeros((size, size, 2))
    for item in range(len(starts) - 1):
        first, end = np.uint64(starts[item]), np.uint64(starts[item + 1])
        total, weight = 1e-100, 0.0
        for at in range(first, end):
            total += counts[classes[at]] * values[at]
            weight += counts[classes[at]] * values[at] * thinness[classes[at]]
        weight /= total
        for at in range(first, end):
            slope[classes[at]] += values[at] / total
            scaled = values[at] / total**2
            for other in range(at, end):
                outer[classes[at], classes[other], 0] += scaled * values[other]
                outer[classes[at], classes[other], 1] += scaled * values[other] * weight
    plain, weighted, halved = outer[:, :, 0], outer[:, :, 1], 1 - np.eye(size) / 2
    return slope, (plain + plain.T) * halved, (weighted + weighted.T) * halved
