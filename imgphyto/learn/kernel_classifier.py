"""Prediction by a least-squares kernel machine, with probabilities and a novelty score."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.novelty import ClassShapes, NoveltyScale
from imgphyto.learn.pairwise import Floats, squared_distances
from imgphyto.learn.score_calibration import probabilities


@dataclass(frozen=True)
class KernelClassifier:
    """Scores are `exp(-|x - centres|²) @ weights`: near 1 for an item's class, and 0 elsewhere."""

    centres: Floats
    weights: Floats
    gains: Floats
    shapes: ClassShapes
    novelty: NoveltyScale

    def predict(self, values: Floats) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return each row's probabilities and its novelty."""
        distances = squared_distances(values, self.centres)
        scores = np.exp(-distances) @ self.weights
        cues = self.shapes.cues(values, distances, scores)
        return probabilities(scores, self.gains), self.novelty.apply(cues)
