"""A folder to write in, on disk or at a URL. Paths inside it use forward slashes."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from imgphyto.io.atomic import whole_file
from imgphyto.io.urls import Place, as_os_errors, file_system, is_url

# Object stores move a file by copying it, and answer slowly.
_MOVES_AT_ONCE = 32


class Directory:
    def __init__(self, place: Place) -> None:
        self.is_local = not is_url(place)
        # A worker on another machine has another working folder.
        self.place = str(Path(place).absolute()) if self.is_local else str(place).rstrip("/")

    def names(self, folder: str) -> list[str]:
        """What a subfolder holds, which is nothing if it is missing."""
        with self._at(folder, "listed") as (system, key), suppress(FileNotFoundError):
            if self.is_local:
                return sorted(path.name for path in Path(key).iterdir())
            system.invalidate_cache(key)
            return sorted(path.rpartition("/")[2] for path in system.ls(key, detail=False))
        return []

    def read(self, path: str) -> bytes | None:
        with self._at(path, "read") as (system, key), suppress(FileNotFoundError):
            return system.cat_file(key)
        return None

    def write(self, path: str, content: bytes) -> None:
        """The file appears whole or not at all, even if the power fails."""
        with self._at(path, "written") as (system, key):
            if not self.is_local:
                system.pipe_file(key, content)
                return
            with whole_file(key, drafts=Path(self.place)) as draft, draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())

    def create(self, path: str, content: bytes) -> bool:
        """Write a file unless it exists, in one step, and tell whether it was written."""
        try:
            with self._at(path, "written") as (system, key):
                system.pipe_file(key, content, mode="create")
        except OSError:
            # S3's refusal is a failed precondition, and not a FileExistsError.
            if self.read(path) is None:
                raise
            return False
        return True

    def remove(self, path: str) -> None:
        with self._at(path, "removed") as (system, key), suppress(FileNotFoundError):
            system.rm_file(key)

    def move(self, targets: Mapping[str, str]) -> None:
        with ThreadPoolExecutor(1 if self.is_local else _MOVES_AT_ONCE) as threads:
            list(threads.map(self._move, targets, targets.values()))

    def _move(self, path: str, target: str) -> None:
        with self._at(path, "moved") as (system, old), self._at(target, "written") as (_, new):
            if self.is_local:
                Path(new).parent.mkdir(parents=True, exist_ok=True)
                Path(old).replace(new)
            else:
                system.cp_file(old, new)
                system.rm_file(old)

    @contextmanager
    def _at(self, path: str, done: str) -> Iterator[tuple[Any, str]]:
        place = f"{self.place}/{path}"
        try:
            with as_os_errors():
                yield file_system(place)
        except OSError as error:
            raise OSError(f"{place} cannot be {done}: {error.strerror or error}.") from error
