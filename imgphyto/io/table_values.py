"""Columns of cells to columns of numbers, in whichever way the file spells them."""

import unicodedata
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from imgphyto.records.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# These are gaps among numbers, but may be meant among words.
_NO_NUMBER = ["-", "--", "\u2013", "\u2014", ".", "?", "na", "None", "#DIV/0!", "#VALUE!", "#NUM!"]
_NUMBER_LIKE = "(?i)^'?[-+\u2212]?([0-9.,][0-9.,'\u2019 \u00a0\u202f]*(e[-+\u2212]?[0-9]+)?|inf)$"
_SPACED_THOUSANDS = "['\u2019 \u00a0\u202f]([0-9]{3})"
_SPELLING = {
    ".": r"(?i)^[-+]?((\d+|[1-9]\d{0,2}([,_]\d{3})+)(\.\d*)?|\.\d+|inf)(e[-+]?\d+)?$",
    ",": r"(?i)^[-+]?((\d+|[1-9]\d{0,2}([._]\d{3})+)(,\d*)?|,\d+|inf)(e[-+]?\d+)?$",
}
_EITHER_SPELLING = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
# Most columns show at their start what they are not, which saves a pass over the rest.
_CELLS_TRIED_FIRST = 64


def typed_columns(
    cells: dict[str, pa.Array], *, text: Collection[str], separator: str, source: str
) -> dict[str, pa.Array]:
    """Turn each column that holds only numbers and gaps into numbers, unless it is in `text`."""
    spelled = {}
    columns = {}
    for name, column in cells.items():
        # In a file that commas divide, a point is the decimal mark.
        plain = _plain_numbers(column) if separator == "," and name not in text else None
        columns[name] = _spelled_alike(without_apostrophes(column)) if plain is None else plain
        if plain is None and name not in text and (digits := _digits(column)) is not None:
            spelled[name] = digits
    marks = {name: _possible_marks(column) for name, column in spelled.items()}
    seen = {mark for mark in marks.values() if len(mark) == 1}
    with_commas = (spelled[name] for name in spelled if marks[name] == ",")
    if separator == "," and any(_first_with(column, ".") for column in with_commas):
        # 1.234,5 shows that points set off thousands after all.
        return typed_columns(cells, text=text, separator=";", source=source)
    if separator == "," and any(map(_has_fractions, columns.values())):
        seen.add(".")
    for name, column in spelled.items():
        mark = marks[name]
        if len(mark) == 2:
            mark = _settle_mark(column, seen, separator, f"{source}, column {name!r}")
        if mark:
            grouping = "," if mark == "." else "."
            bare = pc.replace_substring(pc.replace_substring(column, "_", ""), grouping, "")
            columns[name] = _plain_numbers(pc.replace_substring(bare, ",", "."))
        elif _all_match(column, "|".join(_SPELLING.values())):
            point, comma = (_first_with(column, mark) for mark in ".,")
            raise InputError(
                f"{source}, column {name!r}, has both {point} and {comma}. Use one decimal mark."
            )
    return columns


def without_apostrophes(column: pa.Array) -> pa.Array:
    """Undo the apostrophe that keeps a spreadsheet from running text as a formula."""
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, r"^'([-+=@\t\r])", r"\1")


def _spelled_alike(column: pa.Array) -> pa.Array:
    """Give one spelling to words that look the same, such as those with a no-break space."""
    if pc.all(pc.string_is_ascii(column), min_count=0).as_py():
        return column
    words = pc.unique(column).drop_null()
    first: dict[str, str] = {}
    spellings = [
        first.setdefault(" ".join(unicodedata.normalize("NFC", word).split()), word)
        for word in words.to_pylist()
    ]
    return pa.array(spellings).take(pc.index_in(column, words))


def _plain_numbers(column: pa.Array) -> pa.Array | None:
    try:
        column[:_CELLS_TRIED_FIRST].cast(pa.float64())
        numbers = column.cast(pa.float64())
    except pa.ArrowInvalid:
        return None
    if numbers.null_count or not numbers.equals(pc.floor(numbers)):
        return numbers
    try:
        column[:_CELLS_TRIED_FIRST].cast(pa.int64())
        return column.cast(pa.int64())
    except pa.ArrowInvalid:
        return numbers


def _digits(column: pa.Array) -> pa.Array | None:
    """Return the column with signs and spacing made uniform, or None if it holds words."""
    gaps = pc.is_in(column, pa.array(_NO_NUMBER))
    column = pc.if_else(gaps, pa.scalar(None, pa.string()), column)
    if column.null_count == len(column) and pc.any(gaps).as_py():
        return None
    if _all_match(column, "^[-+0-9.,eE]+$"):
        return column
    if not _all_match(column, _NUMBER_LIKE):
        return None
    column = pc.replace_substring(pc.utf8_ltrim(column, "'"), "\u2212", "-")
    return pc.replace_substring_regex(column, _SPACED_THOUSANDS, r"_\1")


def _possible_marks(column: pa.Array) -> str:
    return "".join(mark for mark, pattern in _SPELLING.items() if _all_match(column, pattern))


def _settle_mark(column: pa.Array, seen: set[str], separator: str, where: str) -> str:
    """Choose the decimal mark of a column such as `1,234`, by what the rest of the file uses."""
    doubtful = column.filter(pc.match_substring_regex(column, _EITHER_SPELLING))
    if not len(doubtful):
        return "."
    if len(seen) == 1:
        return next(iter(seen))
    if not seen and not _first_with(doubtful, ","):
        return "."
    if not seen and separator == ";" and not _first_with(doubtful, "."):
        return ","
    raise InputError(
        f"{where}: the mark in {doubtful[0].as_py()} may set off decimals or thousands. "
        "Save the table with decimal points and no thousands separators."
    )


def _has_fractions(column: pa.Array) -> bool:
    return pa.types.is_floating(column.type) and not column.equals(pc.floor(column))


def _all_match(column: pa.Array, pattern: str) -> bool:
    matches = (pc.match_substring_regex(p, pattern) for p in (column[:_CELLS_TRIED_FIRST], column))
    return all(pc.all(found, min_count=0).as_py() for found in matches)


def _first_with(column: pa.Array, mark: str) -> str | None:
    found = column.filter(pc.match_substring(column, mark))
    return found[0].as_py() if len(found) else None
