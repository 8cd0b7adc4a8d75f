"""From edge strength to blobs: Sosik & Olson's segmentation in WHOI's version 4."""

import cv2
import numpy as np
from numpy.typing import NDArray

from imgphyto.records.blob import Blob
from imgphyto.records.kernels import kernel
from imgphyto.segment.thinning import thin
from imgphyto.segment.two_means import brightest_dark_level

Mask = NDArray[np.uint8]

_STRONG_EDGE, _WEAK_EDGE = 0.3, 0.09
# The state of a weak pixel that no edge has reached. One more is an edge.
_WEAK = 1
_MIN_BLOB_PX = 41
_PAD = 2
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def find_edges(strength: NDArray[np.float32], gap: NDArray[np.bool_] | None = None) -> Mask:
    """Threshold edge strength with hysteresis, ignoring the filled `gap` of a stitched image."""
    if gap is not None:
        strength = np.where(cv2.dilate(gap.view(np.uint8), _CROSS), np.float32(0), strength)
    edges = _hysteresis(strength)
    if min(edges.shape) > 1:
        # The transform wraps around, which draws false edges along the frame.
        edges[:, 0] &= edges[:, 1]
        edges[:, -1] &= edges[:, -2]
        edges[0] &= edges[1]
        edges[-1] &= edges[-2]
    return edges


def find_blobs(image: NDArray[np.uint8], edges: Mask) -> list[Blob]:
    """Close the edges, add dark pixels and fill. Return the blobs, largest first."""
    padded = cv2.copyMakeBorder(edges, _PAD, _PAD, _PAD, _PAD, cv2.BORDER_CONSTANT, value=0)
    # Two steps with a cross are one with a diamond of radius 2.
    closed = np.asarray(cv2.morphologyEx(padded, cv2.MORPH_CLOSE, _CROSS, iterations=2))
    closed[:_PAD] = closed[-_PAD:] = closed[:, :_PAD] = closed[:, -_PAD:] = 0
    thin(closed, 3)
    inside = closed[_PAD:-_PAD, _PAD:-_PAD]
    inside |= image <= brightest_dark_level(image)
    cv2.floodFill(closed, None, (0, 0), 2)
    filled = (inside != 2).view(np.uint8)
    return _large_blobs(np.asarray(cv2.erode(filled, _CROSS))) or _large_blobs(filled)


def paint_blobs(blobs: list[Blob], shape: tuple[int, ...]) -> Mask:
    mask = np.zeros(shape, np.uint8)
    for blob in blobs:
        height, width = blob.mask.shape
        mask[blob.top : blob.top + height, blob.left : blob.left + width] |= blob.mask
    return mask


def _large_blobs(mask: Mask) -> list[Blob]:
    blobs = []
    for contour in cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]:
        left, top, width, height = cv2.boundingRect(contour)
        if width * height < _MIN_BLOB_PX:
            continue
        contour = (contour.reshape(-1, 2) - (left, top)).astype(np.int32)
        cropped = np.zeros((height, width), np.uint8)
        cv2.fillPoly(cropped, [contour], 1)
        moments = cv2.moments(cropped)
        if moments["m00"] >= _MIN_BLOB_PX:
            blobs.append(Blob(cropped, left, top, contour, dict(moments)))
    return sorted(blobs, key=lambda blob: (-blob.area, blob.left, blob.top))


@kernel
def _hysteresis(strength: NDArray[np.float32]) -> Mask:
    """Grow strong edges along weak ones. Labelling every weak edge first takes much longer."""
    height, width = strength.shape
    # With a border no step needs a check, and without branches none is mispredicted.
    side = width + 2
    states = np.zeros((height + 2) * side, np.uint8)
    pending, count = np.empty(height * width + 1, np.uint32), 0
    for y in range(height):
        for x in range(width):
            at, is_strong = np.uint32((y + 1) * side + x + 1), strength[y, x] > _STRONG_EDGE
            states[at] = _WEAK * (strength[y, x] > _WEAK_EDGE) + is_strong
            pending[count] = at
            count += is_strong
    done = 0
    while done < count:
        for step in (-side - 1, -side, 1 - side, -1, 1, side - 1, side, side + 1):
            at = np.uint32(pending[done] + step)
            joins = states[at] == _WEAK
            states[at] += joins
            pending[np.uintp(count)] = at
            count += joins
        done += 1
    edges = np.empty((height, width), np.uint8)
    for y in range(height):
        row = states[(y + 1) * side + 1 :]
        for x in range(width):
            edges[y, x] = row[x] > _WEAK
    return edges
