"""Photos joined with what was marked on them, and work that runs over them."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import TypeVar

from imgphyto.batch.progress import progress_bar
from imgphyto.batch.runner import run
from imgphyto.io.labels import Labels, read_labels
from imgphyto.io.photo_files import Photos, PhotoSource, list_photos
from imgphyto.records.errors import InputError, Skipped, SkippedWarning
from imgphyto.records.marks import Mark

Result = TypeVar("Result")


@dataclass(frozen=True)
class Shot:
    """One photo, not yet read. `positions` mark the reference's patches by hand."""

    name: str
    source: PhotoSource
    labels: Sequence[Mark] = ()
    positions: Sequence[Mark] = ()


class PhotoNames:
    """Find a photo by the name that another tool gave it: any folder, letter case or suffix."""

    def __init__(self, names: Iterable[str]) -> None:
        self._by_stem = defaultdict(list)
        for name in names:
            self._by_stem[_path(name).stem].append(name)

    def matches(self, written: str) -> list[str]:
        """The photos that fit best. More than one means that the name is ambiguous."""
        path = _path(written)
        names = self._by_stem.get(path.name) or self._by_stem.get(path.stem, [])

        def likeness(name: str) -> tuple[bool, int, bool]:
            own = _path(name)
            folders = list(zip(own.parts[-2::-1], path.parts[-2::-1], strict=False))
            shared = next((i for i, (a, b) in enumerate(folders) if a != b), len(folders))
            return name == written, shared, own.suffix == path.suffix

        best = max(map(likeness, names), default=None)
        return [name for name in names if likeness(name) == best]


def gather(
    photos: Photos, labels: Labels | None = None, positions: Labels | None = None
) -> tuple[list[Shot], list[Skipped]]:
    """List the photos with their marks. Marks that belong to none of them are skipped."""
    sources = list_photos(photos)
    names = PhotoNames(sources)
    labelled, no_photo = _by_photo(labels, names, "labels")
    placed, no_place = _by_photo(positions, names, "positions")
    shots = [Shot(name, source, labelled[name], placed[name]) for name, source in sources.items()]
    return shots, no_photo + no_place


def over_shots(
    function: Callable[[Shot], Result], shots: Sequence[Shot], doing: str, workers: int | None
) -> Iterator[Result | Skipped]:
    """Yield each shot's result in order, or why it has none."""
    with progress_bar(doing, len(shots)) as advance:
        for result in run(partial(_attempt, function), shots, workers=workers):
            advance(1)
            yield result


def warn_of(skipped: list[Skipped]) -> list[Skipped]:
    skipped = list(dict.fromkeys(skipped))
    if skipped:
        message = f"Skipped {len(skipped):,}; see `skipped`. The first: {skipped[0].reason}"
        warnings.warn(message, SkippedWarning, stacklevel=3)
    return skipped


def _attempt(function: Callable[[Shot], Result], shot: Shot) -> Result | Skipped:
    try:
        return function(shot)
    except InputError as error:
        return Skipped(shot.name, str(error))


def _by_photo(
    source: Labels | None, names: PhotoNames, what: str
) -> tuple[dict[str, list[Mark]], list[Skipped]]:
    as_written, found, skipped = defaultdict(list), defaultdict(list), []
    for mark in [] if source is None else read_labels(source):
        as_written[mark.photo].append(mark)
    for written, marks in as_written.items():
        match names.matches(written):
            case [name]:
                found[name] += marks
            case several:
                cause = f"could be {' or '.join(several)}" if several else "is not among the photos"
                skipped.append(Skipped(written, f"{written} has {len(marks)} {what} but {cause}."))
    return found, skipped


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.strip().replace("\\", "/").casefold())
