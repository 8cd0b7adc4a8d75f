"""The one table reader: delimited text, Excel and Parquet, as people really save them."""

import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TypeAlias, overload

import chardet
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from imgphyto.io.table_cells import (
    CELL_BYTES,
    MAX_TABLE_BYTES,
    Cells,
    check_size,
    grid_cells,
    sheet_rows,
    text_cells,
    text_rows,
)
from imgphyto.io.table_columns import distinct_names, named_columns
from imgphyto.io.table_values import typed_table
from imgphyto.records.errors import InputError

Table: TypeAlias = str | Path | pd.DataFrame

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32", "cp1252", "cp932"]
_XLSX, _XLS, _PARQUET = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"
_GZIP = b"\x1f\x8b"
_COLUMNS_LISTED = 12


def read_table(
    source: Table | bytes, *, text: Collection[str] = (), name: str | None = None
) -> pd.DataFrame:
    """Read a table. Columns of numbers come out numeric, except those named in `text`.

    `name` is what messages call the table; give it when `source` is bytes.
    """
    name = name or table_name(source)
    if isinstance(source, pd.DataFrame):
        return _tidy_frame(source, text, name)
    content = _content(source, name)
    if content.startswith(_PARQUET):
        return _tidy_frame(_parquet(content, name), text, name)
    if content.startswith(_XLSX):
        cells = grid_cells(sheet_rows(content, name), name)
    else:
        cells = text_cells(read_text(content, name=name), name)
    return cells_table(cells, text, name)


def cells_table(cells: Cells, text: Collection[str], name: str) -> pd.DataFrame:
    """Turn cells into a table, with numbers in all columns that hold them but those in `text`."""
    columns = named_columns(cells, name)
    text = _matching(columns, text)
    return typed_table(columns, text=text, separator=cells.separator, source=name)


def read_cells(source: str | Path | bytes, *, name: str | None = None) -> list[list[str]]:
    """Read a text file or an Excel sheet as rows of stripped cells. A blank line is `[]`."""
    name = name or table_name(source)
    content = _content(source, name)
    if content.startswith(_XLSX):
        return sheet_rows(content, name)
    return text_rows(read_text(content, name=name), name)


def read_text(source: str | Path | bytes, *, name: str | None = None) -> str:
    """Read a file, or bytes, in UTF-8, UTF-16, Windows-1252 or Shift-JIS."""
    name = name or table_name(source)
    content = _content(source, name)
    # All of it is looked at, as the only µ may be in the last row.
    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    with suppress(UnicodeError):
        if found["encoding"] and "\0" not in (text := content.decode(found["encoding"])):
            return text.lstrip("\ufeff")
    raise InputError(f"{name} is not a text file. Save it as CSV in UTF-8.")


@overload
def find_column(table: pd.DataFrame, *names: str, source: str) -> str: ...
@overload
def find_column(table: pd.DataFrame, *names: str, source: str, required: bool) -> str | None: ...
def find_column(table: pd.DataFrame, *names: str, source: str, required: bool = True) -> str | None:
    """Return the column with the first of `names`, ignoring case, spaces and underscores."""
    for name in names:
        found = [name] if name in table.columns else _matching(table.columns, [name])
        if len(found) > 1:
            raise InputError(f"{source} has both {found[0]!r} and {found[1]!r}. Rename one.")
        if found:
            return found[0]
    if not required:
        return None
    listed = ", ".join(map(str, table.columns[:_COLUMNS_LISTED]))
    more = ", ..." if table.shape[1] > _COLUMNS_LISTED else ""
    raise InputError(
        f"{source} has no column {' or '.join(map(repr, names))}. It has: {listed}{more}."
    )


def column_numbers(table: pd.DataFrame, column: str, *, source: str) -> NDArray[np.float64]:
    """Return a column as floats with NaN in its gaps, or name the cell that is not a number."""
    if pd.api.types.is_numeric_dtype(values := table[column]):
        return values.to_numpy(dtype=float, na_value=np.nan)
    numbers = pd.to_numeric(values, errors="coerce")
    words = values[numbers.isna() & values.notna()]
    if len(words):
        # Numbers with decimal commas stay text beside a word, and are not the cause.
        word = max(words.astype(str), key=lambda cell: not re.fullmatch(r"[-+\d.,]+", cell))
        raise InputError(
            f"{source}, column {column!r}, must hold numbers but has {word!r}. "
            "Correct that cell, or leave it empty."
        )
    return numbers.to_numpy(dtype=float, na_value=np.nan)


def refuse_twin_spellings(categories: Iterable[str], *, source: str) -> None:
    """Stop at `High` beside `high`. Codes of one or two letters may differ by case on purpose."""
    spellings: dict[str, str] = {}
    for name in categories:
        twin = spellings.setdefault(name.lower().rstrip("."), name)
        if twin != name and len(name) > 2:
            raise InputError(f"{source}, has both {twin!r} and {name!r}. Spell them alike.")


def table_name(source: Table | bytes) -> str:
    """What a message calls this table."""
    return str(source) if isinstance(source, str | Path) else "The table"


@lru_cache(maxsize=1 << 16)
def column_key(name: object) -> str:
    """What is left of a column's name when case, spaces and underscores are ignored."""
    return re.sub(r"[\s_]", "", unicodedata.normalize("NFKC", str(name))).casefold()


def _matching(columns: Iterable[str], names: Collection[str]) -> list[str]:
    keys = set(map(column_key, names))
    return [column for column in columns if keys and column_key(column) in keys]


def _content(source: str | Path | bytes, name: str) -> bytes:
    try:
        check_size(len(source) if isinstance(source, bytes) else Path(source).stat().st_size, name)
        content = source if isinstance(source, bytes) else Path(source).read_bytes()
        if content.startswith(_GZIP):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_TABLE_BYTES + 1)
            check_size(len(content), name)
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"{name} cannot be read: {cause}.") from error
    if content.startswith(_XLS):
        raise InputError(f"{name} is an old or locked Excel file. Save it as .xlsx or .csv.")
    return content


def _parquet(content: bytes, name: str) -> pd.DataFrame:
    try:
        file = pyarrow.parquet.ParquetFile(pa.BufferReader(content))
        check_size(CELL_BYTES * file.metadata.num_rows * file.metadata.num_columns, name)
        return file.read().to_pandas()
    except InputError:
        raise
    except (pa.ArrowException, OSError, LookupError, TypeError, ValueError) as error:
        raise InputError(f"{name} is a damaged Parquet file ({error}).") from error


def _tidy_frame(frame: pd.DataFrame, text: Collection[str], name: str) -> pd.DataFrame:
    index_is_data = all(level and level not in frame.columns for level in frame.index.names)
    table = frame.reset_index(drop=not index_is_data)
    table.columns = distinct_names([str(column).strip() for column in table.columns], name)
    for column in _matching(table.columns, text):
        values = table[column]
        # Ids that a gap has made floats are still 7, not 7.0.
        table[column] = values.convert_dtypes().astype(str).where(values.notna())
    return table
