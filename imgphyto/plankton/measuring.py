"""Measuring a piece of a batch: the work that a worker does."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.features import embedding, structure
from imgphyto.features.backbone import Backbone
from imgphyto.plankton.catalogue import FEATURE_NAMES, measure
from imgphyto.plankton.particle import find_particle
from imgphyto.plankton.sources import Images, Picture
from imgphyto.records.errors import Skipped


@dataclass(frozen=True)
class Measured:
    ids: list[str]
    samples: list[str]
    names: list[str]
    values: NDArray[np.float64]
    skipped: list[Skipped]

    def columns(self, names: list[str]) -> NDArray[np.float64]:
        if names == self.names:
            return self.values
        place = {name: column for column, name in enumerate(self.names)}
        return self.values[:, [place[name] for name in names]]


@dataclass(frozen=True)
class Measurer:
    """Measures the catalogue's features and, if asked, local structure and an embedding."""

    with_structure: bool = False
    backbone: Backbone | None = None

    @property
    def names(self) -> list[str]:
        embedded = embedding.names(self.backbone) if self.backbone else []
        return FEATURE_NAMES + structure.NAMES * self.with_structure + embedded

    def __call__(self, images: Images | Skipped) -> Measured:
        ids, samples, rows, views, skipped = [], [], [], [], []
        for picture in [images] if isinstance(images, Skipped) else images.pictures():
            if isinstance(picture, Skipped):
                skipped.append(picture)
                continue
            try:
                row = self._measure(picture)
                if self.backbone:
                    views.append(embedding.views(picture.pixels))
            except (ArithmeticError, MemoryError, ValueError, cv2.error) as error:
                skipped.append(Skipped(picture.id, f"{picture.id} cannot be measured: {error!r}."))
                continue
            rows.append(row)
            ids.append(picture.id)
            samples.append(picture.sample)
        if self.backbone and views:
            rows = list(np.hstack([rows, embedding.embed(self.backbone, views)]))
        names = self.names
        return Measured(ids, samples, names, np.reshape(rows, (len(rows), len(names))), skipped)

    def _measure(self, picture: Picture) -> NDArray[np.float64]:
        row = measure(find_particle(picture.pixels, picture.gap))
        return np.append(row, structure.structure(picture.pixels)) if self.with_structure else row
