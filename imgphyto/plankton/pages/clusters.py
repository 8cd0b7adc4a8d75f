"""Groups of similar images, for someone who has no labels yet."""

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import leaves_list, linkage
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from imgphyto.learn.projection import Floats, Projection, project
from imgphyto.plankton.fast_recipe import FAST_FAMILIES

_COMPONENTS, _NEIGHBOURS, _SMOOTHINGS = 32, 10, 4


def cluster(values: Floats, count: int, seed: int) -> tuple[NDArray[np.intp], Floats]:
    """Return the cluster of each row of the `fast` recipe's features, and how atypical it is.

    Similar clusters get neighbouring numbers.
    """
    space = _space(values)
    count = min(count, len(np.unique(space, axis=0)))
    if count < 2:
        return np.zeros(len(values), np.intp), np.zeros(len(values))
    means = KMeans(count, n_init=3, random_state=seed).fit(_smoothed(space))
    order = leaves_list(linkage(means.cluster_centers_, "ward", optimal_ordering=True))
    distances = np.linalg.norm(space - means.cluster_centers_[means.labels_], axis=1)
    return np.argsort(order)[means.labels_], distances


def _space(values: Floats) -> Floats:
    """Whitening half-way keeps size and contrast from hiding the finer differences."""
    projections = [
        Projection.fit(
            values, family.columns, by_rank=family.by_rank, components=_COMPONENTS
        ).scaled(family.first_weight**0.5)
        for family in FAST_FAMILIES.values()
    ]
    space = project(projections, values)
    return space / np.sqrt(space.std(0) + 1e-6)


def _smoothed(space: Floats) -> Floats:
    """Draw each image towards its neighbours, so that borders fall where images are few."""
    graph = kneighbors_graph(space, min(_NEIGHBOURS, 1 + len(space) // 20))
    graph += graph.T
    averaging = graph.multiply(1 / graph.sum(axis=1)).tocsr()
    for _ in range(_SMOOTHINGS):
        space = averaging @ space
    return space
