"""Finding the files that hold results, and the features files beside them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from imgphyto.batch.parts import RESULTS
from imgphyto.io.stores import Folder
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import Skipped

# Of two files for one bin, the one whose suffix comes first here is used.
_SUFFIXES = (".parquet", ".h5", ".mat", ".csv", ".tsv", ".xlsx")
_FEATURES = re.compile(r"(?:_fea(?:tures)?_v(\d+)|\.feat)\.csv$", re.IGNORECASE)


class ResultFiles(NamedTuple):
    """`scores` are in the order of reading. `features` has each bin's newest version."""

    scores: list[Path]
    features: dict[str, Path]
    skipped: list[Skipped]


def find_result_files(paths: list[Path]) -> ResultFiles:
    found = [item for path in paths for item in _files_at(path)]
    files = [item for item in found if isinstance(item, Path)]
    versions = {path: int(m[1] or 0) for path in files if (m := _FEATURES.search(path.name))}
    return ResultFiles(
        sorted((path for path in dict.fromkeys(files) if path not in versions), key=_order),
        {str(bin_of(path.name)): path for path in sorted(versions, key=versions.__getitem__)},
        [item for item in found if isinstance(item, Skipped)],
    )


def is_class_file(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".mat")


def _files_at(path: Path) -> Iterator[Path | Skipped]:
    if not path.is_dir():
        yield path if path.exists() else Skipped(str(path), f"{path} does not exist.")
        return
    # A run folder has other tables beside its images.
    root = path / RESULTS if (path / "run.json").exists() and (path / RESULTS).is_dir() else path
    for listing in Folder(root).walk():
        if isinstance(listing, Skipped):
            yield listing
            continue
        for file in (root / (listing[0] + name) for name in listing[1]):
            name = file.name.lower()
            # Annotations and multi-blob features are named after their bins too.
            is_other = "multiblob" in name or (is_class_file(file) and "_class" not in name)
            if name.endswith(_SUFFIXES) and not is_other:
                yield file


def _order(path: Path) -> tuple[str, int]:
    suffix = path.suffix.lower()
    return bin_of(path.name) or "", (*_SUFFIXES, suffix).index(suffix)
