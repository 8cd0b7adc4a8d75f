"""One pass over results of any size: how many images each class has, and a few to show."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from imgphyto.plankton.counting.results import Results
from imgphyto.plankton.counting.scored import Scored
from imgphyto.plankton.discovery import Inputs

# A gallery takes this many from each of a few samples, so that few bins have to be opened.
_FROM_ONE_SAMPLE = 6


class Example(NamedTuple):
    """Those with the lowest `lot` are shown."""

    lot: float
    id: str
    probability: float


def brief_results(results: Inputs, workers: int | None = 1) -> Results:
    return Results.find(results, str, workers, needs_scores=False)


@dataclass
class Census:
    """`images` and `examples` are by class. Examples are drawn at random, the same every time."""

    images: Counter[str] = field(default_factory=Counter)
    samples: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))

    @classmethod
    def take(cls, results: Iterable[Scored], per_class: int) -> "Census":
        census, rng = cls(), np.random.default_rng(0)
        for piece in results:
            census.samples[piece.sample] += len(piece)
            counts, lot = np.bincount(piece.assigned), rng.random()
            for code in np.flatnonzero(counts).tolist():
                name = piece.names[code]
                census.images[name] += int(counts[code])
                kept = census.examples[name]
                if len(kept) == per_class and kept[-1].lot < lot:
                    continue
                rows = rng.permutation(np.flatnonzero(piece.assigned == code))[:per_class]
                lots = lot + np.arange(len(rows)) // _FROM_ONE_SAMPLE
                ids = replace(piece, keys=piece.keys[rows]).ids
                kept += map(Example, lots.tolist(), ids, piece.top[rows].tolist())
                kept[:] = sorted(kept)[:per_class]
        return census
