"""The feature table's columns, and the one pass that fills a row."""

import numpy as np
from numpy.typing import NDArray

from imgphyto.features import cooccurrence, diffraction, geometry, moments, shape, texture
from imgphyto.features.definition import Feature
from imgphyto.plankton.particle import Particle

# Raise this when a definition changes: a model is only valid for the version it was trained on.
FEATURE_VERSION = 1

FAMILIES: dict[str, tuple[Feature, ...]] = {
    "geometry": geometry.FEATURES + shape.SIZE_FEATURES,
    "shape": shape.FEATURES,
    "texture": texture.FEATURES,
    "moments": moments.FEATURES,
    "diffraction": diffraction.FEATURES,
    "co-occurrence": cooccurrence.FEATURES,
}
FEATURE_NAMES = [feature.name for family in FAMILIES.values() for feature in family]
V4_NAMES = [feature.name for feature in geometry.FEATURES]
_V4_IN_PAPER = {
    "Area", "ConvexArea", "ConvexPerimeter", "Eccentricity", "EquivDiameter", "Extent",
    "MajorAxisLength", "MinorAxisLength", "Perimeter", "Solidity", "numBlobs",
    "Area_over_PerimeterSquared", "Area_over_Perimeter", "summedConvexPerimeter_over_Perimeter",
}  # fmt: skip
PAPER_NAMES = [name for name in FEATURE_NAMES if name in _V4_IN_PAPER or name not in V4_NAMES]
_NEEDING_A_BLOB = len(shape.SIZE_FEATURES + shape.FEATURES + texture.FEATURES + moments.FEATURES)


def measure(particle: Particle) -> NDArray[np.float64]:
    """Return the values of `FEATURE_NAMES`. Those that describe a missing blob are NaN."""
    image, blobs = particle.image, particle.blobs
    of_blobs = [np.nan] * _NEEDING_A_BLOB
    if blobs:
        of_blobs = (
            shape.shape(particle.outline)
            + texture.texture(image, particle.mask)
            + moments.invariant_moments(image, particle.mask, blobs[0], particle.outline)
        )
    angle = blobs[0].angle if blobs else 0.0
    return np.concatenate(
        [
            geometry.geometry(blobs) + of_blobs,
            diffraction.diffraction(particle.spectrum, image.shape[1], angle),
            cooccurrence.cooccurrence(image),
        ]
    )
