"""Places in a photo that could be a patch: compact regions of one even colour."""

import math

import cv2
import numpy as np

from imgphyto.correct.layout import as_complex
from imgphyto.correct.patch_colours import read_patches
from imgphyto.records.reference import Floats, Patches, Rgb

SEARCH_SIDE = 800
# Steps in colour that count as an edge, from a bold print down to dark patches on a dark card.
_EDGE_STEPS = (40, 22, 12, 6)
_EDGE_HALF_WIDTH = 2.0
_MIN_AREA = 9
_MIN_FILL = 0.86
_MAX_CANDIDATES = 600

# A centre, two half axes, and whether it is round. A photo has a thousand, so no small arrays.
_Shape = tuple[list[float], list[list[float]], bool]


def find_candidates(photo: Rgb, *, circles: bool) -> tuple[Patches, Floats]:
    """Return the candidates in a photo of about `SEARCH_SIDE` pixels, and their colours.

    With `circles`, a Hough transform adds those whose outline glare has broken.
    """
    smooth = cv2.GaussianBlur(photo, (3, 3), 0)
    shapes = _flat_regions(smooth) + (_hough_circles(smooth) if circles else [])
    found = Patches(
        np.array([shape[0] for shape in shapes]).reshape(-1, 2),
        np.array([shape[1] for shape in shapes]).reshape(-1, 2, 2),
        np.array([shape[2] for shape in shapes], bool),
    )
    colours, even = read_patches(smooth, found)
    keep = np.flatnonzero(even)
    keep = np.sort(keep[np.argsort(-found.sizes[keep], kind="stable")[:_MAX_CANDIDATES]])
    keep = keep[~_repeats(_take(found, keep))]
    return _take(found, keep), colours[keep]


def _flat_regions(photo: Rgb) -> list[_Shape]:
    square = np.ones((3, 3), np.uint8)
    red, green, blue = cv2.split(cv2.morphologyEx(photo, cv2.MORPH_GRADIENT, square))
    steps = cv2.max(cv2.max(red, green), blue)
    shapes = []
    for limit in _EDGE_STEPS:
        flat = cv2.morphologyEx((steps < limit).view(np.uint8), cv2.MORPH_OPEN, square)
        contours, family = cv2.findContours(flat, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
        for index, contour in enumerate(contours):
            is_hole = family[0, index, 3] >= 0
            if not is_hole and _MIN_AREA <= cv2.contourArea(contour) < steps.size / 3:
                shapes.append(_compact_shape(contour))
    return [shape for shape in shapes if shape]


def _compact_shape(contour: np.ndarray) -> _Shape | None:
    moments = cv2.moments(contour)
    area = moments["m00"]
    ellipse_area = 4 * np.pi * np.sqrt(moments["mu20"] * moments["mu02"] - moments["mu11"] ** 2)
    if area**2 < _MIN_FILL * ellipse_area:
        return None
    _, sides, degrees = cv2.minAreaRect(contour)
    # An ellipse fills 79% of its box.
    is_round = area < 0.85 * sides[0] * sides[1]
    shrink = math.sqrt(area / (sides[0] * sides[1] * (np.pi / 4 if is_round else 1)))
    along, across = (side / 2 * shrink + _EDGE_HALF_WIDTH for side in sides)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    axes = [[along * cos, along * sin], [-across * sin, across * cos]]
    return [moments["m10"] / area, moments["m01"] / area], axes, is_round


def _hough_circles(photo: Rgb) -> list[_Shape]:
    """Circles in the colourfulness, where a patch stands out from a white, grey or black plate."""
    red, green, blue = cv2.split(photo)
    chroma = cv2.max(cv2.max(red, green), blue) - cv2.min(cv2.min(red, green), blue)
    circles = cv2.HoughCircles(
        chroma, cv2.HOUGH_GRADIENT_ALT, 1.5, 8, param1=300, param2=0.75, minRadius=5, maxRadius=80
    )
    if circles is None:
        return []
    return [([x, y], [[r, 0], [0, r]], True) for x, y, r in circles.reshape(-1, 3).tolist()]


def _repeats(found: Patches) -> np.ndarray:
    """Mark candidates that an earlier one, found at a bolder edge, already describes."""
    sizes, centres = found.sizes, as_complex(found.centres)
    later, earlier = np.nonzero(np.abs(centres[:, None] - centres) < 0.25 * sizes)
    same = (earlier < later) & (np.abs(np.log(sizes[later] / sizes[earlier])) < 0.3)
    return np.isin(np.arange(len(found)), later[same])


def _take(found: Patches, which: np.ndarray) -> Patches:
    return Patches(found.centres[which], found.axes[which], found.is_round[which])
