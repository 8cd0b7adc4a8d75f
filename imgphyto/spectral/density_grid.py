"""Chapter 5 of the photometer thesis: cells counted on a grid, and populations counted by PCA."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from imgphyto.learn.bartlett import significant_components
from imgphyto.learn.mixture import CountedPoints, Floats

_SIDE = 80
# Bartlett's test sees weak components only in bins about as wide as a population.
_TESTED_SIDE = 20
_LEAST_TESTED_CELLS = 10


@dataclass(frozen=True)
class DensityGrid:
    """`counts[t, i, j]` cells lie in the bin whose centre is `first + (i, j) * step`."""

    counts: Floats
    first: Floats
    step: Floats


def density_grid(cells: CountedPoints) -> DensityGrid:
    """Count two channels on 80 by 80 bins, spanning -1 to 1 for ratios and else their range.

    Data that is already on a coarser grid keeps its own.
    """
    low, high = cells.points.min(axis=0), cells.points.max(axis=0)
    are_ratios = np.abs(np.quantile(cells.points, [0.001, 0.999])).max() < 1.05
    if are_ratios and (high - low).min() > 0.2:
        first, step = np.full(2, 1 / _SIDE - 1), np.full(2, 2 / _SIDE)
    else:
        first, step = low, (high - low) / (_SIDE - 1)
    coarser = cells.step > 0.99 * step
    first, step = np.where(coarser, low, first), np.where(coarser, cells.step, step)
    places = np.round((cells.points - first) / step)
    inside = np.flatnonzero(((places >= 0) & (places < _SIDE)).all(axis=1))
    bins = (places[inside] @ [_SIDE, 1]).astype(np.intp)
    binning = csr_array((np.ones(len(bins)), (bins, inside)), (_SIDE**2, len(places)))
    return DensityGrid((binning @ cells.counts).toarray().T.reshape(-1, _SIDE, _SIDE), first, step)


def count_populations(grid: DensityGrid) -> int:
    """Count the components of the times-by-bins table, its Poisson noise first made even."""
    pool = _SIDE // _TESTED_SIDE
    table = grid.counts.reshape(-1, _TESTED_SIDE, pool, _TESTED_SIDE, pool).sum(axis=(2, 4))
    table = table.reshape(len(table), -1)
    table = table[:, table.mean(axis=0) >= min(_LEAST_TESTED_CELLS, table.mean(axis=0).max())]
    table = table[table.any(axis=1)]
    noise = np.sqrt(np.outer(table.sum(axis=1), table.sum(axis=0)))
    return max(significant_components(table / noise), 1)
