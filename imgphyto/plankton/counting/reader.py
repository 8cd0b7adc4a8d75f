"""One file of results, of any kind, with its images' sizes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from imgphyto.io.class_files import read_class_file
from imgphyto.plankton.counting.result_files import is_class_file
from imgphyto.plankton.counting.score_tables import read_score_table, read_sizes
from imgphyto.plankton.counting.scored import Rename, Scored, from_scores
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

# A file's pieces and unreadable features, and last of all any error that ended it.
Content = Scored | Skipped | InputError


@dataclass(frozen=True)
class Reader:
    """`features` has each bin's file of sizes."""

    rename: Rename
    features: dict[str, Path]
    needs_scores: bool

    def stream(self, source: Path | pd.DataFrame) -> Iterator[Content]:
        try:
            for piece in self._pieces(source):
                yield from self.with_sizes(piece)
        except InputError as error:
            yield error

    def whole(self, file: Path) -> list[Content]:
        return list(self.stream(file))

    def with_sizes(self, piece: Scored) -> Iterator[Scored | Skipped]:
        path = self.features.get(piece.sample)
        if path and piece.sizes is None and piece.keys.dtype != object and len(piece):
            try:
                piece = _sized(piece, path)
            except InputError as error:
                yield Skipped(path.name, str(error))
        yield piece

    def _pieces(self, source: Path | pd.DataFrame) -> Iterator[Scored]:
        if isinstance(source, pd.DataFrame) or not is_class_file(source):
            yield from read_score_table(source, self.rename, self.needs_scores)
        elif own_bin := bin_of(source.name):
            scored = from_scores(*read_class_file(source), self.rename, str(source))
            yield replace(scored, sample=own_bin)
        else:
            raise InputError(f"{source} is not named after a bin, so its sample is unknown.")


def _sized(piece: Scored, features: Path) -> Scored:
    numbers, sizes = read_sizes(features)
    if not piece.is_numbered:
        return replace(piece, keys=numbers, sizes=sizes) if len(numbers) == len(piece) else piece
    by_number = pd.DataFrame(sizes, numbers)
    sizes = by_number[~by_number.index.duplicated()].reindex(piece.keys).to_numpy()
    return replace(piece, sizes=sizes)
