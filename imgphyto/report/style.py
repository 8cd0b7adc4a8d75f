"""The look of every figure: fit for a paper, colour-blind-safe, and free of pyplot's state."""

import io
import warnings
from collections.abc import Iterable
from typing import Any

import matplotlib
import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's palette, without the yellow that is lost on white.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#8a8a8a"
SEQUENTIAL = "viridis"
# A journal's full page width.
WIDTH_INCHES = 7.2
_MARKERS = "os^Dv<>PXph"
_LONGEST_LABEL = 40


class PaperFigure(Figure):
    """A matplotlib figure that pages and notebooks can show."""

    def svg(self) -> str:
        """Draw with text kept as text, so that the reader's own fonts supply any script.

        Artists with thousands of points should be `rasterized`, or the drawing grows large.
        """
        drawing = io.StringIO()
        settings: Any = {"svg.fonttype": "none", "svg.hashsalt": "imgphyto"}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not")
            self.savefig(drawing, format="svg", dpi=150, metadata={"Date": None})
        return drawing.getvalue()

    def _repr_svg_(self) -> str:
        return self.svg()


def new_figure(
    rows: int = 1,
    columns: int = 1,
    *,
    width: float = WIDTH_INCHES,
    height: float = 4.0,
    **subplot_options: Any,
) -> tuple[PaperFigure, Any]:
    """Return a figure and its axes, as `Figure.subplots` gives them. Sizes are in inches."""
    figure = PaperFigure(figsize=(width, height), layout="constrained")
    grid = figure.subplots(rows, columns, **subplot_options)
    for axes in np.ravel(grid):
        axes.set_prop_cycle(color=COLOURS)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
    return figure, grid


def series_style(number: int) -> dict[str, Any]:
    """Return a colour and a marker. No two of the first 77 series share both."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def plain(name: object) -> str:
    """Make a user's name safe for any title, tick or legend, and shorten a very long one.

    matplotlib would read `$...$` as a formula, and drop from a legend what starts with `_`.
    """
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    if len(text) > _LONGEST_LABEL:
        half = _LONGEST_LABEL // 2
        text = f"{text[:half]}…{text[1 - half :]}"
    return ("\N{ZERO WIDTH SPACE}" if text.startswith("_") else "") + text.replace("$", r"\$")


def plain_all(names: Iterable[object]) -> list[str]:
    return [plain(name) for name in names]


def date_axis(axes: Axes, *, most_ticks: int = 7) -> None:
    """Label the x axis with dates that are short enough not to touch."""
    locator = dates.AutoDateLocator(minticks=2, maxticks=most_ticks)
    axes.xaxis.set_major_locator(locator)
    axes.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
