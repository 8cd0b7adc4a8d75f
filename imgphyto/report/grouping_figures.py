"""Figures of what resembles what: a dendrogram, and a self-organising map."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from scipy.cluster.hierarchy import dendrogram

from imgphyto.records.spectra import Floats
from imgphyto.report.panels import new_panels
from imgphyto.report.style import GREY, SEQUENTIAL, PaperFigure, new_figure, plain, series_style

_MOST_LEAVES = 120


def dendrogram_figure(
    tree: Floats, names: list[str], groups: NDArray[np.intp], distance: str
) -> PaperFigure:
    """Draw SciPy's linkage matrix. Past 120 leaves, the closest are drawn as one."""
    drawn = dendrogram(tree, _MOST_LEAVES, "lastp", no_plot=True)
    leaves = drawn["leaves"]
    figure, axes = new_figure(height=1 + 0.18 * len(leaves))
    # SciPy puts the leaves at 5, 15, 25, ...
    links = np.stack([drawn["dcoord"], (np.array(drawn["icoord"]) - 5) / 10], axis=-1)
    axes.add_collection(LineCollection(list(links), color=GREY))
    member, labels = list(range(len(names))), []
    for first in tree[:, 0].astype(int):
        member.append(member[first])
    for place, leaf in enumerate(leaves):
        more = f" and {tree[leaf - len(names), 3] - 1:.0f} more" if leaf >= len(names) else ""
        group = groups[member[leaf]]
        labels.append(f"{plain(names[member[leaf]])}{more} ({group})")
        axes.plot(0, place, markersize=5, clip_on=False, zorder=3, **series_style(group - 1))
    axes.set_yticks(range(len(leaves)), labels, fontsize=8)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.spines["left"].set_visible(False)
    axes.set(xlabel=distance, ylabel="Entry (group)", ylim=(len(leaves), -1))
    axes.set_xlim(0, 1.03 * tree[:, 2].max() or 1)
    return figure


def map_figure(u_matrix: Floats, hits: dict[str, NDArray[np.intp]]) -> PaperFigure:
    """Draw the U-matrix, then for each class how many of its items each node wins."""
    rows, columns = next(iter(hits.values())).shape
    figure, panels = new_panels(1 + len(hits), "Map column", "Map row", row_height=1.5)
    # The U-matrix has a cell on each node and one between each two.
    layers: list = [("U-matrix (distance)", u_matrix, SEQUENTIAL, 0.25)]
    layers += [(f"{plain(name)} (hits)", own, "Blues", 0.5) for name, own in hits.items()]
    for axes, (title, cells, colours, edge) in zip(panels, layers, strict=True):
        extent = (1 - edge, columns + edge, rows + edge, 1 - edge)
        image = axes.imshow(cells, colours, extent=extent, vmin=0, interpolation="none")
        ticks = MaxNLocator(3, integer=cells is not u_matrix)
        figure.colorbar(image, ticks=ticks, shrink=0.7, pad=0.02).ax.tick_params(labelsize=8)
        axes.set(xticks=[1, columns], yticks=[1, rows])
        axes.spines[:].set_visible(True)
        axes.set_title(title, fontsize=9)
    return figure
