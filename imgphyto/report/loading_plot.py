"""The correlation loading plot of a PLS model."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from imgphyto.io.atomic import whole_file

_ROLES = {"x": ("Predictors", "tab:blue", "o"), "y": ("Responses", "tab:red", "s")}
_NAMES_SHOWN = 15


def save_loading_plot(
    variables: pd.DataFrame, x_explained: np.ndarray, y_explained: np.ndarray, path: Path
) -> None:
    """Plot the first two components. The circles mark 50% and 100% of a variable explained."""
    figure = Figure(figsize=(6.5, 6.5), layout="constrained")
    axes = figure.add_subplot(aspect=1, xlim=(-1.15, 1.15), ylim=(-1.15, 1.15))
    for share in (0.5, 1):
        axes.add_patch(Circle((0, 0), share**0.5, fill=False, color="0.6"))
    axes.axhline(0, color="0.85", zorder=0)
    axes.axvline(0, color="0.85", zorder=0)
    for role, (label, colour, marker) in _ROLES.items():
        shown = variables[variables["role"] == role].set_index("variable")
        points = shown.reindex(columns=["loading_1", "loading_2"], fill_value=0.0)
        axes.scatter(
            "loading_1", "loading_2", data=points, s=22, color=colour, marker=marker, label=label
        )
        for name, x, y in points.iloc[:: -(-len(points) // _NAMES_SHOWN)].itertuples():
            # With one component all points share a line, and upright names stay apart.
            axes.annotate(
                name,
                (x, y),
                (0, 5),
                textcoords="offset points",
                ha="center",
                rotation=90 * (len(x_explained) == 1),
                color=colour,
                fontsize=9,
                parse_math=False,
            )
    both = (axes.xaxis, axes.yaxis)
    for number, (axis, x, y) in enumerate(
        zip(both, x_explained, y_explained, strict=False), start=1
    ):
        axis.set_label_text(f"Component {number} ({x:.0%} of X, {y:.0%} of Y)")
    axes.legend(loc="upper left", frameon=False)
    with whole_file(path) as draft:
        figure.savefig(draft, dpi=150)
