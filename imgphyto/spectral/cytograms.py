"""Per-cell measurements made ready for mixtures: on a suitable scale, and few enough to search."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array

from imgphyto.learn.mixture import CountedPoints, Floats

_SEARCH_POINTS = 20_000
_SEARCH_SAMPLES = 32
_BINS_PER_AXIS = {1: 1000, 2: 128, 3: 48}
# No population is taken to be narrower than about a thousandth of a channel's range.
_FINEST_STEP = 2e-3
# Cells piled up at a detector's limit would otherwise draw Gaussians of no width.
_PILED_UP_STEP = 2e-2


def looks_like_intensity(values: Floats) -> bool:
    """Tell raw detector readings, which span decades, from ratios and from logarithms."""
    lowest, low, median, high = np.quantile(values, [0.01, 0.1, 0.5, 0.99])
    beyond_logarithms = high > 25
    return bool(beyond_logarithms and lowest > -high / 10 and high > 10 * low and median > 0)


def noise_floor(values: Floats) -> float:
    """Return the level below which readings are noise, or 0 if all are positive."""
    if values.min() > 0:
        return 0.0
    sizes = np.abs(values[values != 0])
    # Noise is as often above zero as below. A few wild negative readings must not set the floor.
    floor = np.quantile(sizes, min(2 * np.mean(values < 0), 1))
    return float(min(floor, -2 * np.median(values[values < 0])) if values.min() < 0 else floor)


def soft_log10(values: Floats, floor: float) -> Floats:
    """Take log10 well above `floor`, and turn linear below it so that no reading is lost."""
    if floor == 0:
        return np.log10(values)
    return np.log10(floor) + np.arcsinh(values / (2 * floor)) / np.log(10)


def from_soft_log10(logarithms: Floats, floor: float) -> Floats:
    return 10**logarithms - floor**2 / 10**logarithms


def grid_step(values: Floats) -> float:
    """Return the spacing of values that repeat on an even grid, or 0 if they do not."""
    levels = np.sort(pd.unique(values))
    if not 1 < len(levels) <= len(values) / 2:
        return 0.0
    gaps = np.diff(levels)
    step = np.quantile(gaps, 0.5, method="lower")
    return float(step) if np.allclose(gaps / step, np.round(gaps / step), atol=0.1) else 0.0


def resolution(points: Floats) -> Floats:
    """Return the step, along each channel, below which differences mean nothing."""
    ends = (points == points.min(axis=0)) | (points == points.max(axis=0))
    piled_up = ends.sum(axis=0) > 0.01 * len(points) + 4
    finest = np.where(piled_up, _PILED_UP_STEP, _FINEST_STEP) * _span(points)
    return np.maximum([grid_step(values) for values in points.T], finest)


def periods(times: int) -> NDArray[np.intp]:
    """Number the few runs of neighbouring times that a search pools."""
    return np.arange(times) * min(times, _SEARCH_SAMPLES) // times


def condensed(cells: CountedPoints, seed: int) -> CountedPoints:
    """Return a stand-in for many cells that a search can pass over thousands of times.

    Up to three channels are binned, which keeps every cell; more are sampled. Neighbouring times
    are pooled.
    """
    entries = cells.counts.tocoo()
    (rows, times), items = entries.coords, entries.data
    points, step = cells.points, cells.step
    samples = periods(cells.counts.shape[1])[times]
    if len(points) > _SEARCH_POINTS and len(step) in _BINS_PER_AXIS:
        step = step * np.maximum(np.round(_span(points) / _BINS_PER_AXIS[len(step)] / step), 1)
        points, bin_of_point = _binned(points, step, cells.step)
        rows = bin_of_point[rows]
    elif len(points) > _SEARCH_POINTS:
        drawn = np.random.default_rng(seed).multinomial(_SEARCH_POINTS, items / items.sum())
        kept = drawn > 0
        points, rows = points[rows[kept]], np.arange(kept.sum())
        samples, items = samples[kept], drawn[kept].astype(float)
    shape = (len(points), min(cells.counts.shape[1], _SEARCH_SAMPLES))
    return CountedPoints(points, csr_array((items, (rows, samples)), shape), step)


def distinct(cells: CountedPoints) -> CountedPoints:
    """Keep each bin of binned cytograms once, however many times it is listed at."""
    bins = _row_numbers(cells.points)
    points = np.empty((bins.max() + 1, len(cells.step)))
    points[bins] = cells.points
    entries = cells.counts.tocoo()
    counts = csr_array((entries.data, (bins[entries.coords[0]], entries.coords[1])))
    return CountedPoints(points, counts, cells.step)


def _row_numbers(rows: Floats) -> NDArray[np.intp]:
    """Give equal rows the same number, counting in sorted order."""
    return pd.DataFrame(rows).groupby(list(range(rows.shape[1]))).ngroup().to_numpy()


def _binned(points: Floats, step: Floats, fine: Floats) -> tuple[Floats, NDArray[np.intp]]:
    """Return the centres of the occupied bins, and each point's bin."""
    # Edges fall between the levels of data that is already on a grid.
    edge = np.quantile(points, 0.5, axis=0, method="lower") - fine / 2
    places = np.floor((points - edge) / step)
    bins = _row_numbers(places)
    centres = np.empty((bins.max() + 1, len(step)))
    centres[bins] = edge + (places + 0.5) * step
    return centres, bins


def _span(points: Floats) -> Floats:
    """Return each channel's range without its wildest values, however many cells have those."""
    spans = np.ptp(points, axis=0)
    for channel, values in enumerate(points.T):
        inner = values[(values > values.min()) & (values < values.max())]
        if len(inner):
            lowest, low, high, highest = np.quantile(inner, [0.002, 0.05, 0.95, 0.998])
            spans[channel] = min(highest - lowest, 10 * (high - low)) or spans[channel]
    return spans
