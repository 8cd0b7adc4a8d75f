"""Layouts that keep many series legible: a panel for each, and names that do not touch."""

from collections.abc import Iterable
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from imgphyto.report.style import GREY, WIDTH_INCHES, PaperFigure, new_figure, plain

_LEGEND_ROWS = 20
_FONT_POINTS = 8
# Where a name may go: how many letter heights from its point, and which way.
_GAPS = (0.5, 1.7, 3)
_DIRECTIONS = ((0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1))


def new_panels(
    count: int, x: str, y: str, *, columns: int = 3, row_height: float = 2.2, **options: Any
) -> tuple[PaperFigure, list[Axes]]:
    """Return a figure with `count` panels in rows, and the labels that their axes share."""
    columns = min(count, columns)
    rows = -(-count // columns)
    width, height = (WIDTH_INCHES, 0.7 + row_height * rows) if count > 1 else (5.5, 4)
    figure, grid = new_figure(rows, columns, width=width, height=height, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    if count > 1:
        figure.supxlabel(x, fontsize=10)
        figure.supylabel(y, fontsize=10)
    else:
        grid[0, 0].set(xlabel=x, ylabel=y)
    return figure, list(grid.flat[:count])


def legend_beside(axes: Axes) -> None:
    columns = 1 + len(axes.get_legend_handles_labels()[1]) // _LEGEND_ROWS
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), ncols=columns, frameon=False, fontsize=9)


def name_points(axes: Axes, points: Iterable[tuple[object, float, float, str]]) -> None:
    """Write each (name, x, y, colour) near its point, clear of all points and other names.

    One that finds no place is left out. Call it last, since it needs the axes' final size.
    """
    figure: Any = axes.figure
    figure.draw_without_rendering()
    em = _FONT_POINTS * figure.dpi / 72
    dots = axes.transData.transform(np.vstack([own.get_offsets() for own in axes.collections]))
    taken: list[Bbox] = []
    for name, x, y, colour in points:
        centre = axes.transData.transform((x, y))
        half = np.array([0.32 * len(plain(name)), 0.5])
        for gap, direction in product(_GAPS, _DIRECTIONS):
            offset = (half + gap) * direction
            box = Bbox(centre + em * np.array([offset - half, offset + half]))
            is_inside = axes.bbox.count_contains(box.corners()) == 4
            if is_inside and not box.padded(em / 4).count_contains(dots) + box.count_overlaps(
                taken
            ):
                taken.append(box.padded(em / 8))
                leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.4, "shrinkA": 0}
                axes.annotate(
                    plain(name),
                    (x, y),
                    tuple(offset * _FONT_POINTS),
                    textcoords="offset points",
                    arrowprops=leader if gap > _GAPS[0] else None,
                    ha="center",
                    va="center",
                    color=colour,
                    fontsize=_FONT_POINTS,
                    in_layout=False,
                )
                break
