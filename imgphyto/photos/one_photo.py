"""Measure one photo. The result depends on that photo and the model, and on nothing else."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.io.masks import write_mask
from imgphyto.io.photo_files import write_picture
from imgphyto.photos.correction import correct_photo, patch_rows
from imgphyto.photos.model import PhotoModel
from imgphyto.photos.run_folder import RunFolder
from imgphyto.photos.shots import Shot
from imgphyto.report.overlay import PALETTE, draw_overlay
from imgphyto.segment.specimens import measure_specimens


@dataclass(frozen=True)
class PhotoMeasures:
    """`field_px` counts the pixels that the reference leaves free."""

    name: str
    taken: str | None
    field_px: float
    corrected: bool
    zoom: float
    fit: float
    flags: list[str]
    specimens: pd.DataFrame
    patches: list[dict[str, Any]]


def measure_photo(shot: Shot, model: PhotoModel, folder: RunFolder | None = None) -> PhotoMeasures:
    """Correct, segment and measure. With a `folder`, also write the pictures."""
    corrected = correct_photo(shot, model.standard)
    correction, sighting = corrected.correction, corrected.light.sighting
    mask, confidence, reference = model.mask(corrected)
    specimens = measure_specimens(mask, corrected.photo.stored, corrected.pixels, reference)
    if folder is not None:
        write_mask(mask, folder.picture("masks", shot.name, ".png"), PALETTE)
        overlay = draw_overlay(
            corrected.pixels, mask, sighting.patches if sighting else None, correction.used
        )
        write_picture(overlay, folder.picture("overlays", shot.name, ".jpg"))
        if confidence is not None:
            write_picture(confidence, folder.picture("confidence", shot.name, ".jpg"))
    return PhotoMeasures(
        shot.name,
        corrected.photo.taken,
        mask.size - int(np.count_nonzero(reference)),
        correction.trusted,
        correction.known_zoom,
        correction.fit,
        correction.flags + ([] if len(specimens) else ["nothing_found"]),
        specimens,
        patch_rows(shot.name, corrected, model.standard.reference),
    )
