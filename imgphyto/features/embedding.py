"""What a pretrained network sees in an organism, pooled over flips, turns and framings."""

import cmath
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.features.backbone import Backbone
from imgphyto.features.structure import darkness_and_noise

Views = list[NDArray[np.uint8]]

_LARGE_PX, _SMALL_PX = 128, 96
# Below white, so that the bright halo of a transparent cell survives.
_BACKGROUND = 204
_MOST_STRETCH = 2
# Specks of dirt hold less than this share of the outline, and do not widen the close-up.
_STRAY_SHARE = 0.002
_IMAGES_AT_ONCE = 8
# Which textures occur together is read from some channels of the second depth.
_PAIRED_DEPTH, _PAIRED_CHANNELS, _RIDGE = 1, 64, 1e-3


def names(backbone: Backbone) -> list[str]:
    return mean_names(backbone) + covariance_names(backbone)


def mean_names(backbone: Backbone) -> list[str]:
    return [
        f"embedding_{depth}_{channel}"
        for depth, width in enumerate(backbone.widths, 1)
        for channel in range(width)
    ]


def covariance_names(backbone: Backbone) -> list[str]:
    channels = range(min(backbone.widths[_PAIRED_DEPTH], _PAIRED_CHANNELS))
    return [f"embedding_{row}_by_{column}" for row in channels for column in range(row + 1)]


def views(image: NDArray[np.uint8]) -> Views:
    """Return stacks of the whole image at two sizes, and of a close-up along its major axis.

    The first two hold the eight flips and quarter turns between them.
    """
    darkness, noise = darkness_and_noise(image)
    height, width = darkness.shape
    middle, side = complex(width - 1, height - 1) / 2, max(image.shape)
    large, small = (_cut(darkness, middle, 1, side, side, px) for px in (_LARGE_PX, _SMALL_PX))
    close = _cut(darkness, *_tight_frame(darkness, noise), _SMALL_PX)
    return [
        np.array([np.rot90(large.T, turns) for turns in range(4)]),
        np.array([np.rot90(small, turns) for turns in range(4)]),
        np.array([close, close[::-1], close[:, ::-1], close[::-1, ::-1]]),
    ]


def embed(backbone: Backbone, images: list[Views]) -> NDArray[np.float16]:
    """Return each image's channel means at every depth, then the factor of a covariance."""
    starts = range(0, len(images), _IMAGES_AT_ONCE)
    rows = [_embed_batch(backbone, images[start : start + _IMAGES_AT_ONCE]) for start in starts]
    return np.concatenate(rows).astype(np.float16)


def _embed_batch(backbone: Backbone, images: list[Views]) -> NDArray[np.floating]:
    means, paired = [], []
    for stacks in zip(*images, strict=True):
        maps = backbone.feature_maps(np.concatenate(stacks))
        # The places of all of an image's views, in one list.
        places = [part.reshape(len(images), -1, part.shape[-1]) for part in maps]
        means.append(np.hstack([part.mean(1) for part in places]))
        paired.append(places[_PAIRED_DEPTH][..., :_PAIRED_CHANNELS])
    responses = np.concatenate(paired, axis=1)
    terms = np.copysign(np.sqrt(np.abs(responses)), responses)
    terms -= terms.mean(1, keepdims=True)
    channels = terms.shape[2]
    factors = np.linalg.cholesky(terms.mT @ terms / terms.shape[1] + _RIDGE * np.eye(channels))
    return np.hstack([np.mean(means, axis=0), factors[:, *np.tril_indices(channels)]])


def _tight_frame(
    darkness: NDArray[np.float32], noise: float
) -> tuple[complex, complex, float, float]:
    """Return the centre, direction, length and width of a box around all that is not background."""
    contrast = np.abs(cv2.GaussianBlur(darkness, (0, 0), 0.7)) - (2 * noise + 0.02)
    if contrast.max() <= 0:
        contrast = np.ones_like(contrast)
    ys, xs = np.nonzero(contrast > 0)
    weights, points = np.sqrt(contrast[ys, xs], dtype=float), xs + 1j * ys
    centre = np.average(points, weights=weights)
    axis = cmath.exp(0.5j * cmath.phase(np.sum(weights * (points - centre) ** 2)))
    along, ends = (points - centre) / axis, [_STRAY_SHARE, 1 - _STRAY_SHARE]
    (left, right), (top, bottom) = (
        np.quantile(part, ends, weights=weights, method="inverted_cdf")
        for part in (along.real, along.imag)
    )
    length, width = 1.05 * (right - left + 4), 1.05 * (bottom - top + 4)
    centre += axis * complex(left + right, top + bottom) / 2
    return centre, axis, max(length, width / _MOST_STRETCH), max(width, length / _MOST_STRETCH)


def _cut(
    darkness: NDArray[np.float32],
    centre: complex,
    axis: complex,
    length: float,
    width: float,
    side_px: int,
) -> NDArray[np.uint8]:
    """Draw a box of the image as a square, on a standard background."""
    # Drawn large and then averaged, so that thin spines do not fall between the samples.
    drawn = side_px * min(max(math.ceil(max(length, width) / side_px - 0.2), 1), 8)
    across, down = axis * length / drawn, 1j * axis * width / drawn
    corner = centre - (across + down) * (drawn - 1) / 2
    steps = np.array([across, down, corner])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    box = cv2.warpAffine(darkness, np.array([steps.real, steps.imag]), (drawn, drawn), flags=flags)
    square = cv2.resize(box, (side_px, side_px), interpolation=cv2.INTER_AREA)
    return np.clip(np.rint(_BACKGROUND * (1 - square)), 0, 255).astype(np.uint8)
