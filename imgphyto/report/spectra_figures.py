"""Figures of spectra: by class, as contours, beside their fits, and what follows from them."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from imgphyto.records.spectra import Bands, Floats
from imgphyto.report.panels import legend_beside, new_panels
from imgphyto.report.style import (
    COLOURS,
    GREY,
    SEQUENTIAL,
    PaperFigure,
    new_figure,
    plain,
    plain_all,
    series_style,
)

INTENSITY = "Intensity (instrument units)"
# More scans than this are drawn as contours.
MOST_SCANS = 4
_FEW_BANDS = 15
_SCATTER_NM = 20


def spectra_figure(
    bands: Bands, values: Floats, classes: NDArray[np.str_], quantity: str
) -> PaperFigure:
    """Draw each class's median and its 10-90% range: a column a scan, a row for seven classes."""
    spectra = pd.DataFrame(values).groupby(classes, sort=False)
    low, median, high = (spectra.quantile(share) for share in (0.1, 0.5, 0.9))
    rows = -(-len(median) // len(COLOURS))
    figure, grid = new_figure(
        rows, len(bands.scans), height=1 + 2.2 * rows, squeeze=False, sharex="col", sharey="row"
    )
    for number, name in enumerate(median.index):
        for axes, scan in zip(grid[number // len(COLOURS)], bands.scans, strict=True):
            nm, style = bands.along[scan], series_style(number)
            spread = low.iloc[number, scan], high.iloc[number, scan]
            axes.fill_between(nm, *spread, color=style["color"], alpha=0.15, linewidth=0)
            every = 1 if len(nm) < _FEW_BANDS else (0.015 * (number % len(COLOURS)), 0.15)
            line = median.iloc[number, scan]
            axes.plot(nm, line, label=plain(name), markersize=4, markevery=every, **style)
    for axes, scan in zip(grid[0], bands.scans, strict=True):
        axes.set_title(_scan_name(bands, scan), fontsize=9)
    for axes in grid[:, -1]:
        legend_beside(axes)
    for axes in grid[-1]:
        axes.set_xlabel(_axis_name(bands))
    figure.supylabel(quantity, fontsize=10)
    return figure


def contour_figure(bands: Bands, values: Floats, names: list[str], quantity: str) -> PaperFigure:
    """Draw a matrix for each row of `values`. Scatter does not set the scale of colours."""
    excitation, rows = np.unique(bands.excitation, return_inverse=True)
    emission, columns = np.unique(bands.emission, return_inverse=True)
    shifts = bands.emission - np.outer([1, 2], bands.excitation)
    clear = (np.abs(shifts) > _SCATTER_NM).all(axis=0)
    figure, panels = new_panels(len(names), "Emission (nm)", "Excitation (nm)", row_height=2)
    for axes, name, readings in zip(panels, names, values, strict=True):
        matrix = np.full((len(excitation), len(emission)), np.nan)
        matrix[rows, columns] = readings
        top = pd.Series(readings[clear] if clear.any() else readings).quantile(0.999)
        levels = MaxNLocator(10).tick_values(0, top if top > 0 else 1)
        filled = axes.contourf(emission, excitation, matrix, levels, cmap=SEQUENTIAL, extend="both")
        filled.set_rasterized(True)
        figure.colorbar(filled, ticks=levels[::2], pad=0.02).ax.tick_params(labelsize=8)
        axes.set_title(plain(name), fontsize=9)
    figure.suptitle(quantity, fontsize=10)
    return figure


def fit_figure(
    bands: Bands, measured: Floats, amounts: pd.DataFrame, endmembers: Floats
) -> PaperFigure:
    """Draw spectra with their fits and the largest parts. Of a matrix, the brightest scan.

    `amounts` has a row for each spectrum, indexed by its title, and a column for each endmember.
    """
    signal = amounts.abs().sum().to_numpy() * np.linalg.norm(endmembers, axis=1)
    largest = np.sort(np.argsort(-signal)[: len(COLOURS) - 1])
    figure, panels = new_panels(len(measured), _axis_name(bands), INTENSITY, columns=2)
    for axes, readings, (title, found) in zip(panels, measured, amounts.iterrows(), strict=True):
        parts = found.to_numpy()[:, None] * endmembers
        scan = max(bands.scans, key=lambda scan: np.nansum(readings[scan]))
        nm, dot = bands.along[scan], "." if len(bands) < _FEW_BANDS else ""
        axes.plot(nm, readings[scan], "o", color=GREY, markersize=5 if dot else 2.5)
        axes.plot(nm, parts[:, scan].sum(axis=0), color="black", marker=dot)
        axes.plot(nm, parts[largest, scan].T, linewidth=1, linestyle="--")
        where = _scan_name(bands, scan) if len(bands.scans) > 1 else ""
        axes.set_title(f"{plain(title)}\n{where}".strip(), fontsize=9)
    names = ["Measured", "Fit", *plain_all(amounts.columns[largest])]
    figure.legend(panels[0].lines, names, loc="outside right upper", frameon=False, fontsize=9)
    return figure


def profile_figure(amounts: pd.DataFrame, quantity: str) -> PaperFigure:
    """Draw a line for each column of `amounts`, which is indexed by depth."""
    figure, axes = new_figure(width=5.5, height=5)
    for number, (name, column) in enumerate(amounts.items()):
        axes.plot(column, amounts.index, label=plain(name), markersize=3, **series_style(number))
    axes.set(xlabel=plain(quantity), ylabel="Depth (m)")
    axes.invert_yaxis()
    legend_beside(axes)
    return figure


def noise_figure(table: pd.DataFrame) -> PaperFigure:
    """Draw the columns `accuracy` and `kappa` against `noise`."""
    figure, axes = new_figure(width=5.5, height=3.5)
    table = table.sort_values("noise")
    for number, score in enumerate(["accuracy", "kappa"]):
        axes.plot(100 * table["noise"], table[score], label=score.title(), **series_style(number))
    axes.set_xlabel("Added noise (SD, % of a typical spectrum's range)")
    axes.set(ylabel="Cross-validated score", ylim=(min(table["kappa"].min(), 0), 1.03))
    legend_beside(axes)
    return figure


def _axis_name(bands: Bands) -> str:
    if bands.along is bands.excitation:
        return "Excitation (nm)"
    return "Emission (nm)" if bands.has_both else "Wavelength (nm)"


def _scan_name(bands: Bands, scan: slice) -> str:
    fixed = "Emission" if bands.along is bands.excitation else "Excitation"
    return f"{fixed} {bands.across[scan.start]:g} nm" if bands.has_both else ""
