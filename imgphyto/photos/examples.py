"""Labelled colours from photos, and the segmenter that they teach."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from imgphyto.batch.runner import one_thread
from imgphyto.correct.illumination import looks_like
from imgphyto.correct.standard import Standard
from imgphyto.io.photo_files import Photo
from imgphyto.photos.classes import ClassScheme
from imgphyto.photos.correction import correct_photo
from imgphyto.photos.placement import marked_pixels
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import Skipped
from imgphyto.records.reference import Floats, Rgb
from imgphyto.segment.colour_prototypes import PrototypeSegmenter, median_colours

# A click stands for the pixels around it, out to the reach of the 11 x 11 median.
_AROUND_A_POINT = np.mgrid[-4:5:2, -4:5:2].reshape(2, -1).T
_MOST_PER_MARK = 500
_SCENE_PER_PHOTO = 20_000
_MOST_VECTORS = 200_000


@dataclass(frozen=True)
class Examples:
    """One photo's median colours: under each mark with its label, and across the whole `scene`."""

    fingerprint: str
    labels: list[str]
    colours: list[Rgb]
    scene: Rgb
    skipped: list[Skipped]


def labelled_pixels(shot: Shot, photo: Photo) -> tuple[list[tuple[str, np.ndarray]], list[Skipped]]:
    """Each mark's label and pixels, and a note of the marks that miss the photo."""
    placed = [(mark, marked_pixels(mark, photo)) for mark in shot.labels]
    outside = [mark for mark, pixels in placed if not len(pixels)]
    skipped = []
    if outside:
        x, y = outside[0].points[0]
        reason = (
            f"{shot.name} is {photo.size[0]} x {photo.size[1]} pixels, and {len(outside)} of its "
            f"labels lie outside it, such as {outside[0].label!r} at ({x:g}, {y:g})."
        )
        skipped.append(Skipped(shot.name, reason))
    return [(mark.label, pixels) for mark, pixels in placed if len(pixels)], skipped


def collect_examples(shot: Shot, standard: Standard) -> Examples:
    corrected = correct_photo(shot, standard)
    corrected.require_trust(shot.name)
    photo, zoom = corrected.photo, corrected.correction.zoom
    medians = cv2.resize(median_colours(corrected.pixels, zoom), photo.size)
    marked, skipped = labelled_pixels(shot, photo)
    colours = []
    for _, pixels in marked:
        if len(pixels) == 1:
            pixels = pixels + np.rint(_AROUND_A_POINT / zoom).astype(int)
        x, y = _at_most(pixels, _MOST_PER_MARK).clip(0, np.array(photo.size) - 1).T
        colours.append(medians[y, x])
    scene = _at_most(medians.reshape(-1, 3), _SCENE_PER_PHOTO)
    return Examples(photo.fingerprint, [label for label, _ in marked], colours, scene, skipped)


def fit_segmenter(
    photos: Sequence[Examples], scheme: ClassScheme, standard: Standard, seed: int
) -> PrototypeSegmenter:
    # Importing scikit-learn takes a second, which measuring should not pay.
    from imgphyto.segment.prototype_classes import fit_fast, fit_paper

    marks = [
        (code, colours)
        for photo in photos
        for label, colours in zip(photo.labels, photo.colours, strict=True)
        if (code := scheme.code(label)) is not None
    ]
    classes = np.concatenate([np.full(len(colours), code) for code, colours in marks])
    colours = np.concatenate([colours for _, colours in marks]).astype(float)
    scene = _at_most(np.concatenate([photo.scene for photo in photos]), _MOST_VECTORS).astype(float)
    with one_thread():
        if standard.recipe == "paper":
            return fit_paper(colours, classes, scene, seed)
        plain = _plain_background(scene, colours, classes, standard.background)
        return fit_fast(colours, classes, scene, plain, seed)


def _plain_background(
    scene: Floats, colours: Floats, classes: np.ndarray, background: Floats | None
) -> Floats:
    """The background's colours are labels for free, unless a measured class looks just like it."""
    if background is None:
        return scene[:0]
    alike = np.bincount(classes, looks_like(colours, background)) / np.bincount(classes).clip(1)
    return scene[looks_like(scene, background) & (alike[1:] < 0.5).all()]


def _at_most(rows: np.ndarray, count: int) -> np.ndarray:
    if len(rows) <= count:
        return rows
    return rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]
