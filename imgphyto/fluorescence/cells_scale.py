"""The scale on which each channel is fitted, and the cells as points on it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imgphyto.fluorescence.cells_files import CellTable
from imgphyto.learn.mixture import Floats, gaussian_parameters
from imgphyto.records.errors import InputError, Skipped
from imgphyto.spectral.cytograms import (
    from_soft_log10,
    grid_step,
    looks_like_intensity,
    noise_floor,
    soft_log10,
)
from imgphyto.spectral.populations import Populations

Scale = Literal["auto", "linear", "log"]

_LARGEST_READING = 1e30
_STRAY_RANGES = 20


@dataclass(frozen=True)
class Axes:
    """`floors` maps each channel to its noise floor if it is fitted in log10, and else to None."""

    floors: dict[str, float | None]

    @property
    def channels(self) -> list[str]:
        return list(self.floors)

    @property
    def names(self) -> list[str]:
        return [name if floor is None else f"log10_{name}" for name, floor in self.floors.items()]

    def points(self, values: pd.DataFrame) -> Floats:
        """Put readings on the fitted scale."""
        columns = [(values[name].to_numpy(), floor) for name, floor in self.floors.items()]
        return np.column_stack(
            [x if floor is None else soft_log10(x, floor) for x, floor in columns]
        )

    def describe(self, populations: Populations, label: str) -> pd.DataFrame:
        """Give each population a row: its cells, centroid in the input's units, and covariance."""
        cells = populations.counts.sum(axis=0)
        table = {label: np.arange(len(cells)) + 1, "cells": cells, "share": cells / cells.sum()}
        for (name, floor), centre in zip(self.floors.items(), populations.centroids.T, strict=True):
            column = f"input_{name}" if name in table else name
            table[column] = centre if floor is None else from_soft_log10(centre, floor)
        for i, j in zip(*np.triu_indices(len(self.floors)), strict=True):
            table[f"cov_{self.names[i]}_{self.names[j]}"] = populations.covariances[:, i, j]
        return pd.DataFrame(table)


@dataclass(frozen=True)
class Readings:
    """The rows that can be fitted, which are those marked `usable` among all the tables' rows."""

    values: pd.DataFrame
    counts: Floats
    usable: NDArray[np.bool_]
    skipped: list[Skipped]


def is_complete(values: pd.DataFrame) -> NDArray[np.bool_]:
    return (np.abs(values.to_numpy()) < _LARGEST_READING).all(axis=1)


def usable_readings(tables: list[CellTable]) -> Readings:
    """Set aside rows with gaps and channels that never change, and refuse too few cells."""
    usable, skipped = [], []
    for table in tables:
        complete = is_complete(table.values) & np.isfinite(table.weights)
        if table.times is not None:
            complete &= table.times.notna().to_numpy()
        if not complete.all():
            reason = (
                f"{table.name}: {(~complete).sum():,} of {len(complete):,} rows have an empty or "
                f"infinite value and were left out. The first is data row {complete.argmin() + 1}."
            )
            skipped.append(Skipped(table.name, reason))
        usable.append(complete & (table.weights > 0))
    kept = np.concatenate(usable)
    values = pd.concat([table.values for table in tables], ignore_index=True)[kept]
    counts = np.concatenate([table.weights for table in tables])[kept]
    name = tables[0].name + (" and the other inputs" if len(tables) > 1 else "")
    varying = values.loc[:, values.min() < values.max()]
    parameters = gaussian_parameters(varying.shape[1] or values.shape[1])
    if counts.sum() <= parameters:
        raise InputError(
            f"{name}: {counts.sum():g} complete cells are too few for one Gaussian, which has "
            f"{parameters} parameters here. Give more cells, or choose fewer --channels."
        )
    if varying.empty:
        raise InputError(f"{name}: every cell has the same values, so there is nothing to group.")
    return Readings(varying, counts, kept, skipped)


def without_strays(readings: Readings, axes: Axes) -> tuple[Readings, Floats]:
    """Return the readings and their points, less any far off that are too few to be a cluster."""
    points = axes.points(readings.values)
    low, high = np.quantile(points, [0.05, 0.95], axis=0)
    reach = np.where(high > low, _STRAY_RANGES * (high - low), np.inf)
    stray = ((points < low - reach) | (points > high + reach)).any(axis=1)
    if not 0 < readings.counts[stray].sum() <= gaussian_parameters(points.shape[1]):
        return readings, points
    usable = readings.usable.copy()
    usable[readings.usable] = ~stray
    reason = (
        f"Rows that lie far from all others, as a code for a missing value would, were left out: "
        f"{stray.sum()}. The first reads {readings.values[stray].iloc[0].to_dict()}."
    )
    skipped = [*readings.skipped, Skipped("stray rows", reason)]
    kept = Readings(readings.values[~stray], readings.counts[~stray], usable, skipped)
    return kept, points[~stray]


def choose_axes(values: pd.DataFrame, scale: Scale, tables: list[CellTable]) -> Axes:
    """Take logarithms of raw detector readings, and leave ratios and even bins as they are."""
    if scale not in ("auto", "linear", "log"):
        raise InputError(f"The scale must be auto, linear or log, not {scale!r}.")

    def is_logged(channel: str, readings: Floats) -> bool:
        if scale != "auto":
            return scale == "log"
        if "log" in channel.lower() or (tables[0].counts is not None and grid_step(readings)):
            return False
        return tables[0].from_detectors or looks_like_intensity(readings)

    columns = {channel: values[channel].to_numpy() for channel in values}
    return Axes({c: noise_floor(x) if is_logged(c, x) else None for c, x in columns.items()})
