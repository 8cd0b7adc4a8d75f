"""Places that are fsspec URLs, such as s3://bucket/raw, instead of paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from imgphyto.records.errors import InputError

# A path, or a URL.
Place = str | Path


def is_url(place: object) -> bool:
    return isinstance(place, str) and "://" in place


def file_system(url: str) -> tuple[Any, str]:
    """Return the URL's file system and its path there. Credentials come from the environment."""
    import fsspec

    try:
        return fsspec.url_to_fs(url)
    except (ImportError, ValueError) as error:
        raise InputError(f"{url} cannot be opened: {error}.") from error


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Each storage service has exceptions of its own, with no common base."""
    try:
        yield
    except (OSError, InputError):
        raise
    except Exception as error:
        raise OSError(str(error)) from error
