"""The one image reader."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from PIL import Image, UnidentifiedImageError

from imgphyto.records.errors import InputError

IMAGE_SUFFIXES = frozenset({".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp"})
_FORMATS = ("PNG", "JPEG", "TIFF", "BMP")
_DECODER_ERRORS = (
    OSError, EOFError, KeyError, OverflowError, SyntaxError, TypeError, ValueError,
    Image.DecompressionBombError,
)  # fmt: skip


@contextmanager
def open_image(source: str | Path | bytes, name: str) -> Iterator[Image.Image]:
    """Open an image. A failure to open or to decode it becomes an error that names the file."""
    try:
        stream = io.BytesIO(source) if isinstance(source, bytes) else source
        with Image.open(stream, formats=_FORMATS) as image:
            yield image
    except InputError:
        raise
    except UnidentifiedImageError as error:
        raise InputError(f"{name} is not a PNG, TIFF, JPEG or BMP image, or is corrupt.") from error
    except _DECODER_ERRORS as error:
        raise InputError(f"{name} cannot be read: {error}.") from error


def is_stray(relative_path: str) -> bool:
    """Tell whether a path below an input folder is hidden or an operating system's own."""
    return any(part.startswith(".") or part == "__MACOSX" for part in relative_path.split("/"))
