"""Decide which class each colour prototype stands for. Class 0 is the background."""

import numpy as np
from scipy.spatial import KDTree

from imgphyto.records.reference import Floats

# Osterloff et al. (2016): the chosen prototypes hold this share of a class's labelled pixels.
_COVERAGE = 0.8


def by_ranking(
    prototypes: Floats, colours: Floats, classes: np.ndarray, scene: Floats
) -> np.ndarray:
    """The paper's rule: take prototypes, purest first, until they cover 80% of a class's labels.

    Purity is labelled pixels over all pixels, for which `scene` is a fair sample. A prototype
    that several classes take goes to the one with most labels in it.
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


def by_vote(prototypes: Floats, colours: Floats, classes: np.ndarray) -> np.ndarray:
    """Give each prototype to the class with most labels in it, so that no 20% is left out.

    One without labels follows the nearest labelled colour, if it lies within that colour's
    margin: half the way to another class. Colours far from every label are background.
    """
    votes = _votes(prototypes, colours, classes)
    distance, nearest = KDTree(colours).query(prototypes)
    margin = np.empty(len(prototypes))
    for index in np.unique(classes[nearest]):
        own = classes[nearest] == index
        margin[own] = KDTree(colours[classes != index]).query(colours[nearest[own]])[0] / 2
    guess = np.where((distance < margin) | classes.all(), classes[nearest], 0)
    return np.where(votes.any(axis=0), votes.argmax(axis=0), guess)


def _votes(prototypes: Floats, colours: Floats, classes: np.ndarray) -> np.ndarray:
    """Count the colours of each class (row) in each prototype's cell (column)."""
    votes = np.zeros((classes.max() + 1, len(prototypes)), int)
    np.add.at(votes, (classes, KDTree(prototypes).query(colours)[1]), 1)
    return votes
