"""An output replaces an earlier one of its kind, and never an input or any other file."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import pyarrow.parquet

from imgphyto.io.atomic import refuse_overwriting_input
from imgphyto.io.table_writer import check_table_path
from imgphyto.records.errors import InputError

_MOST_HEADER_BYTES = 1 << 20
# A table's record is written just after it. Copying the two may take a moment.
_EDITED_AFTER_S = 30


def check_table_output(path: str | Path, telltale: str, *inputs: object) -> None:
    """`telltale` is a column that only this kind of table has. Call it before any long work."""
    refuse_overwriting_input(check_table_path(path), *inputs)
    refuse_replacing(path, lambda table: telltale in _titles(table))
    table, record = Path(path), Path(f"{path}.run.json")
    is_recorded = table.is_file() and record.is_file()
    if is_recorded and table.stat().st_mtime > record.stat().st_mtime + _EDITED_AFTER_S:
        raise InputError(f"{path} was changed after it was written. Delete it, or write elsewhere.")


def check_model_output(path: str | Path, kind: str, *inputs: object) -> None:
    refuse_overwriting_input(path, *inputs)
    refuse_replacing(path, lambda model: _model_kind(model) == kind)


def refuse_replacing(path: str | Path, is_earlier_output: Callable[[Path], bool]) -> None:
    """A file that `is_earlier_output` cannot read is not one. An empty file holds nothing."""
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return
    with suppress(OSError, ValueError, LookupError, TypeError, zipfile.BadZipFile):
        if is_earlier_output(Path(path)):
            return
    raise InputError(
        f"{path} exists, and is not an earlier output of this kind. Delete it, or write elsewhere."
    )


def is_our_zip(path: Path) -> bool:
    """We leave the date out of a zip's entries, so that equal input gives equal files."""
    with zipfile.ZipFile(path) as archive:
        return all(entry.date_time == zipfile.ZipInfo().date_time for entry in archive.infolist())


def _titles(table: Path) -> list[str]:
    if table.suffix.lower() == ".parquet":
        return pyarrow.parquet.read_schema(table).names
    with table.open(encoding="utf-8") as file:
        return [title.strip('"\n') for title in file.readline(_MOST_HEADER_BYTES).split(",")]


def _model_kind(model: Path) -> str:
    with zipfile.ZipFile(model) as archive:
        return json.loads(archive.read("model.json"))["kind"]
