"""A blob's boundary, simplified and turned to its major axis."""

import cmath

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.blob import Blob

_DESCRIPTOR_SHARE = 0.1
# Fewer than two harmonics each way would make every small blob an ellipse.
_MIN_HARMONICS = 2


def simplified_outline(blob: Blob) -> NDArray[np.complex128]:
    """Rebuild the boundary from the lowest 10% of its Fourier descriptors (Sosik & Olson 2007).

    Points are x + iy about the blob's centroid, with the major axis along x.
    """
    points = blob.contour.astype(np.float64).view(np.complex128).ravel()
    descriptors = np.fft.fft(points)
    harmonics = max(round(len(points) * _DESCRIPTOR_SHARE / 2), _MIN_HARMONICS)
    descriptors[harmonics + 1 : -harmonics] = 0
    centre = blob.centroid - complex(blob.left, blob.top)
    return (np.fft.ifft(descriptors) - centre) * cmath.exp(-1j * blob.angle)
