"""Figures of counted images: by class, by size, over time, and the samples behind them."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from imgphyto.report.panels import new_panels
from imgphyto.report.style import COLOURS, GREY, PaperFigure, date_axis, new_figure, plain

_MOST_NAMED_SAMPLES = 12
# Beyond this many samples, marks are small and drawn as pixels.
_MANY_SAMPLES = 150
# A line joins two samples unless they are this many usual steps apart.
_GAP_STEPS = 4
_PAGE_INCHES = 11


def series_figure(rows: pd.DataFrame, quantity: str) -> PaperFigure:
    """A panel for each `class`: `value` between `low` and `high`, beside `raw` if there is one.

    `x` is a time or a sample's name. `flagged` rows get a mark above them.
    """
    is_timed = pd.api.types.is_datetime64_any_dtype(rows["x"])
    places = rows["x"] if is_timed else pd.factorize(rows["x"])[0]
    classes = rows.assign(place=places).groupby("class", sort=False)
    across = "Time (UTC)" if is_timed else "Sample"
    columns = 2 if classes.ngroups == 4 else 3
    figure, panels = new_panels(classes.ngroups, across, quantity, columns=columns, row_height=1.9)
    if len(panels) > 1:
        figure.set_figwidth(_PAGE_INCHES)
    for axes, (name, series) in zip(panels, classes, strict=True):
        _draw_series(axes, series.sort_values("place"), is_timed)
        axes.set_title(plain(name), fontsize=10)
        axes.set_ylim(0, 1.1 * _highest(series))
        axes.yaxis.set_major_locator(MaxNLocator(4))
        if is_timed:
            date_axis(axes, most_ticks=5)
        elif len(series) <= _MOST_NAMED_SAMPLES:
            names = [plain(name) for name in series["x"]]
            axes.set_xticks(series["place"], names, rotation=40, ha="right", fontsize=8)
            figure.set_figheight(figure.get_figheight() + 0.3)
    keys = {
        label: handle
        for axes in panels
        for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)
    }
    figure.legend(keys.values(), keys, loc="outside upper center", ncols=4, frameon=False)
    return figure


def classes_figure(counts: pd.Series) -> PaperFigure:
    """Images in each class, in the order given."""
    figure, axes = new_figure(width=6.4, height=0.8 + 0.2 * len(counts))
    bars = axes.barh(range(len(counts)), counts, color=COLOURS[0])
    axes.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize=8)
    axes.set_yticks(range(len(counts)), [plain(name) for name in counts.index])
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.set(xlabel="Images", ylim=(len(counts) - 0.4, -0.6))
    return figure


def sizes_figure(diameters: np.ndarray, unit: str) -> PaperFigure:
    figure, axes = new_figure(height=3)
    edges = np.geomspace(0.9 * diameters.min(), 1.1 * diameters.max(), 50)
    axes.stairs(np.histogram(diameters, edges)[0], edges, fill=True)
    axes.set(xscale="log", xlabel=f"Equivalent diameter ({unit})", ylabel="Images")
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def samples_figure(samples: pd.DataFrame) -> PaperFigure:
    """Each sample's `volume_ml` at its `time`, and below it a row for each of the `flags`."""
    flags = samples["flags"].fillna("").str.get_dummies(";")
    flags = flags.drop(columns="", errors="ignore").astype(bool)
    heights = [2, 0.25 * flags.shape[1]] if flags.shape[1] else [2]
    figure, grid = new_figure(
        len(heights), height=sum(heights) + 0.9, sharex=True, height_ratios=heights, squeeze=False
    )
    above, below = grid[0, 0], grid[-1, 0]
    is_timed = samples["time"].notna().any()
    x = samples["time"] if is_timed else pd.Series(range(1, len(samples) + 1), samples.index)
    many = len(samples) > _MANY_SAMPLES
    above.plot(x, samples["volume_ml"], "o", markersize=1.5 if many else 4, rasterized=many)
    above.set(ylabel="Volume analysed (mL)", ylim=(0, above.get_ylim()[1] * 1.05))
    for row, name in enumerate(flags):
        flagged = x[flags[name]]
        below.plot(flagged, [row] * len(flagged), "|", color=COLOURS[1], mew=2, rasterized=many)
    if flags.shape[1]:
        below.set_yticks(range(flags.shape[1]), [plain(name) for name in flags])
        below.set_ylim(flags.shape[1] - 0.4, -0.6)
    below.set_xlabel("Time (UTC)" if is_timed else "Sample")
    if is_timed:
        date_axis(below)
    return figure


def _highest(series: pd.DataFrame) -> float:
    """The interval of a sample with hardly any water runs off the top, and flattens no other."""
    highs = series["high"].dropna()
    usual = max(series.filter(["value", "raw"]).max().max(), highs.median())
    highest = np.fmax(usual, highs[highs <= 3 * usual].max())
    return highest if highest > 0 else 1


def _draw_series(axes: Axes, series: pd.DataFrame, is_timed: bool) -> None:
    x, many = series["place"].to_numpy(), len(series) > _MANY_SAMPLES
    size, is_corrected = 1.5 if many else 4, "raw" in series
    # One broken line draws many times faster than a line for each sample.
    limits = np.column_stack([series["low"], series["high"], np.full(len(x), np.nan)]).ravel()
    style: dict[str, Any] = {"color": COLOURS[5], "rasterized": many}
    axes.plot(np.repeat(x, 3), limits, lw=size / 2 + 0.2, label="95% interval", **style)
    style["color"] = COLOURS[0]
    steps = np.diff(x).astype(float)
    # Samples of one time come from several depths or instruments, and form no line.
    if is_timed and len(steps) and steps.min() > 0 and not many:
        gaps = 1 + np.flatnonzero(steps > _GAP_STEPS * np.median(steps))
        values = np.insert(series["value"].to_numpy(float), gaps, np.nan)
        axes.plot(np.insert(x, gaps, x[gaps]), values, lw=0.8, **style)
    label = "Corrected" if is_corrected else "Counted"
    axes.plot(x, series["value"], "o", markersize=size, label=label, zorder=3, **style)
    if is_corrected:
        style["color"] = COLOURS[1]
        axes.plot(x, series["raw"], "x", markersize=size + 2, mew=size / 4, label="Raw", **style)
    if len(flagged := x[series["flagged"].to_numpy()]):
        style |= {"color": GREY, "transform": axes.get_xaxis_transform(), "clip_on": False}
        axes.plot(flagged, np.ones(len(flagged)), "v", ms=size, label="Flagged sample", **style)
