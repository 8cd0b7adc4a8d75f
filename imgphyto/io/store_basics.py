"""What every kind of store has in common."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from imgphyto.records.errors import InputError

# A folder's path with its closing slash ("" at the top), and the names of its files in order.
Listing = tuple[str, list[str]]


@contextmanager
def explained(describe: Callable[[str], str], path: str) -> Iterator[None]:
    """Turn a failure to read `path` into an error that names it in full."""
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{describe(path)} cannot be read: {cause}.") from error
