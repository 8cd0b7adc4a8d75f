"""Statistics of the grey levels inside the blobs (Gonzalez, Woods & Eddins 2004)."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.features.definition import Feature

FEATURES = (
    Feature("texture_mean", "grey level", "Mean of the pixels in the blobs."),
    Feature("texture_contrast", "grey level", "Their standard deviation."),
    Feature("texture_smoothness", "1", "1 - 1 / (1 + variance / 255²)."),
    Feature("texture_third_moment", "grey level", "Third central moment / 255²."),
    Feature("texture_uniformity", "1", "Sum of the squared shares of the 256 levels."),
    Feature("texture_entropy", "bit", "Entropy of those shares."),
)


def texture(image: NDArray[np.uint8], mask: NDArray[np.uint8]) -> list[float]:
    counts = cv2.calcHist([image], [0], mask, [256], [0, 256]).ravel().astype(np.float64)
    levels = counts.nonzero()[0]
    shares = counts[levels] / counts.sum()
    mean = shares @ levels
    squares = (levels - mean) ** 2
    variance = shares @ squares
    return [
        mean,
        math.sqrt(variance),
        1 - 1 / (1 + variance / 255**2),
        shares @ (squares * (levels - mean)) / 255**2,
        shares @ shares,
        -shares @ np.log2(shares),
    ]
