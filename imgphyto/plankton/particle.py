"""One image taken through segmentation, as in figure 2 of Sosik & Olson 2007."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.blob import Blob
from imgphyto.segment.blobs import find_blobs, find_edges, paint_blobs
from imgphyto.segment.outline import simplified_outline
from imgphyto.segment.phase_congruency import half_spectrum, phase_congruency


@dataclass(frozen=True)
class Particle:
    """Every stage of one image. `outline` is empty when there is no blob."""

    image: NDArray[np.uint8]
    spectrum: NDArray[np.complex64]
    edge_strength: NDArray[np.float32]
    edges: NDArray[np.uint8]
    blobs: list[Blob]
    mask: NDArray[np.uint8]
    outline: NDArray[np.complex128]


def find_particle(image: NDArray[np.uint8], gap: NDArray[np.bool_] | None = None) -> Particle:
    """Segment a grey image. `gap` marks the filled part of a stitched one."""
    spectrum = half_spectrum(image)
    strength = phase_congruency(spectrum, (image.shape[0], image.shape[1]))
    edges = find_edges(strength, gap)
    blobs = find_blobs(image, edges)
    outline = simplified_outline(blobs[0]) if blobs else np.empty(0, np.complex128)
    return Particle(
        image, spectrum, strength, edges, blobs, paint_blobs(blobs, image.shape), outline
    )
