"""Where a run's pictures go."""

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from imgphyto.io.table_writer import write_run_record
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError


class RunFolder:
    """Names each photo's pictures, and makes sure that no input lies where a run writes."""

    def __init__(
        self,
        folder: str | Path,
        shots: Sequence[Shot],
        inputs: Iterable[object],
        writes: Iterable[str],
    ) -> None:
        self.path = Path(folder)
        if self.path.is_file():
            raise InputError(f"{folder} is a file. Name a folder for the results.")
        written = {(self.path / name).resolve() for name in (*writes, "run.json")}
        for source in (*inputs, *(shot.source for shot in shots)):
            path = Path(source).resolve() if isinstance(source, str | Path) else None
            if path and not written.isdisjoint((path, *path.parents)):
                raise InputError(
                    f"Results in {folder} could replace {source}. Choose another folder."
                )
        for shot in shots:
            if (
                isinstance(shot.source, Path)
                and self.path.resolve() in shot.source.resolve().parents
            ):
                raise InputError(f"{folder} holds the photos. Give the results their own folder.")
            if ".." in PurePosixPath(shot.name).parts or Path(shot.name).anchor:
                raise InputError(f"{shot.name!r} cannot name a file inside {folder}.")
        stems = Counter(_stem(shot.name).casefold() for shot in shots)
        self._shared_stems = {stem for stem, count in stems.items() if count > 1}

    def begin(self) -> None:
        """Mark the folder as a run's, so that its pictures are never taken for photos."""
        self.path.mkdir(parents=True, exist_ok=True)
        write_run_record(self.path, {"finished": False})

    def picture(self, kind: str, photo: str, suffix: str) -> Path:
        """The photo's name with a new suffix, or with both if two photos differ only in that."""
        name = photo if _stem(photo).casefold() in self._shared_stems else _stem(photo)
        return self.path / kind / (name + suffix)


def _stem(name: str) -> str:
    return name.removesuffix(PurePosixPath(name).suffix)
