"""Many small images on one page, within a budget of bytes."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from imgphyto.report.embedding import picture_uri
from imgphyto.report.page import Widget

# What a widget that shows tiles `needs`.
TILE_ASSETS = ("tiles.css", "tiles.js")
# As JPEG inside a page, these pixels take about 10 MB and 170 MB.
REPORT_PIXELS, REVIEW_PIXELS = 6e7, 1e9
_LONGEST_SIDE, _QUALITY = 720, 72


class Tile(NamedTuple):
    """`width` and `height` are the original's, which the scale bar needs."""

    id: str
    uri: str
    width: int
    height: int


def make_tile(id_: str, pixels: np.ndarray, most_pixels: float) -> Tile:
    """Shrink only an image that has more than its share of the page's pixels."""
    factor = min(1, (most_pixels / pixels.size) ** 0.5)
    side = min(_LONGEST_SIDE, max(1, round(factor * max(pixels.shape))))
    uri = picture_uri(pixels, longest_side=side, quality=_QUALITY)
    return Tile(id_, uri, pixels.shape[1], pixels.shape[0])


def confusion_widget(
    classes: list[str],
    counts: np.ndarray,
    tiles: Mapping[tuple[str, str], list],
    pixels_per_um: float | None = None,
) -> Widget:
    """A matrix whose cells open their `tiles`, which are listed by true and predicted class."""
    cells = [
        [row, column, int(counts[row, column]), tiles.get((classes[row], classes[column]), [])]
        for row, column in np.argwhere(counts).tolist()
    ]
    data = {"classes": classes, "cells": cells, "pixelsPerUm": pixels_per_um}
    return Widget("confusion", data, TILE_ASSETS)
