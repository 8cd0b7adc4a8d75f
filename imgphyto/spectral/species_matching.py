"""How closely a cluster of cells resembles the cells of known species."""

import numpy as np
from numpy.typing import NDArray

from imgphyto.learn.mixture import Floats
from imgphyto.spectral.populations import Populations

# In two channels, chapter 4 calls 0.39 against 2.73 clear, and 5.05 against 5.80 both ambiguous
# and poor. These limits lie between.
_POOR_NATS_PER_CHANNEL = 1.0
_CLEAR_RATIO = 2.0
_CLEAR_MARGIN_NATS = 0.25


def kl_divergences(populations: Populations, centroids: Floats, covariances: Floats) -> Floats:
    """Return KL(population || species) in nats, for Gaussians; populations are the rows."""
    precisions = np.linalg.inv(covariances)
    offsets = populations.centroids[:, None] - centroids
    shift = np.einsum("psi,sij,psj->ps", offsets, precisions, offsets)
    spread = np.einsum("sij,pji->ps", precisions, populations.covariances)
    volume = (
        np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(populations.covariances)[1][:, None]
    )
    return (shift + spread + volume - centroids.shape[1]) / 2


def verdicts(least: Floats, next_least: Floats, *, channels: int) -> NDArray[np.str_]:
    """Judge matches by their own divergence and that of the runner-up."""
    poor = least > _POOR_NATS_PER_CHANNEL * channels
    ambiguous = next_least < np.maximum(_CLEAR_RATIO * least, least + _CLEAR_MARGIN_NATS)
    return np.array(["good", "poor", "ambiguous", "poor and ambiguous"])[poor + 2 * ambiguous]


def nearest_other(centroids: Floats) -> NDArray[np.intp]:
    distances = np.linalg.norm(centroids - centroids[:, None], axis=-1)
    np.fill_diagonal(distances, np.inf)
    return distances.argmin(axis=1)
