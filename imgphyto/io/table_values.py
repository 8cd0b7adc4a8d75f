"""Columns of cells to a DataFrame of numbers and words."""

import unicodedata
from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from pandas.api.internals import create_dataframe_from_blocks

from imgphyto.io.table_numbers import Columns, number_columns, with_gaps


def typed_table(
    cells: Columns, *, text: Collection[str], separator: str, source: str
) -> pd.DataFrame:
    """Turn each column that holds only numbers and gaps into numbers, unless it is in `text`."""
    open_columns = {name: column for name, column in cells.items() if name not in text}
    numbers = number_columns(open_columns, separator, source)
    names = list(cells)
    places: dict[np.dtype, list[int]] = {}
    blocks: list[tuple] = []
    for place, name in enumerate(names):
        if name in numbers:
            places.setdefault(numbers[name].dtype, []).append(place)
        else:
            words = _spelled_alike(without_apostrophes(with_gaps(cells[name])))
            blocks.append((pd.array(words, dtype="str"), np.array([place])))
    for own in places.values():
        blocks.append((np.array([numbers[names[place]] for place in own]), np.array(own)))
    rows = pd.RangeIndex(len(cells[names[0]]))
    # The constructor of a DataFrame takes as long over 10,000 columns as reading them does.
    return create_dataframe_from_blocks(blocks, rows, pd.Index(names))


def without_apostrophes(column: pa.Array) -> pa.Array:
    """Undo the apostrophe that keeps a spreadsheet from running text as a formula."""
    if not pc.any(pc.starts_with(column, "'")).as_py():
        return column
    return pc.replace_substring_regex(column, r"^'([-+=@\t\r])", r"\1")


def _spelled_alike(column: pa.Array) -> pa.Array:
    """Give one spelling to words that look the same, such as those with a no-break space."""
    if not pc.string_is_ascii(column).false_count:
        return column
    words = pc.unique(column).drop_null()
    first: dict[str, str] = {}
    spellings = [
        first.setdefault(" ".join(unicodedata.normalize("NFC", word).split()), word)
        for word in words.to_pylist()
    ]
    return pa.array(spellings).take(pc.index_in(column, words))
