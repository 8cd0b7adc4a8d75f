"""Image files and arrays of any kind, as 8-bit grey."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from imgphyto.io.images import open_image
from imgphyto.records.errors import InputError

# Eleven full frames of an IFCB's camera.
MAX_PIXELS = 16_000_000
_CAMERA_BITS = (8, 10, 12, 14, 16)


def read_grey(content: bytes, name: str) -> NDArray[np.uint8]:
    with open_image(content, name) as image:
        _check_size(image.width * image.height, name)
        if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
            raise InputError(f"{name} has several pages. Save each as an image of its own.")
        if image.format == "JPEG":
            ImageOps.exif_transpose(image, in_place=True)
        if image.mode.startswith(("I", "F")):
            return as_grey(np.asarray(image), name)
        return _flatten(image)


def as_grey(array: ArrayLike, name: str) -> NDArray[np.uint8]:
    """Take grey, RGB or RGBA pixels. Floats that stay within 0 to 1 are scaled to 0 to 255."""
    pixels = np.asarray(array)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if not is_image or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{name} has shape {pixels.shape} and type {pixels.dtype}. "
            "An image is numbers in rows and columns, with 1, 3 or 4 channels."
        )
    _check_size(pixels.shape[0] * pixels.shape[1], name)
    if pixels.dtype != np.uint8:
        pixels = _to_8_bits(pixels, name)
    if pixels.ndim == 3 and pixels.shape[2] > 1:
        return _flatten(Image.fromarray(pixels))
    return np.array(pixels.reshape(pixels.shape[:2]), order="C")


def _flatten(image: Image.Image) -> NDArray[np.uint8]:
    if image.has_transparency_data:
        # Plankton is dark on a bright field, so what is transparent is background.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image if image.mode == "L" else image.convert("L"))


def _to_8_bits(pixels: NDArray[np.generic], name: str) -> NDArray[np.uint8]:
    values = pixels.astype(np.float32)
    brightest = values.max()
    if not (values.min() >= 0 and brightest < 2**16):
        raise InputError(f"{name} has values that are missing, negative or above 65,535.")
    # Cameras store 10, 12 or 14 bits in 16. The bright background shows which.
    white = next(2**bits - 1 for bits in _CAMERA_BITS if brightest < 2**bits)
    if pixels.dtype.kind in "bf" and brightest <= 1:
        white = 1
    return np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8)


def _check_size(pixels: int, name: str) -> None:
    if pixels > MAX_PIXELS:
        raise InputError(f"{name} has {pixels:,} pixels, and the limit is {MAX_PIXELS:,}.")
