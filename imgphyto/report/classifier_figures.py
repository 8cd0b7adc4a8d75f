"""Figures about a classifier: what it confuses, and which features it reads."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from imgphyto.report.style import COLOURS, PaperFigure, new_figure, plain_all

_INCHES_A_NAME = 0.14
_MOST_NUMBERED_CLASSES = 30


def confusion_figure(classes: Sequence[str], counts: np.ndarray) -> PaperFigure:
    """Rows are true classes. The figure grows with their number, so that names never touch."""
    names, size = plain_all(classes), len(classes)
    is_numbered = size <= _MOST_NUMBERED_CLASSES
    side = max(2.6, size * (0.3 if is_numbered else _INCHES_A_NAME))
    margin = 0.6 + 0.07 * max(map(len, names))
    figure, axes = new_figure(width=side + margin + 1, height=side + margin)
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    cells = axes.imshow(np.ma.masked_equal(shares, 0), cmap="Blues", vmin=-15, vmax=100)
    scale = figure.colorbar(cells, label="Share of the true class (%)", shrink=min(0.8, 3 / side))
    scale.ax.set_ylim(0, 100)
    axes.set_xticks(range(size), names, rotation=90, fontsize=8)
    axes.set_yticks(range(size), names, fontsize=8)
    axes.set(xlabel="Predicted class", ylabel="True class")
    for row, column in np.argwhere(counts * is_numbered):
        colour = "white" if shares[row, column] > 50 else "black"
        text = str(counts[row, column])
        axes.text(column, row, text, ha="center", va="center", color=colour, fontsize=7)
    return figure


def features_figure(families: pd.DataFrame) -> PaperFigure:
    """`families` has the columns `family`, `measured` and `used`."""
    figure, axes = new_figure(width=6, height=0.9 + 0.3 * len(families))
    bars = axes.barh(families["family"], 100, color="0.9")
    axes.barh(families["family"], 100 * families["used"] / families["measured"], color=COLOURS[0])
    labels = [f"{row.used:,} of {row.measured:,}" for row in families.itertuples()]
    axes.bar_label(bars, labels, padding=4, fontsize=9)
    axes.set(xlabel="Features that the model reads (% of the family)", xlim=(0, 100))
    axes.invert_yaxis()
    return figure
