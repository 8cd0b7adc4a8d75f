"""From the examples in labelled photos to the recipe's segmenter."""

from collections.abc import Sequence

import numpy as np

from imgphyto.batch.runner import one_thread
from imgphyto.correct.illumination import looks_like
from imgphyto.correct.standard import Standard
from imgphyto.features.cell_grid import CellGrid
from imgphyto.learn.kernel_training import balanced_sample
from imgphyto.photos.classes import ClassScheme
from imgphyto.photos.examples import Examples, Sample, at_most
from imgphyto.records.reference import Floats
from imgphyto.segment.colour_and_texture import TextureSegmenter
from imgphyto.segment.colour_prototypes import PrototypeSegmenter
from imgphyto.segment.prototype_classes import fit_paper
from imgphyto.segment.texture_training import Places, colour_metric, fit_texture_segmenter

_MOST_VECTORS = 200_000
_MOST_PLACES, _MOST_SCENE_PLACES = 20_000, 2000
_COLOURS_A_PLACE = 9
_FEWEST_PRESUMED = 60
# In units of the labelled colours' spread.
_UNLIKE = 4


def fit_segmenter(
    photos: Sequence[Examples],
    scheme: ClassScheme,
    standard: Standard,
    grid: CellGrid | None,
    seed: int,
) -> PrototypeSegmenter | TextureSegmenter:
    """Without a `grid` for texture, the segmenter is the paper's."""
    marks = [
        (index, code, sample)
        for index, photo in enumerate(photos)
        for label, sample in zip(photo.labels, photo.marks, strict=True)
        if (code := scheme.code(label)) is not None
    ]
    scenes = [(index, 0, photo.scene) for index, photo in enumerate(photos)]
    with one_thread():
        if grid is None:
            classes = np.concatenate([np.full(len(mark.colours), code) for _, code, mark in marks])
            colours = np.concatenate([mark.colours for *_, mark in marks]).astype(float)
            scene = at_most(np.concatenate([p.scene.colours for p in photos]), _MOST_VECTORS)
            return fit_paper(colours, classes, scene.astype(float), seed)
        random = np.random.default_rng(seed)
        labelled, anywhere = _places(marks, random), _places(scenes, random)
        labelled = labelled.take(balanced_sample(labelled.classes, _MOST_PLACES))
        presumed = _presumed_background(anywhere, labelled, standard.background)
        scene = at_most(anywhere.features, _MOST_SCENE_PLACES)
        return fit_texture_segmenter(labelled, presumed, scene, grid.families, bool(grid.backbone))


def _places(samples: Sequence[tuple[int, int, Sample]], random: np.random.Generator) -> Places:
    """A row for each described place, with its own colour and a few more from its mark."""
    colours = []
    for *_, sample in samples:
        draws = random.integers(len(sample.colours), size=(len(sample.features), _COLOURS_A_PLACE))
        draws[:, 0] = np.arange(len(draws))
        colours.append(sample.colours[draws])
    photos, classes = np.repeat([s[:2] for s in samples], list(map(len, colours)), axis=0).T
    features = np.concatenate([sample.features for *_, sample in samples])
    return Places(np.concatenate(colours).astype(np.float32), features, classes, photos)


def _presumed_background(scene: Places, labelled: Places, background: Floats | None) -> Places:
    """Places that need no label: a plain background, unless a measured class looks just like it.

    Without one, and with only one class labelled, they are whatever has quite another colour.
    """
    colours, classes, seen = labelled.colours[:, 0], labelled.classes, scene.colours[:, 0]
    free = np.zeros(len(seen), bool)
    if background is not None:
        alike = np.bincount(classes, looks_like(colours, background)) / np.bincount(classes).clip(1)
        free = looks_like(seen, background) & (alike[1:] < 0.5).all()
    if not free.any() and not np.ptp(classes):
        offsets = (seen - colours.mean(0)) @ colour_metric(labelled.colours, classes)
        free = np.linalg.norm(offsets, axis=1) > _UNLIKE
    count = max(len(classes) // 2, _FEWEST_PRESUMED)
    presumed = scene.take(at_most(np.flatnonzero(free), count))
    # The other draws are from anywhere in the photo.
    presumed.colours[:] = presumed.colours[:, :1]
    return presumed
