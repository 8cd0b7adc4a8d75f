"""Figures of small grey images: the stages of segmentation, and galleries at one scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from imgphyto.report.style import COLOURS, WIDTH_INCHES, PaperFigure, new_figure, plain

_STAGES = ("Image", "Phase congruency", "Edges", "Blob", "Simplified boundary")
_STAGES_WIDTH_INCHES = 11
_GAP_PX = 6
# Edge strength is stretched to be seen, but noise alone must stay dark.
_FAINTEST_WHITE = 0.3


class Stages(NamedTuple):
    """`outline` holds points as x + iy."""

    name: str
    image: np.ndarray
    edge_strength: np.ndarray
    edges: np.ndarray
    mask: np.ndarray
    outline: np.ndarray


def stages_figure(rows: Sequence[Stages], pixels_per_um: float | None) -> PaperFigure:
    """A row for each image, as in figure 2 of Sosik & Olson 2007."""
    shapes = np.array([row.image.shape for row in rows])
    heights = np.clip(2.1 * shapes[:, 0] / shapes[:, 1], 0.3, 2.6)
    figure, grid = new_figure(
        len(rows),
        len(_STAGES),
        width=_STAGES_WIDTH_INCHES,
        height=0.3 + (heights + 0.5).sum(),
        squeeze=False,
        height_ratios=heights,
    )
    for row, panels in zip(rows, grid, strict=True):
        layers = (row.image, row.edge_strength, row.edges > 0, row.mask > 0, row.image)
        whites = (255, max(_FAINTEST_WHITE, row.edge_strength.max()), 1, 1, 255)
        for axes, layer, white in zip(panels, layers, whites, strict=True):
            axes.imshow(layer, cmap="gray", vmin=0, vmax=white)
            axes.set(xticks=[], yticks=[], frame_on=False, autoscale_on=False)
        closed = np.append(row.outline, row.outline[:1])
        panels[-1].plot(closed.real, closed.imag, color=COLOURS[1], linewidth=1.3)
        _scale_bar(panels[0], row.image.shape[1], pixels_per_um)
        note = "" if len(row.outline) else " (no blob was found)"
        panels[2].set_xlabel(plain(row.name) + note, fontsize=9, color="0.3")
    for axes, title in zip(grid[0], _STAGES, strict=True):
        axes.set_title(title, fontsize=10)
    return figure


def gallery_figure(
    images: Sequence[np.ndarray], title: str, pixels_per_um: float | None
) -> PaperFigure:
    """Images in rows, tallest first, all at the one scale that the bar gives."""
    spaced = np.array([image.shape for image in images]) + _GAP_PX
    width = max(spaced[:, 1].max(), round((1.8 * spaced.prod(axis=1).sum()) ** 0.5))
    corners, left, top, bottom = {}, 0, 0, 0
    for number in np.argsort(-spaced[:, 0], kind="stable"):
        if left + spaced[number, 1] > width:
            left, top = 0, bottom
        corners[number] = (top, left)
        left, bottom = left + spaced[number, 1], max(bottom, top + spaced[number, 0])
    sheet = np.full((bottom, width), 255, np.uint8)
    for number, (top, left) in corners.items():
        image = images[number]
        sheet[top : top + image.shape[0], left : left + image.shape[1]] = image
    figure, axes = new_figure(height=0.7 + min(9, WIDTH_INCHES * bottom / width))
    axes.imshow(sheet, cmap="gray", vmin=0, vmax=255)
    axes.set(xticks=[], yticks=[], frame_on=False, autoscale_on=False, title=plain(title))
    _scale_bar(axes, width // 2, pixels_per_um)
    return figure


def _scale_bar(axes: Axes, width_px: int, pixels_per_um: float | None) -> None:
    """Draw a round length of up to 40% of the width, below the image so that it hides nothing."""
    longest = 0.4 * width_px / (pixels_per_um or 1)
    decade = 10.0 ** np.floor(np.log10(longest))
    length = max(step * decade for step in (1, 2, 5) if step * decade <= longest * 1.001)
    axes.annotate(
        f"{length:g} {'µm' if pixels_per_um else 'px'}",
        xy=(0, 0),
        xytext=(0, -9),
        xycoords="axes fraction",
        textcoords="offset points",
        va="top",
        fontsize=8,
    )
    below = axes.get_xaxis_transform() + ScaledTranslation(0, -0.07, axes.figure.dpi_scale_trans)
    ends = np.array([0, length * (pixels_per_um or 1)]) - 0.5
    axes.plot(ends, [0, 0], "k", lw=2.5, solid_capstyle="butt", transform=below, clip_on=False)
