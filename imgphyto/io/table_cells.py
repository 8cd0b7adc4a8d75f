"""The cells of a delimited text or an Excel sheet, as text."""

import csv
import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import pyarrow as pa
import pyarrow.csv

from imgphyto.io.table_layout import HEAD_ROWS, SPACES, find_header, find_separator, split_rows
from imgphyto.records.errors import InputError

MAX_TABLE_BYTES = 1 << 30
MAX_COLUMNS = 200_000
# What a cell counts towards the limit, where a small file can stand for a large table.
CELL_BYTES = 8
_WIDE_ROW = 100


class Cells(NamedTuple):
    header: list[str]
    columns: list[pa.Array]
    separator: str


def text_rows(text: str, source: str) -> list[list[str]]:
    separator, text = find_separator(text)
    return [cells for _, cells in _split(text, separator, source)]


def text_cells(text: str, source: str) -> Cells:
    """Cut delimited text into its header and the columns below."""
    cells = _cut(*find_separator(text), source)
    for column in cells.columns if '"' in text and text.count('"') % 2 else []:
        if len(column) and "\n" in (last := column[-1].as_py().strip()):
            raise InputError(f"{source}: the quote before {last.splitlines()[0]!r} is not closed.")
    return cells


def _cut(separator: str, text: str, source: str) -> Cells:
    head = _head(text, separator, source)
    body_start, header = head[_header_index([cells for _, cells in head], source)]
    has_padded_quotes = '"' in text and text.find(f'{separator} "', body_start) >= 0
    # Arrow is many times quicker than `csv`, but needs even rows and unpadded quotes.
    if separator != SPACES and separator.isascii() and not has_padded_quotes:
        body = pa.py_buffer(text.encode())[len(text[:body_start].encode()) :]
        try:
            return Cells(header, _even_columns(body, separator, len(header)), separator)
        except pa.ArrowInvalid:
            pass
    return grid_cells([cells for _, cells in _split(text, separator, source)], source, separator)


def grid_cells(rows: Sequence[list[str]], source: str, separator: str = ",") -> Cells:
    """Cut rows of any lengths into their header and the columns below."""
    first = _header_index(rows[:HEAD_ROWS], source) + 1
    header, body = rows[first - 1], [row for row in rows[first:] if any(row)]
    check_size(CELL_BYTES * len(header) * len(body), source)
    if body and all(len(row) == len(header) + 1 for row in body) and _has_row_names(body):
        header = ["", *header]
    for number, row in enumerate(rows[first:], first + 1):
        if any(row[len(header) :]) and not row[0].startswith("#"):
            raise InputError(
                f"{source}, row {number}, has {len(row)} cells under {len(header)} column names. "
                "Name every column, and put quotes around a cell that holds the separator."
            )
    columns = [
        pa.array([row[place] if place < len(row) else "" for row in body], pa.string())
        for place in range(len(header))
    ]
    return Cells(header, columns, separator)


def sheet_rows(content: bytes, source: str) -> list[list[str]]:
    """Return the first visible sheet with a table, or else with any text. Dates are ISO."""
    import openpyxl

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            check_size(sum(member.file_size for member in archive.infolist()), source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # About styles, which are not read.
            book = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            notes: list[list[str]] = []
            for sheet in (sheet for sheet in book.worksheets if sheet.sheet_state == "visible"):
                sheet.reset_dimensions()  # Some programs record them wrongly.
                rows = [_as_text(row) for row in sheet.iter_rows(values_only=True)]
                width = max(map(len, rows), default=0)
                check_size(CELL_BYTES * width * sum(map(bool, rows)), source)
                rows = [row and row + [""] * (width - len(row)) for row in rows]
                if sum(sum(map(bool, row)) > 1 for row in rows) > 1:
                    return rows
                notes = notes if any(notes) else rows
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(f"{source} is not an Excel workbook, or is damaged ({error}).") from error
    return notes


def check_size(size: int, source: str) -> None:
    if size > MAX_TABLE_BYTES:
        raise InputError(f"{source} holds over {MAX_TABLE_BYTES >> 30} GB, a table's limit.")


def _split(text: str, separator: str, source: str) -> Iterator[tuple[int, list[str]]]:
    try:
        yield from split_rows(text, separator)
    except csv.Error as error:
        raise InputError(f"{source} is not a table, or a quote is left open ({error}).") from error


def _head(text: str, separator: str, source: str) -> list[tuple[int, list[str]]]:
    """Return the first rows; of a wide table, only enough to outnumber its titles."""
    head, lead = [], 0
    for end, cells in islice(_split(text, separator, source), HEAD_ROWS):
        head.append((end, cells))
        lead += 1 if len(cells) - cells.count("") > _WIDE_ROW else -1
        if lead > 3:
            break
    return head


def _header_index(rows: Sequence[list[str]], source: str) -> int:
    index = find_header(rows)
    if index is None:
        raise InputError(f"{source} is empty.")
    if len(rows[index]) > MAX_COLUMNS:
        raise InputError(f"{source} has over {MAX_COLUMNS:,} columns, a table's limit.")
    return index


def _has_row_names(body: Sequence[list[str]]) -> bool:
    """Tell R's unnamed first column from a row that a stray separator has lengthened."""
    names = [row[0] for row in body]
    is_count = names == [str(number) for number in range(1, len(body) + 1)]
    is_words = len(set(names)) == len(names) and all(name[:1].isalpha() for name in names)
    ends_in_decimals = all(row[-1].isdigit() and row[-2].lstrip("-").isdigit() for row in body)
    return any(row[-1] for row in body) and (is_count or is_words) and not ends_in_decimals


def _even_columns(body: pa.Buffer, separator: str, width: int) -> list[pa.Array]:
    names = [str(place) for place in range(width)]
    # A block should fit the processor's cache, unless that leaves each column only a few cells.
    block_bytes = min(len(body) + 1, max(2 << 20, 2000 * width))
    table = pyarrow.csv.read_csv(
        pa.BufferReader(body),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=block_bytes),
        pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), check_utf8=False
        ),
    )
    return [column.chunk(0) for column in table.combine_chunks().columns]


def _as_text(values: Iterable[object]) -> list[str]:
    """Return the cells up to the last with a value. Formatting alone can run on to column XFD."""
    cells = [
        "" if value is None else str(value).strip().removesuffix(" 00:00:00") for value in values
    ]
    while cells and not cells[-1]:
        cells.pop()
    return cells
