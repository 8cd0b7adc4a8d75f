"""Reading results from files and folders, each image once."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imgphyto.batch.runner import run
from imgphyto.plankton.counting.provenance import Provenance
from imgphyto.plankton.counting.reader import Content, Reader
from imgphyto.plankton.counting.result_files import find_result_files, is_class_file
from imgphyto.plankton.counting.score_tables import NotResults
from imgphyto.plankton.counting.scored import Rename, Scored
from imgphyto.plankton.discovery import Inputs, as_list
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

_MOST_IMAGES_IN_A_BIN = 10_000_000
# A worker returns a file whole, so larger ones are streamed by the caller.
_MOST_BYTES_FOR_A_WORKER = 32 << 20


@dataclass
class Results:
    """Iterate to read, which fills `skipped`, `repeated` (samples met twice) and `flags`."""

    sources: list[Path | pd.DataFrame]
    reader: Reader
    named: set[Path]
    provenance: Provenance
    skipped: list[Skipped]
    workers: int | None
    repeated: set[str] = field(default_factory=set)
    flags: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def find(
        cls, inputs: Inputs, rename: Rename, workers: int | None = 1, *, needs_scores: bool = True
    ) -> "Results":
        items = [inputs] if isinstance(inputs, pd.DataFrame) else as_list(inputs)
        paths = [Path(item) for item in items if not isinstance(item, pd.DataFrame)]
        frames = [item for item in items if isinstance(item, pd.DataFrame)]
        scores, features, skipped = find_result_files(paths)
        reader, provenance = Reader(rename, features, needs_scores), Provenance(scores)
        skipped += provenance.unfinished
        return cls([*frames, *scores], reader, set(paths), provenance, skipped, workers)

    def holds(self, path: str | Path) -> bool:
        """Tell whether `path` is one of the files that are read."""
        return Path(path).exists() and Path(path).resolve() in self._resolved_files

    def __iter__(self) -> Iterator[Scored]:
        seen, found = _Seen(), False
        for file, content in self._contents():
            own_bin = bin_of(file.name) if file else None
            if own_bin and own_bin in seen:
                self.repeated.add(own_bin)
                continue
            try:
                for piece in self._sound(content):
                    is_new, found = seen.add(piece), True
                    self.provenance.was_read(file, piece)
                    if not is_new.all():
                        self.repeated.add(piece.sample)
                    yield piece if is_new.all() else piece.take(is_new)
            except InputError as error:
                if not (isinstance(error, NotResults) and file and file not in self.named):
                    self.provenance.failed(file)
                    self.skipped.append(Skipped(own_bin or getattr(file, "name", ""), str(error)))
        if not found:
            places = ", ".join(sorted(map(str, self.named))[:5]) or "the input"
            raise InputError(
                self.skipped[0].reason
                if self.skipped
                else f"No classified images were found in {places}. Name the output of `classify`, "
                "or class files (.h5, .mat, .csv). To count annotations instead, use --manual."
            )

    @cached_property
    def _resolved_files(self) -> set[Path]:
        files = [*self.sources, *self.reader.features.values()]
        return {file.resolve() for file in files if isinstance(file, Path)}

    def _contents(self) -> Iterator[tuple[Path | None, Iterable[Content]]]:
        """Workers read each bin's first file, unless sending it here would take as long."""
        files = [source for source in self.sources if isinstance(source, Path)]
        firsts = {bin_of(file.name) or file: file for file in reversed(files)}
        slow = {
            file
            for name, file in firsts.items()
            if (not is_class_file(file) or name in self.reader.features)
            and file.is_file()
            and file.stat().st_size <= _MOST_BYTES_FOR_A_WORKER
        }
        ahead = run(self.reader.whole, filter(slow.__contains__, files), workers=self.workers)
        with closing(ahead):
            for source in self.sources:
                file = source if isinstance(source, Path) else None
                yield file, next(ahead) if file in slow else self.reader.stream(source)

    def _sound(self, content: Iterable[Content]) -> Iterator[Scored]:
        for item in content:
            if isinstance(item, InputError):
                raise item
            if isinstance(item, Skipped):
                self.skipped.append(item)
            else:
                yield item


class _Seen:
    """The images read so far. A bin's take one bit each, so that a year of them stays small."""

    def __init__(self) -> None:
        self._numbers: dict[str, NDArray[np.uint8]] = {}
        self._ids: dict[str, set[str]] = defaultdict(set)

    def __contains__(self, sample: str) -> bool:
        return sample in self._numbers

    def add(self, piece: Scored) -> NDArray[np.bool_]:
        """Tell which of the images are new."""
        if piece.keys.dtype == object:
            known = self._ids[piece.sample]
            is_new = np.array([id_ not in known for id_ in piece.keys], bool)
            known.update(piece.keys)
        else:
            numbers = np.abs(piece.keys)
            if (highest := numbers.max(initial=0)) > _MOST_IMAGES_IN_A_BIN:
                raise InputError(f"The results of {piece.sample} have an image number {highest}.")
            before = self._numbers.get(piece.sample, np.zeros(1, np.uint8))
            bits = np.unpackbits(before, count=max(8 * len(before), highest + 1))
            is_new = bits[numbers] == 0
            bits[numbers] = 1
            self._numbers[piece.sample] = np.packbits(bits)
            if np.all(numbers[1:] > numbers[:-1]):
                return is_new
        return is_new & ~pd.Index(piece.keys).duplicated()
