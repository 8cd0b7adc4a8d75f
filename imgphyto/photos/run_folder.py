"""Where a run's pictures go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from imgphyto.batch.run_folder import check_run_folder
from imgphyto.io.urls import is_url
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError


class RunFolder:
    """Names each photo's pictures, and makes sure that no input lies where a run writes.

    `kinds` gives each subfolder of pictures and their suffix, and `tables` the other files.
    """

    def __init__(
        self,
        folder: str | Path,
        shots: Sequence[Shot],
        inputs: Iterable[object],
        kinds: Mapping[str, str],
        tables: Sequence[str],
    ) -> None:
        if is_url(folder):
            raise InputError(f"{folder} is a URL. Photos and their results must be on a disk.")
        self.path, self.kinds, self.tables = Path(folder).resolve(), kinds, tables
        if self.path.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the results.")
        check_run_folder(folder, (*inputs, *(shot.source for shot in shots)), (*kinds, *tables))
        for shot in shots:
            if isinstance(shot.source, Path) and self.path in shot.source.resolve().parents:
                raise InputError(f"{folder} holds the photos. Give the results their own folder.")
            if ".." in PurePosixPath(shot.name).parts or Path(shot.name).anchor:
                raise InputError(f"{shot.name!r} cannot name a file inside {folder}.")
        stems = Counter(_stem(shot.name).casefold() for shot in shots)
        self._shared_stems = {stem for stem, count in stems.items() if count > 1}

    def picture(self, kind: str, photo: str, suffix: str) -> Path:
        """The photo's name with a new suffix, or with both if two photos differ only in that."""
        name = photo if _stem(photo).casefold() in self._shared_stems else _stem(photo)
        return self.path / kind / (name + suffix)

    def pictures_of(self, photo: str) -> list[Path]:
        return [self.picture(kind, photo, suffix) for kind, suffix in self.kinds.items()]

    def pictures_found(self) -> set[Path]:
        kinds = self.kinds.items()
        return {path for kind, suffix in kinds for path in (self.path / kind).rglob(f"*{suffix}")}


def _stem(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)
