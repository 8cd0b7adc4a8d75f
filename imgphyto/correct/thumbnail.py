"""Small copies of a photo, for whatever does not need every pixel."""

import cv2

from imgphyto.records.reference import Rgb


def resize(photo: Rgb, factor: float) -> Rgb:
    """Scale both sides by `factor`, averaging the pixels that merge."""
    height, width = photo.shape[:2]
    size = (max(1, round(width * factor)), max(1, round(height * factor)))
    # OpenCV halves many times faster than it averages over any other ratio.
    while photo.shape[1] >= 2 * size[0] and photo.shape[0] >= 2 * size[1]:
        photo = cv2.resize(photo, (photo.shape[1] // 2, photo.shape[0] // 2))
    return cv2.resize(photo, size)


def thumbnail(photo: Rgb, longer_side: int) -> Rgb:
    return resize(photo, longer_side / max(photo.shape[:2]))
