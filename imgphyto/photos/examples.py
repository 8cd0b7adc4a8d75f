"""The colours and textures under a photo's labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from imgphyto.correct.standard import Standard
from imgphyto.features.cell_grid import CellGrid, values_at
from imgphyto.io.photo_files import Photo
from imgphyto.photos.correction import correct_photo
from imgphyto.photos.placement import marked_pixels, sampling_step
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.marks import Mark
from imgphyto.records.reference import Floats, Rgb
from imgphyto.segment.colour_prototypes import median_colours

# A click stands for the pixels around it, out to the reach of the 11 x 11 median. Itself is first.
_AROUND_A_POINT = np.roll(np.mgrid[-4:5:2, -4:5:2].reshape(2, -1).T, -12, axis=0)
_MOST_PER_MARK = 500
_SCENE_COLOURS, _SCENE_PLACES = 20_000, 200
# An area gives texture examples by its size, at this many for a whole photo.
_PLACES_A_PHOTO, _FEWEST_PER_AREA = 500, 4


@dataclass(frozen=True)
class Sample:
    """Median colours in random order, and the texture features at the first few of them."""

    colours: Rgb
    features: Floats


@dataclass(frozen=True)
class Examples:
    """One photo's samples: under each mark with its label, and across the whole `scene`."""

    fingerprint: str
    labels: list[str]
    marks: list[Sample]
    scene: Sample
    skipped: list[Skipped]


def labelled_pixels(shot: Shot, photo: Photo) -> tuple[list[tuple[str, np.ndarray]], list[Skipped]]:
    """Each mark's label and pixels, and a note of the marks that miss the photo."""
    placed = [(mark, marked_pixels(mark, photo)) for mark in shot.labels]
    outside = [mark for mark, pixels in placed if not len(pixels)]
    skipped = []
    if outside and _fit_if_not_turned(shot.labels, photo):
        raise InputError(
            f"{shot.name} has an EXIF rotation, and its labels fit only the photo as stored. "
            "Give x and y in the upright photo, as a photo viewer shows it."
        )
    if outside:
        x, y = outside[0].points[0]
        reason = (
            f"{shot.name} is {photo.size[0]} x {photo.size[1]} pixels, and {len(outside)} of its "
            f"labels lie outside it, such as {outside[0].label!r} at ({x:g}, {y:g})."
        )
        skipped.append(Skipped(shot.name, reason))
    return [(mark.label, pixels) for mark, pixels in placed if len(pixels)], skipped


def _fit_if_not_turned(marks: Sequence[Mark], photo: Photo) -> bool:
    """ImageJ ignores the rotation, and then even the marks within the frame are misplaced."""
    if photo.stored_size == photo.size or any(m.frame.size or m.frame.as_stored for m in marks):
        return False
    points = np.concatenate([mark.points for mark in marks])
    return bool(((points >= 0) & (points <= photo.stored_size)).all())


def collect_examples(shot: Shot, standard: Standard, grid: CellGrid | None) -> Examples:
    corrected = correct_photo(shot, standard)
    corrected.require_trust(shot.name)
    photo, zoom = corrected.photo, corrected.correction.zoom
    medians = cv2.resize(median_colours(corrected.pixels, zoom), photo.size)
    cells = grid.describe(corrected.pixels, zoom) if grid else np.empty((2, 2, 0), np.float32)

    def sample(pixels: np.ndarray, places: int) -> Sample:
        x, y = pixels.clip(0, np.array(photo.size) - 1).T
        features = values_at(cells, pixels[:places], photo.size)
        return Sample(medians[y, x], features.astype(np.float16))

    marked, skipped = labelled_pixels(shot, photo)
    marks = []
    for _, pixels in marked:
        if len(pixels) == 1:
            marks.append(sample(pixels + np.rint(_AROUND_A_POINT / zoom).astype(int), 1))
        else:
            share = len(pixels) * sampling_step(photo) ** 2 / np.prod(photo.size)
            places = max(round(share * _PLACES_A_PHOTO), _FEWEST_PER_AREA)
            marks.append(sample(at_most(pixels, _MOST_PER_MARK), places))
    anywhere = np.random.default_rng(0).integers(photo.size, size=(_SCENE_COLOURS, 2))
    labels = [label for label, _ in marked]
    return Examples(photo.fingerprint, labels, marks, sample(anywhere, _SCENE_PLACES), skipped)


def at_most(rows: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` of the rows, in a random order that is the same every time."""
    return rows[np.random.default_rng(0).choice(len(rows), min(count, len(rows)), replace=False)]
