"""A table's named columns, without the rows that are only there for the eye."""

import logging
import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgphyto.io.table_cells import Cells
from imgphyto.io.table_layout import is_number
from imgphyto.io.table_numbers import MISSING
from imgphyto.io.table_values import typed_table, without_apostrophes
from imgphyto.records.errors import InputError

_log = logging.getLogger(__name__)
# The labels of rows that a spreadsheet computes below the data, and pandas' names for them.
_SUMMARIES = {
    **dict.fromkeys(["total", "totals", "grand total", "sum"], "sum"),
    **dict.fromkeys(["mean", "average", "avg"], "mean"),
    **dict.fromkeys(["sd", "std", "stdev"], "std"),
    **{name: name for name in ("median", "min", "max")},
}


def named_columns(cells: Cells, name: str) -> dict[str, pa.Array]:
    """Name the columns, and drop the rows and unnamed columns that hold no data."""
    titles, columns = [], []
    header = without_apostrophes(pa.array(cells.header, pa.string())).to_pylist()
    for title, column in zip(header, cells.columns, strict=True):
        if title or not _equals(pc.utf8_trim_whitespace(column), "").all():
            titles.append(title)
            columns.append(column)
    kept = np.flatnonzero(~_is_idle(titles, columns))
    if len(kept) > 1 and _holds_units(columns, *kept[:2]):
        units = " ".join(column[kept[0]].as_py() for column in columns).split()
        _log.warning("%s: the row %r was taken for units.", name, " ".join(units[:6]))
        kept = kept[1:]
    kept = _without_summaries(columns, kept, cells.separator, name)
    if len(kept) < len(columns[0]):
        columns = [column.take(kept) for column in columns]
    unnamed = (f"unnamed{'_' * count}" for count in range(len(titles)))
    titles = distinct_names([title or next(unnamed) for title in titles], name)
    return dict(zip(titles, columns, strict=True))


def _equals(column: pa.Array, word: str) -> NDArray[np.bool_]:
    return pc.equal(column, pa.scalar(word, pa.string())).to_numpy(False)


def _is_idle(titles: list[str], columns: list[pa.Array]) -> NDArray[np.bool_]:
    """Find rows that are empty, hold only a `# remark`, or repeat the header."""
    first = pc.utf8_trim_whitespace(columns[0])
    blank = np.flatnonzero(_equals(first, "") | pc.starts_with(first, "# ").to_numpy(False))
    repeats = np.flatnonzero(_equals(first, titles[0]))
    for title, column in zip(titles[1:], columns[1:], strict=True):
        if not len(blank) + len(repeats):
            break
        cells = pc.utf8_trim_whitespace(column.take(np.append(blank, repeats)))
        blank, repeats = (
            blank[_equals(cells[: len(blank)], "")],
            repeats[_equals(cells[len(blank) :], title)],
        )
    is_idle = np.zeros(len(first), bool)
    is_idle[blank] = is_idle[repeats] = True
    return is_idle


def _holds_units(columns: list[pa.Array], row: int, below: int) -> bool:
    """Whether a row has no numbers, and words only in brackets or only above numbers."""
    bracketed = above_numbers = True
    for column in columns:
        if (cell := column[row].as_py().strip()) not in MISSING:
            bracketed &= cell[0] + cell[-1] in ("()", "[]")
            above_numbers &= is_number(column[below].as_py()) and not re.match(r"\W*\d", cell)
            if not (bracketed or above_numbers):
                return False
    words = sum(column[row].as_py().strip() not in MISSING for column in columns)
    # One word above a number may be a sample's name, or a remark in place of a reading.
    return words > (0 if bracketed else 1)


def _without_summaries(
    columns: list[pa.Array], rows: NDArray[np.intp], separator: str, name: str
) -> NDArray[np.intp]:
    """Drop last rows such as Total and Mean, but only if their numbers are what the label says."""
    found: dict[int, tuple[str, str]] = {}
    for place in range(len(rows) - 1, 1, -1):
        label = columns[0][rows[place]].as_py().strip()
        summary = _SUMMARIES.get(label.lower().rstrip(":"))
        if summary is None or _equals(pc.utf8_trim_whitespace(columns[0]), label).sum() > 1:
            break
        found[place] = label, summary
    if not found or len(columns) < 2:
        return rows
    cells = {str(n): column.take(rows) for n, column in enumerate(columns[1:], 2)}
    table = typed_table(cells, text=(), separator=separator, source=name)
    computed = []
    for place, (label, summary) in found.items():
        if _is_summary(table.iloc[place].dropna(), table[: min(found)], summary):
            _log.warning("%s: the row %r sums up the others, and was left out.", name, label)
            computed.append(place)
        else:
            _log.warning("%s: the row %r does not sum up the others, so it is data.", name, label)
    return np.delete(rows, computed)


def _is_summary(row: pd.Series, above: pd.DataFrame, summary: str) -> bool:
    numbers = above.select_dtypes("number")
    if not row.index.isin(numbers.columns).all():
        return False
    exact = numbers[row.index].astype(float).apply(summary).to_numpy(float)
    as_shown = [exact.round(decimals) for decimals in range(5)]
    return bool(np.isclose(row.to_numpy(float), [exact, *as_shown], 1e-4, 0).any(axis=0).all())


def distinct_names(titles: list[str], name: str) -> list[str]:
    for title, count in Counter(titles).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named {title!r}. Keep or rename one.")
    return titles
