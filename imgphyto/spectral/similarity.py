"""How alike spectra are, and a library's spectra grouped by that."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy
from scipy.spatial.distance import cdist, squareform

from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Floats

MEASURES = ("angle", "cosine", "correlation", "euclidean")


def spectral_distances(first: Floats, second: Floats, *, measure: str = "angle") -> Floats:
    """Return the distance from each row of `first` to each of `second`; equal spectra give 0.

    "angle" is in degrees. "cosine" and "correlation" are 1 less that similarity.
    """
    if measure not in MEASURES:
        raise InputError(f"The measure is one of {', '.join(MEASURES)}, not {measure!r}.")
    if measure == "angle":
        return np.degrees(np.arccos((1 - cdist(first, second, "cosine")).clip(-1, 1)))
    return cdist(first, second, measure)


def group_hierarchically(
    distances: Floats, count: int | None = None
) -> tuple[Floats, NDArray[np.intp]]:
    """Return SciPy's average-linkage tree, and each spectrum's group, numbered from 1.

    Without a `count`, the tree is cut where the distance between merges grows most.
    """
    tree = hierarchy.linkage(squareform(distances, checks=False), "average")
    if count is None:
        count = len(distances) - int(np.diff(tree[:, 2], prepend=0).argmax())
    return tree, hierarchy.cut_tree(tree, min(count, len(distances))).ravel() + 1
