"""Blocks of cells that become numbers only once a table's layout is known."""

from collections.abc import Collection, Sequence
from itertools import chain, zip_longest

import numpy as np
import pandas as pd
import pyarrow as pa

from imgphyto.io.table_numbers import number_columns
from imgphyto.io.table_values import typed_table
from imgphyto.io.tables import column_numbers
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Floats


def cell_numbers(cells: pd.DataFrame, source: str) -> Floats:
    """Return a table's cells as floats."""
    is_text = np.array([not pd.api.types.is_numeric_dtype(kind) for kind in cells.dtypes], bool)
    if not is_text.any():
        return cells.to_numpy(float, na_value=np.nan)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    words = cells.loc[:, is_text]
    flat = pd.array(words.to_numpy(object).ravel("F"), "string")
    values[:, is_text] = _numbers(pa.array(flat).cast(pa.string()), words.columns, source)
    return values


def row_numbers(rows: Sequence[list[str]], source: str) -> Floats:
    """Return rows of any lengths as floats, up to the last column that has a number."""
    columns = list(zip_longest(*rows))
    flat = pa.array(list(chain.from_iterable(columns)), pa.string())
    numbers = _numbers(flat, range(1, len(columns) + 1), source)
    filled = np.flatnonzero(np.isfinite(numbers).any(axis=0))
    return numbers[:, : filled.max(initial=0) + 1]


def _numbers(cells: pa.Array, names: Collection[object], source: str) -> Floats:
    """Convert columns laid end to end, so that they have one decimal mark."""
    height = len(cells) // len(names)
    if not (numbers := number_columns({"intensity": cells}, ";", source)):
        for place, name in enumerate(map(str, names)):  # Find the column to blame.
            column = {name: cells[place * height : (place + 1) * height]}
            column_numbers(
                typed_table(column, text=(), separator=";", source=source), name, source=source
            )
        raise InputError(f"{source} has readings that are not numbers. Export it again.")
    return numbers["intensity"].astype(float).reshape(len(names), height).T


def typed_cells(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """Type columns of cells as the table reader does."""
    columns = {name: pa.array(cells[name].astype("string")).cast(pa.string()) for name in cells}
    if not columns:
        return cells.reset_index(drop=True)
    return typed_table(columns, text=["sample"], separator=";", source=source)


def refuse_among_wavelengths(words: Sequence[object], source: str) -> None:
    """Stop at a mistyped wavelength, whose readings would otherwise be lost."""
    if words:
        raise InputError(f"{source} has {words[0]!r} among its wavelengths. Correct or remove it.")
