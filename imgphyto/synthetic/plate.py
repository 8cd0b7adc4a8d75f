"""The six-circle plate of Osterloff et al. (2016), drawn into any photo."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from imgphyto.records.reference import Floats, Rgb

# Blue, red, magenta, green, cyan and yellow: the paper's figures 2 and 5, and a good print.
DESIGNED = ((0, 0, 255), (255, 0, 0), (255, 0, 255), (0, 255, 0), (0, 255, 255), (255, 255, 0))
UNDER_WATER = (
    (69, 88, 154), (183, 67, 80), (173, 101, 147), (146, 173, 106), (147, 179, 200), (181, 185, 100)
)  # fmt: skip
PRINTED = (
    (45, 60, 170), (195, 50, 50), (190, 60, 160), (70, 165, 75), (65, 175, 200), (205, 195, 60)
)  # fmt: skip

_PITCH = 96


def draw_plate(
    photo: Rgb,
    centre: tuple[float, float],
    spacing: float,
    *,
    turn_deg: float = 0,
    tilt_deg: tuple[float, float] = (0, 0),
    colours: ArrayLike = PRINTED,
    diameter: float = 0.75,
    card: int = 215,
    glare: Sequence[tuple[int, float]] = (),
) -> Floats:
    """Draw the plate in place, and return its circles' centres.

    `spacing` is in pixels. `tilt_deg` leans it along and across its length. `glare` lists circles,
    each with the radius of its white spot; that and `diameter` are fractions of the spacing.
    """
    y, x = np.mgrid[: int(1.3 * _PITCH), : int(6.3 * _PITCH)].astype(np.float32)
    centres = _PITCH * np.column_stack([np.arange(6) + 0.65, np.full(6, 0.65)])
    plate = np.full((*x.shape, 4), (card, card, card, 255), np.float32)
    for (cx, cy), colour in zip(centres, np.asarray(colours), strict=True):
        plate[np.hypot(x - cx, y - cy) < diameter * _PITCH / 2, :3] = colour
    for circle, radius in glare:
        cx, cy = centres[circle] + 0.1 * _PITCH
        shine = np.exp(-((np.hypot(x - cx, y - cy) / (radius * _PITCH)) ** 4))
        plate += (255 - plate) * shine[..., None]

    along, across = np.radians(tilt_deg)
    cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
    to_middle = np.array([[1, 0, -centres[:, 0].mean()], [0, 1, -centres[0, 1]], [0, 0, 1]])
    depth = np.sin([along, across]) / (20 * _PITCH)
    lean = np.array([[np.cos(along), 0, 0], [0, np.cos(across), 0], [*depth, 1]])
    cos, sin = cos * spacing / _PITCH, sin * spacing / _PITCH
    matrix = np.array([[cos, -sin, centre[0]], [sin, cos, centre[1]], [0, 0, 1]]) @ lean @ to_middle

    plate = cv2.GaussianBlur(plate, (0, 0), 0.4 * _PITCH / spacing)
    warped = cv2.warpPerspective(np.rint(plate).astype(np.uint8), matrix, photo.shape[1::-1])
    touched = warped[..., 3] > 0
    drawn = warped[touched]
    photo[touched] = (photo[touched] * (1 - drawn[:, 3:] / 255) + drawn[:, :3]).clip(0, 255)
    return cv2.perspectiveTransform(centres[:, None], matrix)[:, 0]
