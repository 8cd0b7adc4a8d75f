"""Classified images of one sample, in one form whichever tool classified them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from imgphyto.io.ifcb_bin import image_id
from imgphyto.learn.novelty import NOVEL_FROM
from imgphyto.plankton.model import UNCLASSIFIED
from imgphyto.records.errors import InputError

Codes = NDArray[np.intp]
Rename = Callable[[str], str]

_ROUNDING = 1e-3


@dataclass(frozen=True)
class Scored:
    """`keys` are image numbers in a bin, or else ids. Negative numbers only count rows.

    `assigned` (after the tool's threshold) and `best` index `names`, whose first is always
    `unclassified`. `top` is the best class's score, or NaN. `scores`, if known, has a column for
    each of the other names. `sizes` has the equivalent diameter and the biovolume, in pixels.
    """

    sample: str
    keys: NDArray[Any]
    names: tuple[str, ...]
    assigned: Codes
    best: Codes
    top: NDArray[np.float32]
    scores: NDArray[np.float32] | None = None
    sizes: NDArray[np.float64] | None = None
    # Some classifiers score `unclassified` as a class of its own.
    unclassified_scores: NDArray[np.float32] | None = None
    novelty: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def ids(self) -> list[str]:
        if self.keys.dtype == object:
            return self.keys.tolist()
        if not self.is_numbered:
            return [f"{self.sample} row {-row}" for row in self.keys.tolist()]
        return [image_id(self.sample, number) for number in self.keys.tolist()]

    @property
    def is_numbered(self) -> bool:
        return self.keys.dtype != object and not (len(self) and self.keys[0] < 0)

    @property
    def is_thresholded(self) -> bool | None:
        """Whether `best` is only the class after a threshold. None if nothing tells."""
        if self.scores is not None or np.any(self.best != self.assigned):
            return False
        return True if np.any(self.best == 0) else None

    @property
    def is_novel(self) -> NDArray[np.bool_] | None:
        """The images left unclassified that are unlike every class."""
        return None if self.novelty is None else (self.novelty > NOVEL_FROM) & (self.assigned == 0)

    def all_scores(self) -> tuple[list[str], NDArray[np.float32]]:
        """Every class that has a score, and those scores."""
        if self.scores is None:
            return [], np.empty((len(self), 0), np.float32)
        if self.unclassified_scores is None:
            return list(self.names[1:]), self.scores
        return list(self.names), np.column_stack([self.unclassified_scores, self.scores])

    def take(self, rows: slice | NDArray[Any]) -> "Scored":
        arrays: dict[str, Any] = {
            name: a[rows] for name, a in vars(self).items() if isinstance(a, np.ndarray)
        }
        return replace(self, **arrays)

    def coded_as(self, names: tuple[str, ...]) -> "Scored":
        """Use another list of classes, which has all of these. Scores need its first ones."""
        if names[: len(self.names)] == self.names:
            return self
        place = np.array([names.index(name) for name in self.names])
        scores = None if self.scores is None else self.scores[:, np.argsort(place[1:])]
        assigned, best = place[self.assigned], place[self.best]
        return replace(self, names=names, assigned=assigned, best=best, scores=scores)


def from_scores(
    keys: NDArray[Any],
    classes: Sequence[str],
    scores: NDArray[np.float32],
    assigned: Any,
    rename: Rename,
    source: str,
) -> Scored:
    """Merged classes add their scores. `assigned` is the images' class names, or None."""
    if scores.size and not (scores.min() >= -_ROUNDING and scores.max() <= 1 + _ROUNDING):
        raise InputError(
            f"{source} has scores that are missing or outside 0 to 1. Save probabilities, "
            "not logits or percentages."
        )
    renamed, names = _renamed(tuple(classes), rename)
    if len(names) < 2:
        raise InputError(f"{source} has no scores for any class but {UNCLASSIFIED}.")
    of_unclassified = None
    if len(names) > len(renamed) and UNCLASSIFIED not in renamed:
        best, top = _winners(scores)
        best += 1
    else:
        merged = scores @ np.equal.outer(renamed, names).astype(np.float32)
        (best, top), scores = _winners(merged), merged[:, 1:]
        of_unclassified = merged[:, 0] if UNCLASSIFIED in renamed else None
    codes = best if assigned is None else _codes(assigned, names, rename)
    return Scored("", keys, names, codes, best, top, scores, None, of_unclassified)


def from_labels(keys: NDArray[Any], assigned: Any, best: Any, top: Any, rename: Rename) -> Scored:
    """For results that name each image's class but have no score for the other classes."""
    written = {*_encoded(assigned)[1], *_encoded(best)[1]}
    known = sorted({_class_name(name, rename) for name in written} - {UNCLASSIFIED})
    names, confidence = (UNCLASSIFIED, *known), np.broadcast_to(np.float32(top), len(keys))
    return Scored(
        "", keys, names, _codes(assigned, names, rename), _codes(best, names, rename), confidence
    )


def joined(pieces: list[Scored]) -> Scored:
    """One after another, with scores only if all have them."""
    names = tuple(dict.fromkeys(name for piece in pieces for name in piece.names))
    if any(piece.scores is not None and len(piece.names) < len(names) for piece in pieces):
        raise InputError("The results have different lists of classes. Use one classifier's.")
    parts = [vars(piece.coded_as(names)) for piece in pieces]
    arrays = {
        name: np.concatenate([part[name] for part in parts])
        for name in parts[0]
        if all(isinstance(part[name], np.ndarray) for part in parts)
    }
    return Scored(sample=pieces[0].sample, names=names, **arrays)


@lru_cache(maxsize=1)
def _renamed(classes: tuple[str, ...], rename: Rename) -> tuple[list[str], tuple[str, ...]]:
    """Each class's new name, and the distinct ones. A year's files all have the same list."""
    renamed = [_class_name(name, rename) for name in classes]
    return renamed, tuple(dict.fromkeys([UNCLASSIFIED, *renamed]))


def _winners(scores: NDArray[np.float32]) -> tuple[Codes, NDArray[np.float32]]:
    best = scores.argmax(1)
    return best, scores[np.arange(len(scores)), best]


def _encoded(written: Any) -> tuple[NDArray[np.int32], list[str]]:
    """Each name's place among the distinct ones. A gap is an empty name."""
    coded = pa.array(written).cast(pa.string()).fill_null("").dictionary_encode()
    return coded.indices.to_numpy(), coded.dictionary.to_pylist()


def _codes(written: Any, names: tuple[str, ...], rename: Rename) -> Codes:
    codes, distinct = _encoded(written)
    place = {name: code for code, name in enumerate(names)}
    return np.array([place.get(_class_name(name, rename), 0) for name in distinct], np.intp)[codes]


@lru_cache(maxsize=4096)
def _class_name(written: str, rename: Rename) -> str:
    name = rename(written) if written else UNCLASSIFIED
    return UNCLASSIFIED if name.lower() == UNCLASSIFIED else name
