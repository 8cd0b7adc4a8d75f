"""What a pretrained network sees in each cell of a grid laid over a photo."""

from itertools import pairwise, product

import cv2
import numpy as np

from imgphyto.features.backbone import Backbone
from imgphyto.features.surroundings import Grid
from imgphyto.records.reference import Rgb

# Attention costs the square of the area, so the network sees overlapping tiles. In tokens.
_TILE, _OVERLAP = 32, 2
_POOLING_SIGMA_CELLS = 1.6
_CONVOLUTION_TOKEN_PX = 16


def families(backbone: Backbone) -> list[str]:
    """The family of each feature that `embed_cells` gives."""
    depths = enumerate(backbone.widths, 1)
    own = [f"depth {depth}" for depth, width in depths for _ in range(width)]
    return own + [f"{name}, pooled" for name in own]


def token_px(backbone: Backbone) -> int:
    """A transformer gives one token for each patch of this side."""
    is_transformer = "hidden_size" in backbone.config
    return backbone.config["patch_size"] if is_transformer else _CONVOLUTION_TOKEN_PX


def embed_cells(backbone: Backbone, photo: Rgb, cells: tuple[int, int]) -> Grid:
    """Return (rows, columns, features). The photo's sides are multiples of `token_px`."""
    from scipy import ndimage

    grid = _resized(_tokens(backbone, photo), cells)
    pooled = ndimage.gaussian_filter(grid, _POOLING_SIGMA_CELLS, radius=4, axes=(0, 1))
    return np.dstack([grid, pooled])


def _tokens(backbone: Backbone, photo: Rgb) -> Grid:
    px = token_px(backbone)
    rows, columns = photo.shape[0] // px, photo.shape[1] // px
    grid = np.empty((rows, columns, sum(backbone.widths)), np.float32)
    for (top, bottom), (left, right) in product(_spans(rows), _spans(columns)):
        y, x = max(top - _OVERLAP, 0), max(left - _OVERLAP, 0)
        tile = photo[y * px : (bottom + _OVERLAP) * px, x * px : (right + _OVERLAP) * px]
        size = (tile.shape[1] // px, tile.shape[0] // px)
        cells = np.dstack([_resized(part[0], size) for part in backbone.feature_maps(tile[None])])
        grid[top:bottom, left:right] = cells[top - y : bottom - y, left - x : right - x]
    return grid


def _spans(tokens: int) -> list[tuple[int, int]]:
    return list(pairwise(np.linspace(0, tokens, -(-tokens // _TILE) + 1).astype(int)))


def _resized(grid: Grid, size: tuple[int, int]) -> Grid:
    if grid.shape[1::-1] == size:
        return grid
    method = cv2.INTER_AREA if grid.shape[1] > size[0] else cv2.INTER_LINEAR
    # OpenCV averages no more than four channels at a time.
    parts = np.split(grid, range(4, grid.shape[2], 4), axis=2)
    return np.dstack([cv2.resize(part, size, interpolation=method) for part in parts])
