"""The confusions that recalibrated scores still miss, such as errors made with confidence.

Items are sorted into cells by their likeliest class and how sure of it they are. In each cell,
the likelihoods are moved towards the classes that the labelled examples there really had.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from imgphyto.learn.count_likelihood import Likelihoods
from imgphyto.records.kernels import fast_kernel

_UNSURE, _SURE, _TIERS = 0.6, 0.9, 3
# A class with this many examples is moved half of the way.
_HALF_TRUSTED_AT = 110
_LEAST_KEPT, _LEAST_ADDED, _MOST_ADDED = 0.3, 5e-4, 6


@dataclass(frozen=True)
class ResidualConfusion:
    """`shift[cell, j]` is added to class j's share of an item's likelihood.

    `added[cell]` lists, up to the first -1, the classes that an item gains if it lacks them.
    """

    shift: NDArray[np.float32]
    added: NDArray[np.int32]

    @classmethod
    def fit(cls, items: Likelihoods, codes: NDArray[np.intp], size: int) -> "ResidualConfusion":
        examples = np.bincount(codes, minlength=size)
        cells = _cells(*items)
        weighted = items.values * np.maximum(examples[items.classes], 1e-9)
        rows = np.repeat(np.arange(len(codes)), np.diff(items.starts))
        posterior = weighted / np.bincount(rows, weighted)[rows]
        shape = (size * _TIERS, size)
        expected = csr_array((posterior, (cells[rows], items.classes)), shape).toarray()
        observed = csr_array((np.ones(len(codes)), (cells, codes)), shape).toarray()
        # Likelihoods are what the posterior would be if all classes were equally common.
        expected, observed = (table / np.maximum(examples, 1) for table in (expected, observed))
        in_cell = np.maximum(expected.sum(1), observed.sum(1)) + 1 / examples[examples > 0].mean()
        trust = examples / (examples + _HALF_TRUSTED_AT)
        shift = (trust * (observed - expected) / in_cell[:, None]).astype(np.float32)
        largest = np.argsort(-shift, axis=1, kind="stable")[:, :_MOST_ADDED]
        is_worth_it = np.take_along_axis(shift, largest, 1) > _LEAST_ADDED
        return cls(shift, np.where(is_worth_it, largest, -1).astype(np.int32))

    def apply(self, items: Likelihoods) -> Likelihoods:
        return Likelihoods(*_shifted(*items, _cells(*items), self.shift, self.added))


@fast_kernel
def _cells(
    starts: NDArray[np.int64], classes: NDArray[np.uint16], values: NDArray[np.float32]
) -> NDArray[np.int64]:
    cells = np.empty(len(starts) - 1, np.int64)
    for item in range(len(cells)):
        best, total = starts[item], 0.0
        for at in range(starts[item], starts[item + 1]):
            total += values[at]
            best = at if values[at] > values[best] else best
        share = values[best] / total
        cells[item] = classes[best] * _TIERS + (share > _UNSURE) + (share > _SURE)
    return cells


@fast_kernel
def _shifted(
    starts: NDArray[np.int64],
    classes: NDArray[np.uint16],
    values: NDArray[np.float32],
    cells: NDArray[np.int64],
    shift: NDArray[np.float32],
    added: NDArray[np.int32],
) -> tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.float32]]:
    room = len(values) + added.shape[1] * len(cells)
    new_starts = np.zeros(len(starts), np.int64)
    new_classes, new_values = np.empty(room, np.uint16), np.empty(room, np.float32)
    last_item_with, end = np.full(shift.shape[1], -1), 0
    for item, cell in enumerate(cells):
        total = 0.0
        for at in range(starts[item], starts[item + 1]):
            total += values[at]
        for at in range(starts[item], starts[item + 1]):
            j, share = classes[at], values[at] / total
            new_classes[end], new_values[end] = j, max(share + shift[cell, j], _LEAST_KEPT * share)
            last_item_with[j] = item
            end += 1
        for place in range(added.shape[1]):
            j = added[cell, place]
            if j >= 0 and last_item_with[j] != item:
                new_classes[end], new_values[end] = j, shift[cell, j]
                end += 1
        new_starts[item + 1] = end
    return new_starts, new_classes[:end].copy(), new_values[:end].copy()
