"""Photos joined with what was marked on them, and work that runs over them."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from imgphyto.batch.progress import progress_bar
from imgphyto.batch.runner import Scheduler, run
from imgphyto.io.labels import Labels, read_labels
from imgphyto.io.photo_files import Photos, PhotoSource, list_photos
from imgphyto.photos.names import match_names
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.marks import Mark

Result = TypeVar("Result")


@dataclass(frozen=True)
class Shot:
    """One photo, not yet read. `positions` mark the reference's patches by hand."""

    name: str
    source: PhotoSource
    labels: Sequence[Mark] = ()
    positions: Sequence[Mark] = ()


def gather(
    photos: Photos, labels: Labels | None = None, positions: Labels | None = None
) -> tuple[list[Shot], list[Skipped]]:
    """List the photos with their marks. Marks that belong to none of them are skipped."""
    sources = list_photos(photos)
    labelled, no_photo = _by_photo(labels, sources, "labels")
    placed, no_place = _by_photo(positions, sources, "positions")
    shots = [Shot(name, source, labelled[name], placed[name]) for name, source in sources.items()]
    return shots, no_photo + no_place


def over_shots(
    function: Callable[[Shot], Result],
    shots: Sequence[Shot],
    doing: str,
    workers: int | None,
    scheduler: Scheduler = None,
) -> Iterator[Result | Skipped]:
    """Yield each shot's result in order, or why it has none."""
    results: Iterator[Result | Skipped] = run(
        partial(_attempt, function),
        shots,
        workers=workers,
        scheduler=scheduler,
        rescue=lambda shot, _: passed_over(shot),
    )
    with progress_bar(doing, len(shots), "photos") as advance:
        for result in results:
            advance(1)
            yield result


def passed_over(shot: Shot) -> Skipped:
    return Skipped(shot.name, f"{shot.name} was passed over, since two workers died on it.")


def _attempt(function: Callable[[Shot], Result], shot: Shot) -> Result | Skipped:
    try:
        return function(shot)
    except InputError as error:
        return Skipped(shot.name, str(error))


def _by_photo(
    source: Labels | None, photos: Mapping[str, PhotoSource], what: str
) -> tuple[dict[str, list[Mark]], list[Skipped]]:
    marks = [] if source is None else read_labels(source)
    matches = match_names((mark.photo for mark in marks), photos)
    found: dict[str, list[Mark]] = defaultdict(list)
    for mark in marks:
        if len(matches[mark.photo]) == 1:
            found[matches[mark.photo][0]].append(mark)
    skipped = []
    for written, names in matches.items():
        if len(names) != 1:
            cause = f"could be {' or '.join(names)}" if names else "is not among the photos"
            skipped.append(Skipped(written, f"{written} has {what} but {cause}."))
    return found, skipped
