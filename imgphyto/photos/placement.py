"""Put marks on the right pixels of an upright photo."""

import cv2
import numpy as np

from imgphyto.io.photo_files import Photo
from imgphyto.records.errors import InputError
from imgphyto.records.marks import Frame, Mark
from imgphyto.records.reference import Floats

# An area is sampled on a grid of at most this many points along the photo's longer side.
_GRID_SIDE = 2000
_SAME_PROPORTIONS = 0.01


def upright_points(mark: Mark, photo: Photo, points: Floats | None = None) -> Floats:
    """Move the mark's points, or other `points` in its frame, into the upright photo."""
    points = mark.points if points is None else points
    frame = mark.frame
    fits_stored, fits_upright = (_fits(frame, size) for size in (photo.stored_size, photo.size))
    as_stored = fits_stored and (frame.as_stored or not fits_upright)
    if frame.size is not None:
        if not (fits_stored or fits_upright):
            raise InputError(
                f"{mark.photo} is {photo.size[0]} x {photo.size[1]} pixels, but was marked as "
                f"{frame.size[0]:g} x {frame.size[1]:g}. Was it cropped or turned since?"
            )
        points = points * (photo.stored_size if as_stored else photo.size) / frame.size
    return photo.to_upright(points) if as_stored else points


def sampling_step(photo: Photo) -> int:
    """How many pixels apart `marked_pixels` samples an area."""
    return -(-max(photo.size) // _GRID_SIDE)


def marked_pixels(mark: Mark, photo: Photo) -> np.ndarray:
    """The (x, y) of the pixels under a mark. What lies outside the frame is cut off."""
    size = np.array(photo.size)
    step = sampling_step(photo)
    if mark.mask is not None:
        inside = np.argwhere(mark.mask()[::step, ::step])[:, ::-1] * step
        points = upright_points(mark, photo, inside + mark.points)
    elif mark.shape == "point":
        points = upright_points(mark, photo)
        # Tools allow a click on the very edge, half a pixel past the last centre.
        points = np.where((points >= 0) & (points <= size), points.clip(0, size - 1), points)
    else:
        points = _drawn(upright_points(mark, photo) / step, size // step, mark.shape) * step
    points = np.rint(points)
    return points[((points >= 0) & (points < size)).all(axis=1)].astype(np.intp)


def _drawn(outline: Floats, size: np.ndarray, shape: str) -> np.ndarray:
    outline = np.rint(outline.clip(-10 * size, 10 * size)).astype(np.int32)
    corner = outline.min(axis=0).clip(0, size)
    width, height = outline.max(axis=0).clip(0, size) - corner + 1
    canvas, polygon = np.zeros((height, width), np.uint8), (outline - corner).astype(np.int32)
    if shape == "line":
        cv2.polylines(canvas, [polygon], False, 1)
    else:
        cv2.fillPoly(canvas, [polygon], 1)
    return np.argwhere(canvas)[:, ::-1] + corner


def _fits(frame: Frame, size: tuple[int, int]) -> bool:
    if frame.size is None:
        return True
    across, down = frame.size[0] * size[1], frame.size[1] * size[0]
    return abs(across - down) < _SAME_PROPORTIONS * across
