"""Where a run's pictures go."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from imgphyto.batch.run_folder import check_run_folder
from imgphyto.io.urls import is_url
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError

PAGE = "report.html"


class RunFolder:
    """Names each photo's pictures, and makes sure that a run replaces no file of the user's.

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
        if not (self.path / "run.json").exists():
            for name in (*kinds, *tables):
                if (path := self.path / name).is_file() or any(path.glob("*")):
                    raise InputError(
                        f"{folder} has its own {name}, which results would replace. "
                        "Give the results their own folder."
                    )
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
    """Each photo's name without its suffix, or with it if two photos differ only in that.

    Names that a disk could still confuse, such as by letter case, are numbered.
    """
    stems = {name: name.removesuffix(PurePosixPath(name).suffix) for name in photos}
    counts = Counter(map(_on_disk, stems.values()))
    taken: Counter[str] = Counter()
    for name in photos:
        stem = name if counts[_on_disk(stems[name])] > 1 else stems[name]
        taken[key := _on_disk(stem)] += 1
        stems[name] = stem if taken[key] == 1 else f"{stem}~{taken[key]}"
    return stems


def _on_disk(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()
