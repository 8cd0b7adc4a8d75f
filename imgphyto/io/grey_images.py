"""Image files and arrays of any kind, as 8-bit grey."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image, ImageOps

from imgphyto.io.images import load_8_bits, on_white, open_image, to_8_bits
from imgphyto.records.errors import InputError

# Eleven full frames of an IFCB's camera.
MAX_PIXELS = 16_000_000
# The transform of a line needs far more memory than its pixels do.
MAX_SIDE = 100_000


def read_grey(content: bytes, name: str) -> NDArray[np.uint8]:
    with open_image(content, name) as image:
        check_size(*image.size, name)
        loaded = load_8_bits(image, content, name)
        if "exif" in image.info:
            loaded.info["exif"] = image.info["exif"]
            ImageOps.exif_transpose(loaded, in_place=True)
        return _flatten(loaded)


def as_grey(array: ArrayLike, name: str) -> NDArray[np.uint8]:
    """Take grey, RGB or RGBA pixels. Floats that stay within 0 to 1 are scaled to 0 to 255."""
    pixels = np.asarray(array)
    is_image = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] in (1, 3, 4))
    if not is_image or not pixels.size or pixels.dtype.kind not in "buif":
        raise InputError(
            f"{name} has shape {pixels.shape} and type {pixels.dtype}. "
            "An image is numbers in rows and columns, with 1, 3 or 4 channels."
        )
    check_size(pixels.shape[1], pixels.shape[0], name)
    if pixels.dtype != np.uint8:
        pixels = to_8_bits(pixels, name)
    if pixels.ndim == 3 and pixels.shape[2] > 1:
        return _flatten(Image.fromarray(pixels))
    return np.array(pixels.reshape(pixels.shape[:2]), order="C")


def _flatten(image: Image.Image) -> NDArray[np.uint8]:
    image = on_white(image)
    return np.array(image if image.mode == "L" else image.convert("L"))


def check_size(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{name} is {width:,} x {height:,} pixels. The limit is {MAX_PIXELS:,} in all, "
            f"and {MAX_SIDE:,} a side."
        )
