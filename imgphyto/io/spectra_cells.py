"""Blocks of cells that become numbers only once a table's layout is known."""

import numpy as np
import pandas as pd
import pyarrow as pa

from imgphyto.io.table_values import typed_table
from imgphyto.io.tables import column_numbers
from imgphyto.records.spectra import Floats


def cell_numbers(cells: pd.DataFrame, source: str) -> Floats:
    """Return cells as floats. Text is converted as one column, so it has one decimal mark."""
    is_text = ~cells.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    if not is_text.any():
        return cells.to_numpy(float, na_value=np.nan)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    words = pd.Series(cells.loc[:, is_text].to_numpy(object).ravel())
    typed = typed_cells(words.to_frame("intensity"), source)
    if not pd.api.types.is_numeric_dtype(typed["intensity"]):
        for name in cells.columns[is_text]:  # Find the column to blame.
            column_numbers(
                typed_cells(cells[[name]].rename(columns=str), source), str(name), source=source
            )
    numbers = column_numbers(typed, "intensity", source=source)
    values[:, is_text] = numbers.reshape(len(cells), is_text.sum())
    return values


def typed_cells(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """Type columns of cells as the table reader does."""
    columns = {name: pa.array(cells[name].astype("string")).cast(pa.string()) for name in cells}
    if not columns:
        return cells.reset_index(drop=True)
    return typed_table(columns, text=["sample"], separator=";", source=source)
