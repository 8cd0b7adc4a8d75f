"""Marks drawn on small copies of photos."""

import cv2
import numpy as np

from imgphyto.records.reference import Flags, Floats, Rgb
from imgphyto.report.overlay import PALETTE

CLASS_COLOURS = [f"#{colour.tobytes().hex()}" for colour in PALETTE[1:8]]
_WHITE, _BLACK = (255, 255, 255), (0, 0, 0)


def mask_outlines(mask: np.ndarray, pixels: float) -> np.ndarray:
    """An RGBA picture of about so many `pixels`: each class's edge, and a faint tint inside."""
    factor = min(1, (pixels / mask.size) ** 0.5)
    size = [max(1, round(side * factor)) for side in mask.shape[::-1]]
    mask = cv2.resize(mask, size, interpolation=cv2.INTER_NEAREST_EXACT)
    is_edge = cv2.morphologyEx(mask, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)) > 0
    opacity = np.where(is_edge, np.uint8(255), np.uint8(40)) * (mask > 0)
    return np.dstack([PALETTE[mask], opacity])


def with_rings(picture: Rgb, centres: Floats, radii: Floats, used: Flags) -> Rgb:
    """Ring each patch of a reference, and cross out those that were not used."""
    picture = picture.copy()
    for colour, thickness in ((_BLACK, 3), (_WHITE, 1)):
        for (x, y), radius, is_used in zip(centres, radii, used, strict=True):
            centre, size = (round(x), round(y)), round(radius)
            cv2.circle(picture, centre, size, colour, thickness, cv2.LINE_AA)
            if not is_used:
                cross = cv2.MARKER_TILTED_CROSS
                cv2.drawMarker(picture, centre, colour, cross, 2 * size, thickness, cv2.LINE_AA)
    return picture
