"""Folders, URLs and zip archives behind one small interface that only reads.

Paths inside them use forward slashes. A file's `version` changes whenever its content does, and
is found without reading it.
"""

import os
import time
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from imgphyto.io.images import is_stray
from imgphyto.io.remote_store import Remote
from imgphyto.io.store_basics import Listing, explained
from imgphyto.io.urls import Place, as_os_errors, file_system, is_url
from imgphyto.records.errors import InputError, Skipped

MAX_MEMBER_BYTES = 2 << 30
_REMOTE_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True)
class Folder:
    root: Path
    # A worker on another machine has another working folder.
    _absolute: str = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_absolute", str(self.root.absolute()))

    @property
    def parent(self) -> "Folder":
        return Folder(self.root.parent)

    def describe(self, path: str) -> str:
        return str(self.root / path)

    def walk(self) -> Iterator[Listing | Skipped]:
        yield from self._walk("", ())

    def is_folder(self, path: str) -> bool:
        with explained(self.describe, path):
            return Path(self._absolute, path).is_dir()

    def is_file(self, path: str) -> bool:
        with explained(self.describe, path):
            return Path(self._absolute, path).is_file()

    def size(self, path: str) -> int:
        return self._status(path).st_size

    def version(self, path: str) -> str:
        status = self._status(path)
        return f"{status.st_size} {status.st_mtime_ns}"

    def read(self, path: str, start: int = 0, count: int = -1) -> bytes:
        with explained(self.describe, path), Path(self._absolute, path).open("rb") as file:
            file.seek(start)
            return file.read(count)

    def _status(self, path: str) -> os.stat_result:
        with explained(self.describe, path):
            # Making a Path would take longer than the call, and an archive has millions of files.
            return os.stat(f"{self._absolute}/{path}")  # noqa: PTH116

    def _walk(self, folder: str, above: tuple[Path, ...]) -> Iterator[Listing | Skipped]:
        # Links are followed, since labs build training sets from them, but not in circles.
        place = Path(self._absolute, folder).resolve()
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

    place: Place
    _absolute: Place = field(init=False, repr=False)
    _opening: int = field(default_factory=time.time_ns, repr=False, compare=False)

    def __post_init__(self) -> None:
        absolute = self.place if is_url(self.place) else Path(self.place).absolute()
        object.__setattr__(self, "_absolute", absolute)

    @property
    def root(self) -> Path:
        return store_at(self.place).root

    def describe(self, path: str) -> str:
        return f"{self.place}/{path}".rstrip("/")

    def walk(self) -> Iterator[Listing | Skipped]:
        folders = defaultdict(list)
        try:
            with explained(self.describe, ""):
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
        return self._member(path).file_size

    def version(self, path: str) -> str:
        member = self._member(path)
        return f"{member.file_size} {member.CRC}"

    def read(self, path: str, start: int = 0, count: int = -1) -> bytes:
        member = self._member(path)
        if member.file_size > MAX_MEMBER_BYTES:
            raise InputError(
                f"{self.describe(path)} unpacks to over {MAX_MEMBER_BYTES >> 30} GB, the limit."
            )
        with explained(self.describe, path), self._open()[0].open(member) as file:
            file.seek(start)
            return file.read(count)

    def _member(self, path: str) -> zipfile.ZipInfo:
        with explained(self.describe, path):
            if member := self._open()[1].get(path):
                return member
            raise FileNotFoundError("it has left the zip")

    def _open(self) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
        if isinstance(self._absolute, str):
            # Asking a server about the zip for each image in it would take most of the time.
            return _open_zip(self._absolute, self._opening)
        status = self._absolute.stat()
        return _open_zip(self._absolute, status.st_mtime_ns, status.st_size)


Store = Folder | Remote | Archive


def store_at(place: Place) -> Folder | Remote:
    return Remote(str(place).rstrip("/")) if is_url(place) else Folder(Path(place))


@lru_cache(maxsize=1)
def _open_zip(place: Place, *_version: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """Keep the last archive open, since reading its directory takes longer than an image."""
    if is_url(place):
        system, key = file_system(str(place))
        with as_os_errors():
            place = system.open(key, block_size=_REMOTE_BLOCK_BYTES)
    archive = zipfile.ZipFile(place)
    members = archive.infolist()
    return archive, {m.filename.replace("\\", "/").removeprefix("./"): m for m in members}
