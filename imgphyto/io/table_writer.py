"""Result tables as CSV or Parquet, written in pieces so that memory stays flat."""

import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from imgphyto import __version__
from imgphyto.io.atomic import whole_file
from imgphyto.records.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

# Text that a spreadsheet would run as a formula; signed numbers are harmless.
_TRIGGERS, _SIGNS = "=@\t\r", "+-"
_FORMULA_START = rf"^([{_TRIGGERS}]|[{_SIGNS}].*[^\d.])"


def write_table(table: "pd.DataFrame", path: str | Path) -> None:
    """Write a DataFrame, without its index, in the format that the suffix names."""
    with table_writer(path) as append:
        append(pa.Table.from_pandas(table, preserve_index=False))


@contextmanager
def table_writer(path: str | Path) -> Iterator[Callable[[pa.Table], None]]:
    """Yield a function that appends rows. The file appears when the block ends without error."""
    is_csv = check_table_path(path).suffix.lower() == ".csv"
    with whole_file(path) as draft, ExitStack() as stack:
        writer = None

        def append(rows: pa.Table) -> None:
            nonlocal writer
            if is_csv:
                rows = _without_formulas(rows)
            if writer is None:
                opener = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
                # A CSV writer leaves its file open, and Windows cannot rename an open file.
                file = stack.enter_context(pa.OSFile(str(draft), "wb"))
                writer = stack.enter_context(opener(file, rows.schema))
            writer.write_table(rows)

        yield append


def names_a_table(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".csv", ".parquet")


def check_table_path(path: str | Path) -> Path:
    """Refuse a table name that cannot be written. Call it before any long work."""
    if not names_a_table(path):
        raise InputError(f"{path} must end in .csv or .parquet.")
    return Path(path)


def record_place(output: str | Path) -> str:
    """`run.json` inside a folder, or `<name>.run.json` beside a file."""
    return f"{output}/run.json" if Path(output).is_dir() else f"{output}.run.json"


def write_run_record(output: str | Path, record: Mapping[str, Any]) -> None:
    """Record what made `output`, and a file's size, which shows later if it was edited."""
    size = {"bytes": Path(output).stat().st_size} if Path(output).is_file() else {}
    with whole_file(record_place(output)) as draft:
        draft.write_bytes(run_record({**record, **size}))


def run_record(record: Mapping[str, Any]) -> bytes:
    return json.dumps({"imgphyto": __version__, **record}, indent=1, default=str).encode()


def _without_formulas(rows: pa.Table) -> pa.Table:
    def as_text(column: Any) -> Any:
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if column.type not in (pa.string(), pa.large_string()):
            return column
        # The few first letters are far quicker to search than the cells.
        starts = pc.unique(pc.utf8_slice_codeunits(column, 0, 1)).to_pylist()
        if set(_TRIGGERS + _SIGNS).isdisjoint(starts):
            return column
        return pc.replace_substring_regex(column, _FORMULA_START, r"'\1")

    names = as_text(pa.array(rows.column_names, pa.string())).to_pylist()
    return pa.table([as_text(column) for column in rows.columns], names=names)
