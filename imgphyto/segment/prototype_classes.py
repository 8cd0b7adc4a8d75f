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
# No class is taken to be more even than this many levels, however few its labels.
_LEAST_SPREAD = 4


def fit_paper(colours: Floats, classes: np.ndarray, scene: Floats, seed: int) -> PrototypeSegmenter:
    prototypes = H2SOM(random_state=seed).fit(scene).prototypes_
    chosen = by_ranking(prototypes, colours, classes, scene)
    # The chosen cells are scattered, so a median that is one level off would change the mask.
    return PrototypeSegmenter(np.eye(3), prototypes, chosen, exact_median=True)


def fit_fast(
    colours: Floats, classes: np.ndarray, scene: Floats, plain: Floats, seed: int
) -> PrototypeSegmenter:
    """The paper's map with one ring more. `plain` holds unlabelled colours known to be background.

    Distance is measured against how much each class varies, so that shade counts for less than
    hue. Labelled colours are half of the map's data, or a small specimen would get few prototypes.
    """
    spread = np.mean([np.cov(colours[classes == i].T, bias=True) for i in np.unique(classes)], 0)
    metric = np.linalg.cholesky(np.linalg.inv(spread + _LEAST_SPREAD**2 * np.eye(3)))
    random = np.random.default_rng(seed)
    vectors = np.vstack([scene, random.choice(colours, len(scene))]) @ metric
    prototypes = H2SOM(rings=4, epochs=2, random_state=seed).fit(vectors).prototypes_
    if len(plain):
        extra = random.choice(plain, len(colours) // 2)
        colours, classes = np.vstack([colours, extra]), np.pad(classes, (0, len(extra)))
    if np.ptp(classes) == 0:
        chosen = by_ranking(prototypes, colours @ metric, classes, scene @ metric)
    else:
        chosen = by_vote(prototypes, colours @ metric, classes)
    return PrototypeSegmenter(metric, prototypes.astype(np.float32), chosen.astype(np.uint8))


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


def by_vote(prototypes: Floats, colours: Floats, classes: np.ndarray) -> np.ndarray:
    """Give each prototype to the class with most labels in it, so that no 20% is left out.

    One without labels follows the nearest labelled colour, if it lies within that colour's
    margin: half the way to the background's. So colours far from every label are background.
    """
    votes = _votes(prototypes, colours, classes)
    distance, nearest = KDTree(colours).query(prototypes)
    margin = KDTree(colours[classes == 0]).query(colours[nearest])[0] / 2
    guess = np.where(distance < margin, classes[nearest], 0)
    return np.where(votes.any(axis=0), votes.argmax(axis=0), guess)


def _votes(prototypes: Floats, colours: Floats, classes: np.ndarray) -> np.ndarray:
    """Count the colours of each class (row) in each prototype's cell (column)."""
    votes = np.zeros((classes.max() + 1, len(prototypes)), int)
    np.add.at(votes, (classes, KDTree(prototypes).query(colours)[1]), 1)
    return votes
