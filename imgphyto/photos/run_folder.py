"""Where a run's pictures go."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from imgphyto.batch.run_folder import check_run_folder
from imgphyto.io.urls import is_url
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError

PAGE = "report.html"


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
        self._stems = picture_stems([shot.name for shot in shots])

    def picture(self, kind: str, photo: str, suffix: str) -> Path:
        return self.path / kind / (self._stems[photo] + suffix)

    def pictures_of(self, photo: str) -> list[Path]:
        return [self.picture(kind, photo, suffix) for kind, suffix in self.kinds.items()]

    def pictures_found(self) -> set[Path]:
        kinds = self.kinds.items()
        return {path for kind, suffix in kinds for path in (self.path / kind).rglob(f"*{suffix}")}

    def drop_page(self) -> None:
        """An earlier run's page must not lie beside tables that have changed."""
        (self.path / PAGE).unlink(missing_ok=True)


def picture_stems(photos: Sequence[str]) -> dict[str, str]:
    """Each photo's name without its suffix, or with it if two photos differ only in that."""
    stems = {name: name.removesuffix(PurePosixPath(name).suffix) for name in photos}
    counts = Counter(stem.casefold() for stem in stems.values())
    return {name: name if counts[stem.casefold()] > 1 else stem for name, stem in stems.items()}
