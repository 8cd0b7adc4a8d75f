"""A synthetic weekly series of two red algae beside the six-circle plate, with known answers."""

import colorsys
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from imgphyto.records.reference import Floats, Rgb
from imgphyto.synthetic.plate import draw_plate

SPACING_MM = 14.0

_FIELD_MM = 160
_TRAY = (188, 186, 178)
# Name, treatment, centre in mm, then the first and the last area in mm2 and hue in degrees.
_ALGAE = (
    ("A", "control", (-34, 17), (800, 1600), (350, 350)),
    ("B", "sediment", (36, 18), (1400, 1000), (352, 374)),
)
_SATURATION, _VALUE = 0.55, 0.6
_LOBES = 0.12


@dataclass(frozen=True)
class Week:
    """`truth` has a row for each alga, left to right; `labels` are points on them and the tray."""

    name: str
    photo: Rgb
    truth: pd.DataFrame
    labels: pd.DataFrame


def algae_series(weeks: int = 7, *, width: int = 1200, seed: int = 0) -> Iterator[Week]:
    """One alga doubles in size and keeps its hue. The other shrinks, and its hue crosses 0.

    Zoom, the plate's place, shading, exposure, colour cast and gamma change from week to week.
    Each change has its opposite in another week, so the series' median light is the true one.
    """
    random = np.random.default_rng(seed)
    changes = random.uniform(-1, 1, (weeks // 2, 10))
    changes = random.permutation(np.vstack([changes, np.zeros((weeks % 2, 10)), -changes]))
    for week, change in enumerate(changes):
        date = pd.Timestamp("2024-03-04") + pd.Timedelta(weeks=week)
        name = f"week{week}.jpg"
        px_per_mm = width / _FIELD_MM * (1 + 0.15 * change[0])
        middle = np.array([width / 2, width * 3 / 8])
        photo = np.full((width * 3 // 4, width, 3), _TRAY, np.uint8)
        draw_plate(
            photo,
            tuple(middle + px_per_mm * (np.array([0, -32]) + random.uniform(-3, 3, 2))),
            SPACING_MM * px_per_mm,
            turn_deg=random.uniform(-8, 8) + 180 * random.integers(2),
        )
        truth, labels = [], []
        for subject, treatment, centre_mm, areas, hues in _ALGAE:
            area, hue = (np.linspace(*ends, weeks)[week] for ends in (areas, hues))
            centre = middle + px_per_mm * np.array(centre_mm)
            _draw_alga(photo, centre, area * px_per_mm**2, hue, random)
            truth.append((name, date, subject, treatment, area, hue % 360))
            offsets = px_per_mm * np.array([(0, 0), (-7, 4), (6, 6), (2, -8)])
            labels += [(name, "algae", *point) for point in np.rint(centre + offsets)]
        tray = middle + px_per_mm * np.array([(0, 0), (0, 40), (-60, -20), (60, -20)])
        labels += [(name, "background", *point) for point in np.rint(tray)]
        yield Week(
            name,
            _photograph(photo, change[1:], random),
            pd.DataFrame(
                truth, columns=["photo", "date", "subject", "treatment", "area_mm2", "hue_deg"]
            ),
            pd.DataFrame(labels, columns=["photo", "label", "x", "y"]),
        )


def _draw_alga(
    photo: Rgb, centre: Floats, area_px: float, hue: float, random: np.random.Generator
) -> None:
    """A five-lobed crust, mottled in brightness alone."""
    radius = np.sqrt(area_px / (np.pi * (1 + _LOBES**2 / 2)))
    reach = radius * (1 + _LOBES) + 1
    (left, top), (right, bottom) = (centre - reach).astype(int), (centre + reach).astype(int)
    y, x = np.ogrid[top - centre[1] : bottom - centre[1], left - centre[0] : right - centre[0]]
    inside = np.hypot(x, y) < radius * (
        1 + _LOBES * np.sin(5 * np.arctan2(y, x) + random.uniform(0, 7))
    )
    mottle = cv2.resize(random.uniform(0.85, 1.15, (14, 14)), inside.shape[::-1])
    colour = 255 * np.array(colorsys.hsv_to_rgb(hue % 360 / 360, _SATURATION, _VALUE))
    window = photo[top : top + inside.shape[0], left : left + inside.shape[1]]
    window[inside] = np.rint(mottle[inside][:, None] * colour)


def _photograph(scene: Rgb, change: Floats, random: np.random.Generator) -> Rgb:
    height, width = scene.shape[:2]
    y, x = np.ogrid[-1 : 1 : height * 1j, -1 : 1 : width * 1j]
    shade = 1 + 0.1 * change[0] * x + 0.06 * change[1] * y - 0.05 * (x**2 + y**2 - 2 / 3)
    light = (1 + 0.12 * change[2]) * (1 + 0.08 * change[3:6])
    levels = np.arange(256)[:, None] / 255
    curves = (255 * light * levels ** (1 + 0.1 * change[6:9])).astype(np.float32)
    photo = cv2.LUT(cv2.GaussianBlur(scene, (0, 0), width / 1500), curves[None])
    photo *= shade.astype(np.float32)[..., None]
    photo += random.integers(-3, 4, photo.shape, np.int8)
    return np.rint(photo).clip(0, 255).astype(np.uint8)
