"""A table's named columns, without the rows that are only there for the eye."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from imgphyto.io.table_cells import Cells
from imgphyto.io.table_layout import is_number
from imgphyto.io.table_values import MISSING, without_apostrophes
from imgphyto.records.errors import InputError

_TOTAL = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)


def named_columns(cells: Cells, name: str) -> dict[str, pa.Array]:
    """Name the columns, and drop the rows and unnamed columns that hold no data."""
    missing, gap = pa.array(MISSING), pa.scalar(None, pa.string())
    titles, columns = [], []
    header = without_apostrophes(pa.array(cells.header, pa.string())).to_pylist()
    for title, column in zip(header, map(pc.utf8_trim_whitespace, cells.columns), strict=True):
        if title or pc.any(pc.not_equal(column, "")).as_py():
            titles.append(title)
            columns.append(column)
    idle = _idle_rows(titles, columns)
    kept = np.delete(np.arange(len(columns[0])), idle)
    if len(kept) > 1 and _holds_units(columns, *kept[:2]):
        kept = kept[1:]
    if len(kept) > 2 and _holds_totals(columns[0], kept[-1]):
        kept = kept[:-1]
    if len(kept) < len(columns[0]):
        columns = [column.take(kept) for column in columns]
    unnamed = (f"unnamed{'_' * count}" for count in range(len(titles)))
    titles = distinct_names([title or next(unnamed) for title in titles], name)
    return {
        title: pc.if_else(pc.is_in(column, missing), gap, column)
        for title, column in zip(titles, columns, strict=True)
    }


def _idle_rows(titles: list[str], columns: list[pa.Array]) -> NDArray[np.intp]:
    """Find rows that are empty, hold only a `# remark`, or repeat the header."""
    first = columns[0]
    is_remark = pc.starts_with(first, "# ")
    blank = pc.indices_nonzero(pc.or_(pc.equal(first, ""), is_remark))
    repeats = pc.indices_nonzero(pc.equal(first, titles[0]))
    for title, column in zip(titles[1:], columns[1:], strict=True):
        if not len(blank) + len(repeats):
            break
        blank = blank.filter(pc.equal(column.take(blank), ""))
        repeats = repeats.filter(pc.equal(column.take(repeats), title))
    return np.union1d(blank, repeats).astype(np.intp)


def _holds_units(columns: list[pa.Array], row: int, below: int) -> bool:
    """Whether a row has no numbers, and words only in brackets or only above numbers."""
    bracketed = above_numbers = True
    for column in columns:
        if (cell := column[row].as_py()) not in MISSING:
            bracketed &= cell[0] + cell[-1] in ("()", "[]")
            above_numbers &= is_number(column[below].as_py()) and not re.match(r"\W*\d", cell)
            if not (bracketed or above_numbers):
                return False
    words = sum(column[row].as_py() not in MISSING for column in columns)
    # One word above a number may be a sample's name, or a remark in place of a reading.
    return words > (0 if bracketed else 1)


def _holds_totals(labels: pa.Array, row: int) -> bool:
    label = labels[row].as_py()
    return bool(_TOTAL.fullmatch(label)) and pc.sum(pc.equal(labels, label)).as_py() == 1


def distinct_names(titles: list[str], name: str) -> list[str]:
    for title, count in Counter(titles).items():
        if count > 1:
            raise InputError(f"{name} has {count} columns named {title!r}. Keep or rename one.")
    return titles
