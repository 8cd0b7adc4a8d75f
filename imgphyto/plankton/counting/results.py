"""Finding results in files and folders, and reading each image once."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from imgphyto.io.class_files import read_class_file
from imgphyto.io.stores import Folder
from imgphyto.plankton.counting.score_tables import NotResults, read_score_table, read_sizes
from imgphyto.plankton.counting.scored import Rename, Scored, from_scores
from imgphyto.plankton.discovery import Inputs, as_list, is_path
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

# Of two files for one bin, the one whose suffix comes first here is used.
_SUFFIXES = (".parquet", ".h5", ".mat", ".csv", ".tsv", ".xlsx")
_FEATURES = re.compile(r"(?:_fea(?:tures)?_v(\d+)|\.feat)\.csv$", re.IGNORECASE)
_MOST_IMAGES_IN_A_BIN = 10_000_000


@dataclass
class Results:
    """Iterate to read, which fills `skipped`, `repeated` (samples met twice) and `flags`."""

    sources: list[Path | pd.DataFrame]
    rename: Rename
    features: dict[str, Path]
    named: set[Path]
    models: set[str]
    skipped: list[Skipped]
    repeated: set[str] = field(default_factory=set)
    flags: dict[str, list[str]] = field(default_factory=dict)
    needs_scores: bool = True

    @classmethod
    def find(cls, inputs: Inputs, rename: Rename) -> "Results":
        items = [inputs] if isinstance(inputs, pd.DataFrame) else as_list(inputs)
        paths = [Path(item) for item in items if not isinstance(item, pd.DataFrame)]
        frames = [item for item in items if isinstance(item, pd.DataFrame)]
        found = [item for path in paths for item in _files_at(path)]
        files = [item for item in found if isinstance(item, Path)]
        skipped = [item for item in found if isinstance(item, Skipped)]
        versions = {path: int(m[1] or 0) for path in files if (m := _FEATURES.search(path.name))}
        features = {
            str(bin_of(path.name)): path for path in sorted(versions, key=versions.__getitem__)
        }
        scores = sorted((path for path in dict.fromkeys(files) if path not in versions), key=_order)
        models = {model for path in paths if isinstance(model := record_of(path).get("model"), str)}
        return cls([*frames, *scores], rename, features, set(paths), models, skipped)

    @cached_property
    def paths(self) -> set[Path]:
        return {source.resolve() for source in self.sources if isinstance(source, Path)}

    def __iter__(self) -> Iterator[Scored]:
        seen, found = _Seen(), False
        for source in self.sources:
            own_bin = bin_of(source.name) if isinstance(source, Path) else None
            if own_bin and own_bin in seen:
                self.repeated.add(own_bin)
                continue
            try:
                for piece in self._read(source, own_bin):
                    is_new, found = seen.add(piece), True
                    if not is_new.all():
                        self.repeated.add(piece.sample)
                        piece = piece.take(is_new)
                    yield self._with_sizes(piece)
            except InputError as error:
                is_stray = isinstance(source, Path) and source not in self.named
                if not (is_stray and isinstance(error, NotResults)):
                    self.skipped.append(Skipped(own_bin or getattr(source, "name", ""), str(error)))
        if not found:
            raise self.nothing_read()

    def nothing_read(self) -> InputError:
        places = ", ".join(sorted(map(str, self.named))[:5]) or "the input"
        return InputError(
            self.skipped[0].reason
            if self.skipped
            else f"No classified images were found in {places}. Name the output of `classify`, or "
            "class files (.h5, .mat, .csv). To count annotations instead, use --manual."
        )

    def _read(self, source: Path | pd.DataFrame, own_bin: str | None) -> Iterator[Scored]:
        if isinstance(source, pd.DataFrame) or source.suffix.lower() not in (".h5", ".mat"):
            yield from read_score_table(source, self.rename, self.needs_scores)
        elif own_bin is None:
            raise InputError(f"{source} is not named after a bin, so its sample is unknown.")
        else:
            scored = from_scores(*read_class_file(source), self.rename, str(source))
            yield replace(scored, sample=own_bin)

    def _with_sizes(self, piece: Scored) -> Scored:
        path = self.features.get(piece.sample)
        if piece.sizes is not None or path is None or piece.keys.dtype == object or not len(piece):
            return piece
        try:
            numbers, sizes = read_sizes(path)
        except InputError as error:
            self.skipped.append(Skipped(path.name, str(error)))
            return piece
        if not piece.is_numbered:
            return (
                replace(piece, keys=numbers, sizes=sizes) if len(numbers) == len(piece) else piece
            )
        by_number = pd.DataFrame(sizes, numbers)
        return replace(
            piece, sizes=by_number[~by_number.index.duplicated()].reindex(piece.keys).to_numpy()
        )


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
        return is_new & ~pd.Index(piece.keys).duplicated()


def _files_at(path: Path) -> Iterator[Path | Skipped]:
    if not path.is_dir():
        yield path if path.exists() else Skipped(str(path), f"{path} does not exist.")
        return
    # A run folder has other tables beside its images.
    root = path / "images" if (path / "run.json").exists() and (path / "images").is_dir() else path
    for listing in Folder(root).walk():
        if isinstance(listing, Skipped):
            yield listing
            continue
        for name in listing[1]:
            suffix, lowered = Path(name).suffix.lower(), name.lower()
            # Annotations and multi-blob features are named after their bins too.
            is_other = "multiblob" in lowered or (
                suffix in (".mat", ".h5") and "_class" not in lowered
            )
            if suffix in _SUFFIXES and not is_other:
                yield root / listing[0] / name


def _order(path: Path) -> tuple[str, int]:
    suffix = path.suffix.lower()
    return bin_of(path.name) or "", _SUFFIXES.index(suffix) if suffix in _SUFFIXES else len(
        _SUFFIXES
    )


def record_of(results: Any) -> dict[str, Any]:
    """What a command recorded in or beside its results, if anything."""
    if not is_path(results):
        return {}
    path = Path(results, "run.json") if Path(results).is_dir() else Path(f"{results}.run.json")
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
