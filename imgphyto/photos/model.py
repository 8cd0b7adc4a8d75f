"""A trained photo model, and its file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from imgphyto.correct.layout import covered_by
from imgphyto.correct.standard import Standard
from imgphyto.features.backbone import Backbone, require_extra
from imgphyto.features.cell_grid import CellGrid
from imgphyto.io.model_store import check_whole, load_model, model_hash, save_model
from imgphyto.learn.projection import Projection
from imgphyto.photos.classes import ClassScheme
from imgphyto.photos.correction import Corrected
from imgphyto.records.errors import Skipped
from imgphyto.records.reference import Flags, Patches, Reference
from imgphyto.report.results import Summarised
from imgphyto.segment.class_scores import ClassScores
from imgphyto.segment.colour_and_texture import TextureSegmenter
from imgphyto.segment.colour_prototypes import PrototypeSegmenter

KIND = "photos"
_PARTS = (Standard, Reference, Patches, ClassScheme, Skipped, PrototypeSegmenter)
_TEXTURE_PARTS = (TextureSegmenter, CellGrid, Backbone, ClassScores, Projection)


class Segmentation(NamedTuple):
    """Full-size images. `reference` is true where the reference lies.

    The `mask` is 0 for the background, then the model's classes in order. `confidence` is the
    chance that a pixel's class is right, from 0 to 255. The paper's recipe has none.
    """

    mask: np.ndarray
    confidence: np.ndarray | None
    reference: Flags


@dataclass(frozen=True)
class PhotoModel(Summarised):
    """`trained_on` has a fingerprint of each labelled photo; `skipped` what training left out.

    The `grid` describes texture for the segmenter. The paper's recipe has none.
    """

    TITLE = "Photo model"

    standard: Standard
    scheme: ClassScheme
    grid: CellGrid | None
    segmenter: PrototypeSegmenter | TextureSegmenter
    trained_on: list[str]
    settings: dict[str, Any]
    skipped: list[Skipped]

    @classmethod
    def load(cls, source: "str | Path | PhotoModel") -> "PhotoModel":
        if isinstance(source, PhotoModel):
            return source
        model = load_model(source, kind=KIND, types=(cls, *_PARTS, *_TEXTURE_PARTS))
        check_whole(model, cls, source, "photo model")
        if model.standard.recipe == "deep":
            require_extra()
        return model

    def save(self, path: str | Path) -> None:
        save_model(path, self, kind=KIND)

    @property
    def classes(self) -> list[str]:
        return self.scheme.classes

    @property
    def hash(self) -> str:
        return model_hash((self.standard, self.scheme, self.grid, self.segmenter))

    def mask(self, photo: Corrected) -> Segmentation:
        """Classify each pixel. The reference is never a specimen."""
        pixels, zoom = photo.pixels, photo.correction.zoom
        if isinstance(self.segmenter, PrototypeSegmenter):
            mask, confidence = self.segmenter.segment(pixels, zoom), None
        else:
            assert self.grid is not None
            features = self.grid.describe(pixels, zoom)
            mask, confidence = self.segmenter.segment(pixels, zoom, features)
        if photo.light.sighting is None:
            return Segmentation(mask, confidence, np.zeros(mask.shape, bool))
        reference = covered_by(photo.light.sighting.patches, mask.shape)
        mask[reference] = 0
        if confidence is not None:
            confidence[reference] = 255
        return Segmentation(mask, confidence, reference)

    def overview(self) -> list:
        from imgphyto.photos.pages.summaries import model_overview

        return model_overview(self)

    def __repr__(self) -> str:
        return f"<PhotoModel: recipe {self.standard.recipe}, classes {', '.join(self.classes)}>"
