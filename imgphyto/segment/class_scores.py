"""A kernel ridge regression of classes on colours or textures, as a photo model stores it."""

from dataclasses import dataclass

import numpy as np

from imgphyto.learn.pairwise import Floats, squared_distances
from imgphyto.learn.pieces import in_pieces

_ROWS_AT_ONCE = 512


@dataclass(frozen=True)
class ClassScores:
    """A score is near 1 for a place's class, and near 0 for the others or far from every label."""

    centres: Floats
    weights: Floats

    def __call__(self, values: Floats) -> Floats:
        return np.vstack(
            [
                _kernel(rows, self.centres) @ self.weights
                for rows in in_pieces(values, _ROWS_AT_ONCE)
            ]
        )


def _kernel(values: Floats, centres: Floats) -> Floats:
    distances = squared_distances(values, centres)
    # Beyond this the kernel is nil, and denormal numbers would slow the products down.
    np.minimum(distances, 40, out=distances)
    return np.exp(np.negative(distances, out=distances), out=distances)
