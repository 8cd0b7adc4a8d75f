"""Cells to numbers, in whichever way the file spells them."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgphyto.records.errors import InputError

MISSING = ["", "NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "#N/A", "<NA>"]
# These are gaps among numbers, but may be meant among words.
_NO_NUMBER = ["-", "--", "\u2013", "\u2014", ".", "?", "na", "None", "#DIV/0!", "#VALUE!", "#NUM!"]
_GAPS, _NUMBER_GAPS = pa.array([None, *MISSING]), pa.array([None, *MISSING, *_NO_NUMBER])
_PLAIN = r"(?i)^[-+]?((\d+[{0}]?\d*|[{0}]\d+)(e[-+]?\d+)?|inf|infinity|nan)$"
_NUMBER_LIKE = "(?i)^'?[-+\u2212]?([0-9.,][0-9.,'\u2019 \u00a0\u202f]*(e[-+\u2212]?[0-9]+)?|inf)$"
_SPACED_THOUSANDS = "['\u2019 \u00a0\u202f]([0-9]{3})"
_SPELLING = {
    ".": r"(?i)^[-+]?((\d+|[1-9]\d{0,2}([,_]\d{3})+)(\.\d*)?|\.\d+|inf)(e[-+]?\d+)?$",
    ",": r"(?i)^[-+]?((\d+|[1-9]\d{0,2}([._]\d{3})+)(,\d*)?|,\d+|inf)(e[-+]?\d+)?$",
}
_EITHER_SPELLING = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL_COMMA = r"^[-+]?(\d*,(\d{1,2}|\d{4,})|(0|\d{4,}),\d+)([eE][-+]?\d+)?$"
# Most columns show at their start what they are not, which saves a pass over the rest.
_ROWS_TRIED_FIRST = 64
# Short columns are cast end to end, as a call to Arrow costs more than a thousand cells do.
_CELLS_AT_ONCE = 1 << 18

Columns = dict[str, pa.Array]
Numbers = dict[str, NDArray]


def number_columns(columns: Columns, separator: str, source: str) -> Numbers:
    """Return those columns that hold only numbers and gaps, as int64 or float64."""
    mark, numbers = _plain_numbers(columns, separator)
    spelled = _spelled_numbers({name: columns[name] for name in columns if name not in numbers})
    marks = {name: _possible_marks(column) for name, column in spelled.items()}
    other = ",."[mark == ","]
    if separator == ",":
        # In a file that commas divide, only 1.234,5 shows that points set off thousands.
        in_doubt = any(marks[name] == "," and _first_with(spelled[name], ".") for name in spelled)
    else:
        in_doubt = any(marks[name] == other or _first_with(spelled[name], other) for name in marks)
    if in_doubt:  # The plain columns were read too soon.
        again = _spelled_numbers({name: columns[name] for name in numbers})
        marks |= {name: _possible_marks(column) for name, column in again.items()}
        separator, numbers, spelled = separator.replace(",", ";"), {}, spelled | again
    seen = {mark for mark in marks.values() if len(mark) == 1}
    if spelled and numbers and (mark == "," or any(map(_has_fractions, numbers.values()))):
        seen.add(mark)
    for name in filter(spelled.__contains__, columns):
        column, where = spelled[name], f"{source}, column {name!r}"
        if marks[name]:
            mark = marks[name] if len(marks[name]) == 1 else _settle(column, seen, separator, where)
            bare = pc.replace_substring(column, "_", "")
            numbers |= _typed({name: pc.replace_substring(bare, ",."[mark == ","], "")}, mark)
        elif _all_match(column, "|".join(_SPELLING.values())):
            point, comma = (_first_with(column, mark) for mark in ".,")
            raise InputError(f"{where}, has both {point} and {comma}. Use one decimal mark.")
    return numbers


def with_gaps(column: pa.Array, gaps: pa.Array = _GAPS) -> pa.Array:
    """Trim the cells, and make nulls of those that mark a gap."""
    column = pc.utf8_trim_whitespace(column)
    validity = pc.invert(pc.is_in(column, gaps)).buffers()[1]
    return pa.Array.from_buffers(pa.string(), len(column), [validity, *column.buffers()[1:]])


def _plain_numbers(columns: Columns, separator: str) -> tuple[str, Numbers]:
    """Return the decimal mark that the first rows show, and the columns that need only that."""
    if not columns:
        return ".", {}
    depth = max(2, min(_ROWS_TRIED_FIRST, 4096 // len(columns)))
    start = with_gaps(pa.concat_arrays([own[:depth] for own in columns.values()]), _NUMBER_GAPS)
    names = np.array(list(columns), object)
    is_gap = start.is_null().to_numpy(False).reshape(len(names), -1)

    def matches(pattern: str) -> NDArray[np.bool_]:
        found = pc.match_substring_regex(start, pattern).to_numpy(False)
        return found.astype(bool).reshape(is_gap.shape)

    witnesses = names[matches(_DECIMAL_COMMA).any(axis=1)] if separator != "," else names[:0]
    mark = "," if len(witnesses) else "."
    likely = names[(matches(_PLAIN.format(mark)) | is_gap).all(axis=1)]
    numbers = _typed({name: columns[name] for name in likely}, mark)
    if mark == "," and numbers.keys().isdisjoint(witnesses):
        return ".", {}
    for name in numbers.keys() & names[is_gap.all(axis=1)]:
        if np.isnan(numbers[name]).all():  # Dashes alone are words.
            del numbers[name]
    return mark, numbers


def _typed(columns: Columns, mark: str) -> Numbers:
    """Cast to floats the columns that allow it, and to integers those that allow that too."""
    floats = _cast(columns, pa.float64(), mark)
    whole = {
        name: columns[name] for name in floats if _may_be_integers(floats[name], columns[name])
    }
    return floats | _cast(whole, pa.int64(), ".")


def _cast(columns: Columns, kind: pa.DataType, mark: str) -> Numbers:
    if not columns:
        return {}
    if len(columns) == 1 or sum(map(len, columns.values())) < _CELLS_AT_ONCE:
        first, *others = columns.values()
        joined = pa.concat_arrays([first, *others]) if others else first
        for is_tidied in (False, True):
            cells = with_gaps(joined, _NUMBER_GAPS) if is_tidied else joined
            cells = _swap_marks(cells) if mark == "," else cells
            with suppress(pa.ArrowInvalid):
                cells[: len(cells) // 64].cast(kind)  # To fail early.
                rows = cells.cast(kind).to_numpy(False).reshape(len(columns), -1)
                return dict(zip(columns, rows, strict=True))
    if len(columns) == 1:
        return {}
    items, half = list(columns.items()), len(columns) // 2
    return _cast(dict(items[:half]), kind, mark) | _cast(dict(items[half:]), kind, mark)


def _swap_marks(column: pa.Array) -> pa.Array:
    """Exchange commas and points, which differ in one bit. `replace_substring` takes far longer."""
    validity, offsets, text = column.buffers()
    letters = np.frombuffer(text, np.uint8)
    swapped = letters ^ (letters | 2 == ord(".")) * np.uint8(2)
    buffers = [validity, offsets, pa.py_buffer(swapped)]
    return pa.Array.from_buffers(pa.string(), len(column), buffers, offset=column.offset)


def _spelled_numbers(columns: Columns) -> Columns:
    """Return the columns without words, with their signs and spacing made uniform."""
    spelled = {}
    for name in columns:
        if not _all_match(with_gaps(columns[name][:_ROWS_TRIED_FIRST], _NUMBER_GAPS), _NUMBER_LIKE):
            continue
        column = with_gaps(columns[name], _NUMBER_GAPS)
        if column.null_count == len(column) > with_gaps(columns[name]).null_count:
            continue
        if _all_match(column, "^[-+0-9.,eE]+$"):
            spelled[name] = column
        elif _all_match(column, _NUMBER_LIKE):
            column = pc.replace_substring(pc.utf8_ltrim(column, "'"), "\u2212", "-")
            spelled[name] = pc.replace_substring_regex(column, _SPACED_THOUSANDS, r"_\1")
    return spelled


def _possible_marks(column: pa.Array) -> str:
    return "".join(mark for mark, pattern in _SPELLING.items() if _all_match(column, pattern))


def _settle(column: pa.Array, seen: set[str], separator: str, where: str) -> str:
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


def _may_be_integers(numbers: NDArray, cells: pa.Array) -> bool:
    if len(numbers) and not (numbers[0].is_integer() and str(cells[0]).strip(" \t-").isdigit()):
        return False
    return bool((numbers == np.floor(numbers)).all())


def _has_fractions(numbers: NDArray) -> bool:
    return bool((numbers > np.floor(numbers)).any())


def _all_match(column: pa.Array, pattern: str) -> bool:
    start, rest = column[:_ROWS_TRIED_FIRST], column[_ROWS_TRIED_FIRST:]
    parts = (part for part in (start, rest) if len(part))
    return not any(pc.match_substring_regex(part, pattern).false_count for part in parts)


def _first_with(column: pa.Array, mark: str) -> str | None:
    found = column.filter(pc.match_substring(column, mark))
    return found[0].as_py() if len(found) else None
