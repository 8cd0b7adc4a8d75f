"""The one reader of spectra: any table or instrument export, without being told which."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from imgphyto.io.band_names import find_bands, number_repeats
from imgphyto.io.spectra_cells import refuse_among_wavelengths
from imgphyto.io.spectra_exports import bare_spectra, export_spectra
from imgphyto.io.spectra_long import find_axis
from imgphyto.io.spectra_tables import table_spectra
from imgphyto.io.table_cells import Cells, grid_cells, text_cells, text_rows
from imgphyto.io.table_layout import is_number
from imgphyto.io.tables import Table, cells_table, read_cells, read_table, read_text, table_name
from imgphyto.records.spectra import Spectra

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".asc", ".xlsx", ".parquet")


def read_runs(source: Table, *, text: Collection[str] = ()) -> list[Spectra]:
    """Read all spectra in order, in runs that share their bands. `text` columns stay text."""
    name = table_name(source)
    text = ["sample", "id", *text]
    if isinstance(source, pd.DataFrame):
        return table_spectra(read_table(_with_names(source), text=text), name)
    suffix = Path(source).suffix.lower()
    if suffix == ".parquet":
        return table_spectra(read_table(source, text=text), name)
    if is_excel := suffix.startswith(".xls"):
        cells = grid_cells(read_cells(source), name)
    elif runs := export_spectra(content := read_text(source), name):
        return runs
    else:
        cells = text_cells(content, name)
    if _lacks_header(cells.header):
        rows = read_cells(source) if is_excel else text_rows(content, name)
        refuse_among_wavelengths([row[0] for row in rows if _has_mistyped_wavelength(row)], name)
        return [bare_spectra([row for row in rows if row and is_number(row[0])], name)]
    return table_spectra(_as_table(cells, text, name), name)


def _as_table(cells: Cells, text: Collection[str], name: str) -> pd.DataFrame:
    """Do as `read_table` does, but allow repeated names: a FluoroProbe has them, and bands may."""
    if _starts_with_labels(cells):
        # A row of labels above columns of readings would be taken for units, and dropped.
        cells = cells._replace(columns=[pa.concat_arrays([c[1:], c[:1]]) for c in cells.columns])
    header = [
        title and own for title, own in zip(cells.header, number_repeats(cells.header), strict=True)
    ]
    return cells_table(cells._replace(header=header), text, name)


def _starts_with_labels(cells: Cells) -> bool:
    """Whether wavelengths run down the first column, from its second row."""
    start = [cell.strip() for cell in cells.columns[0][:3].to_pylist()]
    if find_bands(start[:1]) or not _is_grid(start[1:]) or find_axis(cells.header, "intensity"):
        return False
    return not any(named.is_certain for named in find_bands(cells.header[1:]))


def _with_names(frame: pd.DataFrame) -> pd.DataFrame:
    """Keep an unnamed index that holds wavelengths or sample names."""
    index = frame.index
    is_names = index.dtype.kind == "O"
    if not is_names and _is_grid(index):
        # Beside bands, whole numbers are what is left of row numbers, unless evenly spaced apart.
        steps = np.abs(np.diff(index))
        is_axis = _is_grid(frame.columns) and (
            index.dtype.kind == "f" or steps.min() == steps.max() > 1
        )
        is_names = is_axis or not any(named.is_certain for named in find_bands(frame.columns))
    if is_names and index.names == [None]:
        frame = frame.rename_axis("unnamed")
    return frame.set_axis(number_repeats(str(title).strip() for title in frame.columns), axis=1)


def _lacks_header(first_row: list[str]) -> bool:
    """Whether the first row is already a wavelength and its readings."""
    cells = [cell for cell in first_row if cell]
    if _has_mistyped_wavelength(cells) and len(cells) == 2:
        return True
    if not (len(cells) > 1 and all(map(is_number, cells)) and find_bands(first_row[:1])):
        return False
    return len(cells) == 2 or not _is_grid(cells)


def _has_mistyped_wavelength(row: list[str]) -> bool:
    return len(row) > 1 and not is_number(row[0]) and row[0][:1].isdigit() and is_number(row[1])


def _is_grid(names: Collection[object]) -> bool:
    """Whether all these names are wavelengths, as opposed to readings or row numbers."""
    if isinstance(names, pd.RangeIndex) and names.start == 0:
        return False
    found = find_bands(names)
    if not found or len(found[0].positions) < max(len(names), 2) or not found[0].is_certain:
        return False
    return found[0].bands.has_both or abs(np.sign(np.diff(found[0].bands.along)).mean()) > 0.5
