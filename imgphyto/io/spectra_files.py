"""The one reader of spectra: any table or instrument export, without being told which."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.band_names import distinct_names, find_bands
from imgphyto.io.spectra_exports import bare_spectra, export_spectra
from imgphyto.io.spectra_tables import table_spectra
from imgphyto.io.table_layout import HEAD_ROWS, find_header, is_number
from imgphyto.io.tables import Table, read_cells, read_table, read_text, table_name
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Spectra

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".xlsx", ".parquet")
_NOT_TEXT = (".xlsx", ".xlsm", ".xls", ".parquet")


def read_runs(source: Table, *, text: Collection[str] = ()) -> list[Spectra]:
    """Read all spectra in order, in runs that share their bands. `text` columns stay text."""
    name = table_name(source)
    text = ["sample", "id", *text]
    if isinstance(source, pd.DataFrame):
        if source.index.name is None and _is_grid(source.index):
            source = source.rename_axis("unnamed")
        titles = distinct_names(str(title).strip() for title in source.columns)
        return table_spectra(read_table(source.set_axis(titles, axis=1), text=text), name)
    if Path(source).suffix.lower() not in _NOT_TEXT and (
        runs := export_spectra(read_text(source), name)
    ):
        return runs
    try:
        table = read_table(source, text=text)
    except InputError:
        # Other tables may not repeat a column name, but a FluoroProbe's do, and so may bands.
        rows = [row for row in read_cells(source) if any(row)]
        rows = rows[find_header(rows[:HEAD_ROWS]) or 0 :]
        if not rows or len(set(rows[0])) == len(rows[0]):
            raise
        if _lacks_header(rows[0]):
            return [bare_spectra(rows, name)]
        rows[0] = distinct_names(rows[0])
        content = pd.DataFrame(rows).to_csv(sep=";", header=False, index=False).encode()
        table = read_table(content, text=text, name=name)
    if _lacks_header(list(table.columns)):
        rows = [row for row in read_cells(source) if row and is_number(row[0])]
        return [bare_spectra(rows, name)]
    return table_spectra(table, name)


def _lacks_header(first_row: list[str]) -> bool:
    """Whether the first row is already a wavelength and its readings."""
    if not (len(first_row) > 1 and all(map(is_number, first_row)) and find_bands(first_row[:1])):
        return False
    return len(first_row) == 2 or not _is_grid(first_row)


def _is_grid(names: Collection[object]) -> bool:
    """Whether all these names are wavelengths, as opposed to readings or row numbers."""
    found = find_bands(names) if not isinstance(names, pd.RangeIndex) or names.start else []
    if not found or len(found[0].positions) < len(names):
        return False
    return found[0].bands.has_both or abs(np.sign(np.diff(found[0].bands.along)).mean()) > 0.5
