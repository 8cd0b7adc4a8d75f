"""Learn colour prototypes, and the class that each stands for. Class 0 is the background.

`colours` and `classes` describe the labelled pixels; `scene` is a fair sample of all pixels.
"""

import numpy as np
from scipy.spatial import KDTree

from imgphyto.learn.h2som import H2SOM
from imgphyto.records.reference import Floats
from imgphyto.segment.colour_prototypes import PrototypeSegmenter

# Osterloff et al. (2016): the chosen prototypes hold this share of a class's labelled pixels.
_COVERAGE = 0.8


def fit_paper(colours: Floats, classes: np.ndarray, scene: Floats, seed: int) -> PrototypeSegmenter:
    prototypes = H2SOM(random_state=seed).fit(scene).prototypes_
    return PrototypeSegmenter(prototypes, by_ranking(prototypes, colours, classes, scene))


def by_ranking(
    prototypes: Floats, colours: Floats, classes: np.ndarray, scene: Floats
) -> np.ndarray:
    """The paper's rule: take prototypes, purest first, until they cover 80% of a class's labels.

    Purity is labelled pixels over all pixels. A prototype that several classes take goes to the
    one with most labels in it.
    """
    votes = _votes(prototypes, colours, classes)
    everything = _votes(prototypes, scene, np.zeros(len(scene), int))[0]
    claims = np.zeros_like(votes)
    for index in range(1, len(votes)):
        order = np.argsort(-votes[index] / (everything + 1), kind="stable")
        ranked = votes[index, order]
        taken = order[np.cumsum(ranked) - ranked < _COVERAGE * ranked.sum()]
        claims[index, taken] = votes[index, taken]
    return claims.argmax(axis=0)


def _votes(prototypes: Floats, colours: Floats, classes: np.ndarray) -> np.ndarray:
    """Count the colours of each class (row) in each prototype's cell (column)."""
    votes = np.zeros((classes.max() + 1, len(prototypes)), int)
    np.add.at(votes, (classes, KDTree(prototypes).query(colours)[1]), 1)
    return votes
