"""Finding the images that kill workers, so that all the others still get done."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from imgphyto.batch.workers import WorkerDied
from imgphyto.plankton.discovery import split
from imgphyto.plankton.sources import Images
from imgphyto.records.errors import Skipped

Result = TypeVar("Result")

# A death costs a new worker, which is as dear as a thousand images, so cut finely.
_CUTS = 16


def around_crashes(
    images: Images | Skipped, attempt: Callable[[Images | Skipped], Result]
) -> Iterator[Result]:
    """Attempt ever smaller pieces, in order. An image that kills by itself goes in as `Skipped`."""
    if isinstance(images, Skipped) or not images.ids:
        yield attempt(images)
        return
    for piece in split(images, -(-len(images.ids) // _CUTS)):
        try:
            yield attempt(piece)
        except WorkerDied as death:
            id_, *others = piece.ids
            if others:
                yield from around_crashes(piece, attempt)
            else:
                yield attempt(Skipped(id_, f"{id_} was passed over. {death}"))
