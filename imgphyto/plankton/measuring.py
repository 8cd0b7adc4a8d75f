"""Measuring a piece of a batch: the work that a worker does."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.plankton.catalogue import FEATURE_NAMES, measure
from imgphyto.plankton.particle import find_particle
from imgphyto.plankton.sources import Images
from imgphyto.records.errors import Skipped


@dataclass(frozen=True)
class Measured:
    ids: list[str]
    samples: list[str]
    names: list[str]
    values: NDArray[np.float64]
    skipped: list[Skipped]

    def columns(self, names: list[str]) -> NDArray[np.float64]:
        place = {name: column for column, name in enumerate(self.names)}
        return self.values[:, [place[name] for name in names]]


def measure_piece(images: Images | Skipped) -> Measured:
    ids, samples, rows, skipped = [], [], [], []
    for picture in [images] if isinstance(images, Skipped) else images.pictures():
        if isinstance(picture, Skipped):
            skipped.append(picture)
            continue
        try:
            rows.append(measure(find_particle(picture.pixels, picture.gap)))
        except (ArithmeticError, MemoryError, ValueError, cv2.error) as error:
            skipped.append(Skipped(picture.id, f"{picture.id} could not be measured: {error!r}."))
            continue
        ids.append(picture.id)
        samples.append(picture.sample)
    values = np.array(rows).reshape(len(rows), len(FEATURE_NAMES))
    return Measured(ids, samples, FEATURE_NAMES, values, skipped)
