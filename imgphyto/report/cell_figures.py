"""Figures of single cells: their clusters, and their populations over time."""

from itertools import combinations

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from numpy.typing import NDArray

from imgphyto.records.spectra import Floats
from imgphyto.report.panels import new_panels
from imgphyto.report.style import (
    COLOURS,
    GREY,
    PaperFigure,
    date_axis,
    new_figure,
    plain,
    plain_all,
    series_style,
)

_DEVIATIONS = 2
_HALO = [withStroke(linewidth=2.6, foreground="white")]


def cells_figure(
    cells: pd.DataFrame,
    members: NDArray[np.intp],
    centroids: Floats,
    covariances: Floats,
    names: list[str],
) -> PaperFigure:
    """Draw cells and each group's 2-SD ellipse, in the three channels that part the groups best.

    `cells` has a column for each channel. `members` numbers their groups from 0.
    """
    styles = [series_style(number) for number in range(len(names))]
    for style in styles[len(COLOURS) :]:
        style["linestyle"] = "--"
    colours = np.array([style["color"] for style in styles])[members]
    apart = centroids.var(axis=0) / covariances.mean(axis=0).diagonal()
    pairs = list(combinations(np.sort(np.argsort(-apart, kind="stable")[:3]), 2))
    figure, grid = new_figure(*((2, 2) if pairs[1:] else (1, 1)), height=6 if pairs[1:] else 4.5)
    panels = np.ravel(grid)
    if not pairs:
        _histogram(panels[0], cells.iloc[:, 0], centroids[:, 0], covariances[:, 0, 0] ** 0.5)
    for axes, pair in zip(panels, map(list, pairs), strict=False):
        x, y = cells.iloc[:, pair].to_numpy().T
        axes.scatter(x, y, 4, colours, alpha=0.3, linewidths=0, rasterized=True)
        for centroid, covariance, style in zip(centroids, covariances, styles, strict=True):
            outline = ellipse(centroid[pair], covariance[np.ix_(pair, pair)])
            axes.plot(*outline.T, linewidth=1.2, markersize=0, path_effects=_HALO, **style)
            axes.plot(*centroid[pair], markeredgecolor="white", markersize=7, **style)
        axes.set(xlabel=plain(cells.columns[pair[0]]), ylabel=plain(cells.columns[pair[1]]))
    keys = [Line2D([], [], **style) for style in styles], plain_all(names)
    look: dict = {"frameon": False, "fontsize": 9, "ncols": 1 + len(names) // 15}
    if pairs[1:]:
        panels[-1].set_axis_off()
        panels[-1].legend(*keys, loc="center", **look)
    else:
        figure.legend(*keys, loc="outside right upper", **look)
    return figure


def abundance_figure(counts: pd.DataFrame) -> PaperFigure:
    """Draw a panel for each column of `counts`, which is indexed by time."""
    are_dates = isinstance(counts.index, pd.DatetimeIndex)
    time = "Date" if are_dates else plain(counts.index.name or "Time")
    figure, panels = new_panels(counts.shape[1], time, "Cells counted", row_height=1.6)
    for number, (axes, (name, own)) in enumerate(zip(panels, counts.items(), strict=True)):
        size = 3 if len(own) <= 60 else 0
        axes.plot(own, linewidth=1, markersize=size, **series_style(number))
        axes.set_title(plain(name), fontsize=9)
        axes.set_ylim(0, 1.08 * own.max() or 1)
        if are_dates:
            date_axis(axes, most_ticks=4)
    return figure


def ellipse(centre: Floats, covariance: Floats) -> Floats:
    """Return points at two standard deviations from the centre, by Mahalanobis's distance."""
    angles = np.linspace(0, 2 * np.pi, 65)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return centre + _DEVIATIONS * circle @ np.linalg.cholesky(covariance).T


def _histogram(axes: Axes, readings: pd.Series, centres: Floats, deviations: Floats) -> None:
    tallest = np.max(axes.hist(readings, 80, color=GREY, histtype="stepfilled")[0])
    for number, (centre, deviation) in enumerate(zip(centres, deviations, strict=True)):
        height = tallest * (1.05 + 0.04 * number)
        axes.errorbar(centre, height, xerr=_DEVIATIONS * deviation, **series_style(number))
    axes.set(xlabel=plain(readings.name), ylabel="Cells drawn")
