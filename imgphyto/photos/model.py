"""A trained photo model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from imgphyto.correct.layout import covered_by
from imgphyto.correct.standard import Standard
from imgphyto.io.model_store import load_model, model_hash, save_model
from imgphyto.photos.classes import ClassScheme
from imgphyto.photos.correction import Corrected
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.reference import Patches, Reference, Rgb
from imgphyto.segment.colour_prototypes import PrototypeSegmenter


class Segmenter(Protocol):
    def segment(self, photo: Rgb, zoom: float) -> np.ndarray:
        """Each pixel's class as uint8: 0 for the background, then the model's classes in order."""


@dataclass(frozen=True)
class PhotoModel:
    """`trained_on` has a fingerprint of each labelled photo; `skipped` what training left out."""

    standard: Standard
    scheme: ClassScheme
    segmenter: Segmenter
    trained_on: list[str]
    settings: dict[str, Any]
    skipped: list[Skipped]

    @classmethod
    def load(cls, source: "str | Path | PhotoModel") -> "PhotoModel":
        if isinstance(source, PhotoModel):
            return source
        parts = (cls, Standard, Reference, Patches, ClassScheme, PrototypeSegmenter, Skipped)
        model = load_model(source, kind="photos", types=parts)
        if not isinstance(model, cls) or vars(model).keys() != cls.__dataclass_fields__.keys():
            raise InputError(f"{source} is damaged: it holds no whole photo model.")
        return model

    def save(self, path: str | Path) -> None:
        save_model(path, self, kind="photos")

    @property
    def classes(self) -> list[str]:
        return self.scheme.classes

    @property
    def hash(self) -> str:
        return model_hash((self.standard, self.scheme, self.segmenter))

    def mask(self, photo: Corrected) -> tuple[np.ndarray, int]:
        """Each pixel's class, and how many pixels the reference takes. It is never a specimen."""
        mask = self.segmenter.segment(photo.pixels, photo.correction.zoom)
        if photo.light.sighting is None:
            return mask, 0
        reference = covered_by(photo.light.sighting.patches, mask.shape)
        mask[reference] = 0
        return mask, int(np.count_nonzero(reference))

    def __repr__(self) -> str:
        return f"<PhotoModel: recipe {self.standard.recipe}, classes {', '.join(self.classes)}>"
