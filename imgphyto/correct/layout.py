"""Lay a reference's patches over the points where some of them were seen."""

import cv2
import numpy as np

from imgphyto.records.reference import Flags, Floats, Patches

_POINTS_FOR_PERSPECTIVE = 8


def as_complex(points: Floats) -> np.ndarray:
    """Points as x + iy, so that turning and scaling them is one multiplication."""
    return points[..., 0] + 1j * points[..., 1]


def as_points(numbers: np.ndarray) -> Floats:
    return np.stack([numbers.real, numbers.imag], axis=-1)


def turn_and_shift(layout: Patches, turn: complex, shift: complex) -> Patches:
    centres, axes = as_complex(layout.centres) * turn + shift, as_complex(layout.axes) * turn
    return Patches(as_points(centres), as_points(axes), layout.is_round)


def fit_layout(layout: Patches, seen: Flags, points: Floats) -> Patches:
    """Place `layout` so that its `seen` patches, two or more, lie on `points`.

    Patches in a row are only turned, zoomed and shifted. A grid also shows its tilt.
    """
    source = layout.centres[seen]
    along, across = np.linalg.svd(source - source.mean(axis=0), compute_uv=False)
    if across < 0.2 * along:
        # From four patches on, a square term lets the far end of the row look smaller.
        position = as_complex(layout.centres - source.mean(axis=0))
        curve = np.polyfit(position[seen], as_complex(points), 2 if len(source) >= 4 else 1)
        axes = as_complex(layout.axes) * np.polyval(np.polyder(curve), position)[:, None]
        return Patches(as_points(np.polyval(curve, position)), as_points(axes), layout.is_round)
    matrix = None
    if len(source) >= _POINTS_FOR_PERSPECTIVE:
        matrix, _ = cv2.findHomography(source, points)
    if matrix is None:
        affine = np.linalg.lstsq(np.column_stack([source, np.ones(len(source))]), points)[0]
        matrix = np.vstack([affine.T, [0, 0, 1]])
    centres = cv2.perspectiveTransform(layout.centres[:, None], matrix)
    ends = cv2.perspectiveTransform(layout.centres[:, None] + layout.axes, matrix)
    return Patches(centres[:, 0], ends - centres, layout.is_round)


def px_per_unit(layout: Patches, placed: Patches) -> float:
    return float(np.mean(placed.sizes / layout.sizes))


def covered_by(patches: Patches, shape: tuple[int, ...]) -> np.ndarray:
    """A mask of the patches with a margin and, if they sit close together, the card between."""
    outlines = np.rint(patches.outlines(1.25)).astype(np.int32)
    card = cv2.convexHull(outlines.reshape(-1, 2))
    is_one_card = np.sum(patches.sizes**2) > 0.15 * cv2.contourArea(card)
    mask = np.zeros(shape[:2], np.uint8)
    for polygon in [card] if is_one_card else outlines:
        cv2.fillConvexPoly(mask, polygon, 1)
    return mask.view(bool)
