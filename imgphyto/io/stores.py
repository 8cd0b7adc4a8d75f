"""Folders and zip archives behind one small interface. Paths inside them use forward slashes."""

import os
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from imgphyto.io.images import is_stray
from imgphyto.records.errors import InputError, Skipped

MAX_MEMBER_BYTES = 2 << 30

# A folder's path with its closing slash ("" at the top), and the names of its files in order.
Listing = tuple[str, list[str]]


@dataclass(frozen=True)
class Folder:
    root: Path

    def describe(self, path: str) -> str:
        return str(self.root / path)

    def walk(self) -> Iterator[Listing | Skipped]:
        yield from self._walk("", ())

    def size(self, path: str) -> int:
        with _explained(self, path):
            return (self.root / path).stat().st_size

    def read(self, path: str, start: int = 0, count: int = -1) -> bytes:
        with _explained(self, path), (self.root / path).open("rb") as file:
            file.seek(start)
            return file.read(count)

    def _walk(self, folder: str, above: tuple[Path, ...]) -> Iterator[Listing | Skipped]:
        # Links are followed, since labs build training sets from them, but not in circles.
        place = (self.root / folder).resolve()
        if place in above:
            return
        try:
            with os.scandir(place) as found:
                entries = sorted((e.name, e.is_dir()) for e in found if not is_stray(e.name))
        except OSError as error:
            yield Skipped(folder, f"{self.describe(folder)} cannot be listed: {error.strerror}.")
            return
        yield folder, [name for name, is_folder in entries if not is_folder]
        for name, is_folder in entries:
            if is_folder:
                yield from self._walk(f"{folder}{name}/", (*above, place))


@dataclass(frozen=True)
class Archive:
    """A zip file, read in place. Nothing is ever extracted to disk."""

    root: Path

    def describe(self, path: str) -> str:
        return f"{self.root}/{path}".rstrip("/")

    def walk(self) -> Iterator[Listing | Skipped]:
        folders = defaultdict(list)
        try:
            with _explained(self, ""):
                paths = sorted(self._open()[1])
        except InputError as error:
            yield Skipped(self.root.name, str(error))
            return
        for path in paths:
            folder, slash, name = path.rpartition("/")
            if name and not is_stray(path):
                folders[folder + slash].append(name)
        yield from sorted(folders.items(), key=lambda listing: listing[0].split("/"))

    def size(self, path: str) -> int:
        with _explained(self, path):
            return self._open()[1][path].file_size

    def read(self, path: str, start: int = 0, count: int = -1) -> bytes:
        if self.size(path) > MAX_MEMBER_BYTES:
            raise InputError(
                f"{self.describe(path)} unpacks to over {MAX_MEMBER_BYTES >> 30} GB, the limit."
            )
        archive, members = self._open()
        with _explained(self, path), archive.open(members[path]) as file:
            file.seek(start)
            return file.read(count)

    def _open(self) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        status = self.root.stat()
        return _open_zip(self.root.absolute(), status.st_mtime_ns, status.st_size)


Store = Folder | Archive


@lru_cache(maxsize=1)
def _open_zip(path: Path, *_version: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Keep the last archive open, since reading its directory takes longer than an image."""
    archive = zipfile.ZipFile(path)
    members = archive.infolist()
    return archive, {m.filename.replace("\\", "/").removeprefix("./"): m for m in members}


@contextmanager
def _explained(store: Store, path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{store.describe(path)} cannot be read: {cause}.") from error
