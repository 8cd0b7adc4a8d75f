"""A folder at an fsspec URL, as a store."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imgphyto.io.images import is_stray
from imgphyto.io.store_basics import Listing, explained
from imgphyto.io.urls import as_os_errors, file_system
from imgphyto.records.errors import InputError, Skipped

# What S3, Azure, Google and plain file systems call the mark of a file's last change.
_CHANGE_MARKS = ("ETag", "etag", "generation", "mtime")


@dataclass(frozen=True)
class Remote:
    """While `walk` is in a folder, its listing gives sizes and versions."""

    url: str

    @property
    def root(self) -> Path:
        return Path(self.url.partition("://")[2])

    @property
    def parent(self) -> "Remote":
        return Remote(self.url.rpartition("/")[0]) if len(self.root.parts) > 1 else self

    def describe(self, path: str) -> str:
        return f"{self.url}/{path}".rstrip("/")

    def walk(self, folder: str = "") -> Iterator[Listing | Skipped]:
        try:
            with self._at(folder) as (system, key):
                system.invalidate_cache(key)
                kinds = {i["name"][len(key) :].strip("/"): i["type"] for i in system.ls(key, True)}
        except InputError as error:
            yield Skipped(folder, str(error))
            return
        names = sorted(name for name in kinds if name and not is_stray(name))
        try:
            yield folder, [name for name in names if kinds[name] != "directory"]
        finally:
            system.invalidate_cache(key)
        for name in names:
            if kinds[name] == "directory":
                yield from self.walk(f"{folder}{name}/")

    def is_folder(self, path: str) -> bool:
        return self._kind(path) == "directory"

    def is_file(self, path: str) -> bool:
        return self._kind(path) == "file"

    def size(self, path: str) -> int:
        with self._at(path) as (system, key):
            return system.size(key)

    def version(self, path: str) -> str:
        with self._at(path) as (system, key):
            info = system.info(key)
        return f"{info['size']} {next(filter(None, map(info.get, _CHANGE_MARKS)), '')}"

    def read(self, path: str, start: int = 0, count: int = -1) -> bytes:
        if count == 0:
            return b""
        with self._at(path) as (system, key):
            return system.cat_file(
                key, start=start or None, end=None if count < 0 else start + count
            )

    def _kind(self, path: str) -> str | None:
        with self._at(path) as (system, key), suppress(FileNotFoundError):
            system.invalidate_cache(key)
            return system.info(key)["type"]
        return None

    @contextmanager
    def _at(self, path: str) -> Iterator[tuple[Any, str]]:
        with explained(self.describe, path), as_os_errors():
            yield file_system(self.describe(path))
