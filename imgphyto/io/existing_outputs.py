"""An output replaces an earlier, unedited one, and never an input or any other file."""

import json
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from imgphyto.io.table_writer import check_table_path, record_place
from imgphyto.records.errors import InputError

# A file's record is written just after it. Copying the two may take a moment.
_EDITED_AFTER_S = 30
_UNREADABLE = (AttributeError, LookupError, OSError, TypeError, ValueError, zipfile.BadZipFile)


def check_table_output(path: str | Path, *inputs: object) -> None:
    """Call it before any long work."""
    check_recorded_output(check_table_path(path), *inputs)


def check_recorded_output(path: str | Path, *inputs: object) -> None:
    """For a file that `write_run_record` follows."""
    refuse_overwriting_input(path, *inputs)
    refuse_replacing(path, _is_as_recorded)


def check_model_output(path: str | Path, kind: str, *inputs: object) -> None:
    refuse_overwriting_input(path, *inputs)
    refuse_replacing(path, lambda model: _model_kind(model) == kind)


def refuse_overwriting_input(output: str | Path, *inputs: object) -> None:
    """Stop before `output` replaces one of the `inputs`. Inputs that are not paths are ignored."""
    target = Path(output).resolve()
    if any(isinstance(item, str | Path) and Path(item).resolve() == target for item in inputs):
        raise InputError(f"{output} is also an input. Choose another name for the output.")


def refuse_replacing(path: str | Path, is_earlier_output: Callable[[Path], bool]) -> None:
    """A file that `is_earlier_output` cannot read is not one. An empty file holds nothing."""
    if not Path(path).is_file() or not Path(path).stat().st_size:
        return
    with suppress(*_UNREADABLE):
        if is_earlier_output(Path(path)):
            return
    raise InputError(
        f"{path} exists, and is not an earlier output as imgphyto wrote it. "
        "Delete it, or write elsewhere."
    )


def is_our_zip(path: Path) -> bool:
    """We leave the date out of a zip's entries, so that equal input gives equal files."""
    with zipfile.ZipFile(path) as archive:
        return all(entry.date_time == zipfile.ZipInfo().date_time for entry in archive.infolist())


def _is_as_recorded(output: Path) -> bool:
    record, status = Path(record_place(output)), output.stat()
    is_resized = json.loads(record.read_bytes()).get("bytes", status.st_size) != status.st_size
    return not is_resized and status.st_mtime <= record.stat().st_mtime + _EDITED_AFTER_S


def _model_kind(model: Path) -> str:
    with zipfile.ZipFile(model) as archive:
        return json.loads(archive.read("model.json"))["kind"]
