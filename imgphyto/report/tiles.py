"""Many small images on one page, within a budget of bytes."""

from typing import NamedTuple

import numpy as np

from imgphyto.report.embedding import picture_uri

# What a widget that shows tiles `needs`.
TILE_ASSETS = ("tiles.css", "tiles.js")
# As JPEG inside a page, these pixels take at most about 12 MB and 200 MB.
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
