"""`cells`: the clusters in a sample of cells, and the known species that they resemble."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.fluorescence.cells_files import (
    CLUSTER_TABLES,
    CellTable,
    Sources,
    input_files,
    read_cell_tables,
)
from imgphyto.fluorescence.cells_library import axes_and_library
from imgphyto.fluorescence.cells_result import GroupedCells, check_limits
from imgphyto.fluorescence.cells_scale import Readings, Scale, usable_readings, without_strays
from imgphyto.io.tables import Table, find_column
from imgphyto.learn.mixture import CountedPoints, Floats, attribute, widened
from imgphyto.learn.mixture_search import best_mixture, search_mixtures
from imgphyto.report.results import Report
from imgphyto.spectral.cytograms import condensed, resolution
from imgphyto.spectral.populations import Populations, join_most_overlapping, membership_matrix

# Two equal Gaussians are this sure of their cells when they lie 3.3 standard deviations apart.
_DISTINCT = 0.95


@dataclass(frozen=True)
class CellClusters(GroupedCells):
    """`cells` is the input with each row's cluster."""

    TITLE = "Clusters of cells"
    COMMAND = "fluorescence cells"
    LABEL = "cluster"
    TABLES = CLUSTER_TABLES

    cells: pd.DataFrame
    samples: pd.DataFrame
    bic: pd.DataFrame

    @property
    def clusters(self) -> pd.DataFrame:
        return self.summary

    @property
    def notes(self) -> list[str]:
        certainty = self.cells.groupby("cluster")["probability"].mean()
        blurred = ", ".join(map(str, certainty.index[certainty < _DISTINCT]))
        overlap = (
            f"Clusters that overlap others: {blurred}. They may be parts of one species whose "
            "cells are not Gaussian; --clusters N joins the clusters into N."
        )
        return super().notes or ([overlap] if blurred else [])

    def to_dict(self) -> dict[str, Any]:
        return {**super().to_dict(), "bic": self.bic.to_dict("records")}


def cells(
    inputs: Sources,
    output: str | Path | None = None,
    *,
    report: Report = True,
    channels: Sequence[str] | None = None,
    scale: Scale = "auto",
    library: Table | None = None,
    clusters: int | None = None,
    max_clusters: int = 12,
    seed: int = 0,
) -> CellClusters:
    """Cluster cells with the Gaussian mixture of lowest BIC, and match clusters to a `library`.

    Real populations are seldom Gaussian, so BIC may take up to twice `max_clusters` Gaussians.
    Those that overlap most are joined until `max_clusters`, or exactly `clusters`, are left.
    """
    check_limits(clusters, max_clusters, "clusters")
    files = input_files(inputs)
    page = CellClusters.check_outputs(output, report, [*files, library])
    tables, unread = read_cell_tables(files, channels, timed=False)
    readings = usable_readings(tables)
    axes, known = axes_and_library(readings.values, scale, tables, library)
    readings, points = without_strays(readings, axes)
    one_sample = np.zeros(len(points), np.intp)
    every_cell = CountedPoints.from_rows(points, readings.counts, one_sample, resolution(points))

    searched = condensed(every_cell, seed)
    fits = search_mixtures(searched, 2 * max(max_clusters, clusters or 1), least=clusters or 1)
    mixture = best_mixture(searched, fits, least=clusters or 1)
    groups = [[k] for k in range(len(mixture))]
    groups = join_most_overlapping(searched, mixture, groups, most=clusters or max_clusters)

    shares = np.zeros((len(points), len(mixture)))
    fitted = Populations.from_groups(attribute(every_cell, mixture, into=shares), groups)
    order = fitted.largest_first
    fitted = replace(fitted, covariances=widened(fitted.covariances, every_cell.step)).only(order)
    shares = shares @ membership_matrix(groups, len(mixture))[:, order]
    rows = _labelled_rows(
        tables, readings, shares, None if known is None else known.identify(fitted)
    )
    result = CellClusters(
        axes,
        fitted,
        searched,
        known,
        at_limit=clusters is None and len(mixture) > max_clusters,
        skipped=unread + readings.skipped,
        cells=rows,
        samples=_per_sample(rows["sample"][readings.usable], shares),
        bic=pd.DataFrame(
            [(size, fit.bic) for size, fit in fits.items()], columns=["gaussians", "bic"]
        ),
    )
    settings = {"clusters": clusters, "max_clusters": max_clusters, "seed": seed}
    result.save(output, page, files, library, settings)
    return result


def _labelled_rows(
    tables: list[CellTable], readings: Readings, shares: Floats, names: pd.DataFrame | None
) -> pd.DataFrame:
    """Return every input row with its sample, its cluster, and what the library calls that."""
    rows = pd.concat([_with_sample(table) for table in tables], ignore_index=True)
    for column in rows.columns[rows.dtypes == "object"]:
        rows[column] = rows[column].astype("string")
    best = shares.argmax(axis=1)
    labels = pd.DataFrame(
        {"cluster": pd.array(best + 1), "probability": shares.max(axis=1) / readings.counts}
    )
    if names is not None:
        shown = names.filter(["species", "match", "class"])
        labels = labels.join(shown.take(best).reset_index(drop=True))
    rows = rows.rename(columns={column: f"input_{column}" for column in labels})
    return rows.join(labels.set_axis(np.flatnonzero(readings.usable)))


def _with_sample(table: CellTable) -> pd.DataFrame:
    rows = table.rows.copy(deep=False)
    column = find_column(rows, "sample", source=table.name, required=False)
    rows.insert(0, "sample", Path(table.name).stem if column is None else rows.pop(column))
    return rows


def _per_sample(samples: pd.Series, shares: Floats) -> pd.DataFrame:
    by_row = pd.DataFrame(shares, samples, columns=np.arange(shares.shape[1]) + 1)
    counts = by_row.groupby(level=0, sort=False, dropna=False).sum().rename_axis(columns="cluster")
    shares_of_sample = counts.div(counts.sum(axis=1), axis=0)
    return pd.DataFrame({"cells": counts.stack(), "share": shares_of_sample.stack()}).reset_index()
