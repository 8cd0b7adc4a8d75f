"""What the records of `classify` say about results: their model, and where they lack images."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from imgphyto.batch.parts import RESULTS
from imgphyto.io.images import IMAGE_SUFFIXES
from imgphyto.io.table_writer import record_place
from imgphyto.plankton.class_map import ClassMap
from imgphyto.plankton.counting.result_files import is_class_file
from imgphyto.plankton.counting.scored import Scored
from imgphyto.plankton.discovery import is_path
from imgphyto.plankton.sources import bin_of
from imgphyto.records.errors import InputError, Skipped

_WRITE_RESULTS = (None, "plankton classify", "plankton export")


class Provenance:
    """Tell it what is read and what fails. `short` has the samples that may lack images."""

    def __init__(self, files: Iterable[Path]) -> None:
        self.models: set[str] = set()
        self.trained_with = ClassMap()
        self.short: set[str] = set()
        self.unfinished: list[Skipped] = []
        self._gaps: set[str | None] = set()
        self._broken: set[Path | None] = set()
        self._samples_of: dict[Path | None, set[str]] = defaultdict(set)
        tables = [file for file in files if not is_class_file(file)]
        for output in dict.fromkeys([*tables, *filter(None, map(_run_folder, tables))]):
            if (record := record_of(output)).get("command") in _WRITE_RESULTS:
                self._take(output, record)

    def one_model(self) -> str | None:
        """The hash of the model behind all the results, if it is one of ours."""
        if len(self.models) > 1:
            raise InputError(
                f"The results come from several models: {', '.join(sorted(self.models))}. "
                "Their counts cannot be compared. Name the results of one."
            )
        return next(iter(self.models), None)

    def was_read(self, file: Path | None, piece: Scored) -> None:
        self._samples_of[whole := _whole(file)].add(piece.sample)
        place = _place(piece.keys[0]) if piece.keys.dtype == object and len(piece) else piece.sample
        is_incomplete = file is not None and file.name.endswith(".incomplete.parquet")
        if is_incomplete or whole in self._broken or place in self._gaps:
            self.short.add(piece.sample)

    def failed(self, file: Path | None) -> None:
        self._broken.add(whole := _whole(file))
        self.short |= self._samples_of[whole]

    def _take(self, output: Path, record: dict[str, Any]) -> None:
        if isinstance(record.get("model"), str):
            self.models.add(record["model"])
        self.trained_with.renames.update(record.get("class_map", {}))
        if record.get("finished") is False:
            self._broken.add(output)
            reason = f"The run in {output} has not finished. Let `classify` finish it."
            self.unfinished.append(Skipped(str(output), reason))
        self.short.update(record.get("short_samples", []))
        for skipped in record.get("skipped", []):
            # The first copy of a bin was classified whole.
            if "is a second copy" not in skipped["reason"]:
                self._gaps.add(_place(skipped["item"]))
        self._gaps.discard(None)


def record_of(results: Any) -> dict[str, Any]:
    """What a command recorded in or beside its results, if anything."""
    if not is_path(results):
        return {}
    try:
        return dict(json.loads(Path(record_place(results)).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _run_folder(file: Path) -> Path | None:
    return file.parent.parent if file.parent.name == RESULTS else None


def _whole(file: Path | None) -> Path | None:
    """A bin's part is all of its sample, but a folder's images may be spread over the whole run."""
    return file if file is None or bin_of(file.name) else _run_folder(file) or file


def _place(id_: str) -> str | None:
    """The bin or folder of an image. The top folder's sample has a name that its ids lack."""
    path = PurePosixPath(id_)
    return bin_of(id_) or (f"{path.parent}/" if path.suffix.lower() in IMAGE_SUFFIXES else None)
