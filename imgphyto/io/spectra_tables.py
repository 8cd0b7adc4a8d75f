"""Spectra in tables: a row each, a column each, a row for each reading, or one matrix."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from imgphyto.io.band_names import NamedBands, find_bands, number_repeats
from imgphyto.io.spectra_long import is_long, long_spectra
from imgphyto.io.table_values import MISSING, typed_columns
from imgphyto.io.tables import column_key, column_numbers, find_column
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Bands, Floats, Spectra

_NAMES_WAVELENGTHS = re.compile(r"wave|lambda|λ|^wl|nm\b|^ex(c|\b)|^em(i|\b)|波長", re.IGNORECASE)
_NAMES_SAMPLES = re.compile(
    r"(sample|obs)?(id|name|no|number)?|(depth|time|da[yt]|year|station|strain|culture).*"
)
# Scatter reaches about this far to either side of the excitation wavelength.
_SCATTER_NM = 20


def table_spectra(table: pd.DataFrame, source: str) -> list[Spectra]:
    """Work out a table's layout, and return its spectra in runs that share their bands."""
    if is_long(table):
        return long_spectra(table, source)
    corner = str(table.columns[0])
    across = next(iter(find_bands(table.columns)), None)
    if not _runs_down(table, across):
        return [_wide_spectra(table, source)]
    down = find_bands(table[corner])[0]
    if across and across.is_one_axis and down.is_one_axis and not across.positions[0] > 1:
        cells = table.iloc[down.positions, across.positions]
        values = cell_numbers(cells, source)
        return [matrix_spectra(values, down.bands.along, across.bands.along, source)]
    return [_column_spectra(table, down, source)]


def matrix_spectra(values: Floats, down: Floats, across: Floats, source: str) -> Spectra:
    """Unfold one excitation-emission matrix, whichever way round it was saved."""
    emission, excitation = np.meshgrid(down, across, indexing="ij")
    if not _emission_runs_down(values, emission, excitation):
        emission, excitation = excitation, emission
    return Spectra.from_arrays(
        values.ravel(),
        emission.ravel(),
        excitation=excitation.ravel(),
        metadata=named_after(source),
        source=source,
    )


def named_after(source: str) -> pd.DataFrame:
    """The metadata of a file that holds one sample and does not name it."""
    return pd.DataFrame({"sample": [Path(source).stem]})


def cell_numbers(cells: pd.DataFrame, source: str) -> Floats:
    """Return cells as floats. Text is converted as one column, so it has one decimal mark."""
    is_text = ~cells.dtypes.map(pd.api.types.is_numeric_dtype).to_numpy(bool)
    if not is_text.any():
        return cells.to_numpy(float, na_value=np.nan)
    values = np.empty(cells.shape)
    values[:, ~is_text] = cells.loc[:, ~is_text].to_numpy(float, na_value=np.nan)
    words = pd.Series(cells.loc[:, is_text].to_numpy(object).ravel())
    typed = _typed(words.to_frame("intensity"), source)
    numbers = column_numbers(typed, "intensity", source=source)
    values[:, is_text] = numbers.reshape(len(cells), is_text.sum())
    return values


def _runs_down(table: pd.DataFrame, across: NamedBands | None) -> bool:
    """Whether the first column holds the wavelengths."""
    corner = str(table.columns[0])
    start = table[corner].head(1000)
    down = next(iter(find_bands(start)), None)
    if down is None or 2 * len(down.positions) < len(start):
        return False
    if across is None or len(across.positions) < 2 or _NAMES_WAVELENGTHS.search(corner):
        return True
    if not (down.is_certain and across.is_one_axis):
        return down.is_certain and not across.is_certain and len(down.positions) > 2
    steps = np.sign(np.diff(down.bands.along))
    is_sorted = len(steps) > 0 and abs(steps.mean()) > 0.8
    only_bands = len(across.positions) == table.shape[1] - 1
    return is_sorted and only_bands and not _NAMES_SAMPLES.fullmatch(column_key(corner) or "-")


def _wide_spectra(table: pd.DataFrame, source: str) -> Spectra:
    found = find_bands(table.columns)
    if not found or len(found[0].positions) < 2:
        raise InputError(
            f"{source} has no wavelengths in its header or first column. Name the bands in nm, "
            "as `680` or `470/680`, or use the columns sample, wavelength and intensity."
        )
    named, *others = found
    if others and len(others[0].positions) == len(named.positions):
        first, second = (table.columns[group.positions[0]] for group in (named, others[0]))
        raise InputError(f"{source} has two sets of bands, as in {first} and {second}. Keep one.")
    cells = table.iloc[:, named.positions]
    metadata = table.drop(columns=cells.columns)
    if len(table) > 1 and _is_units(cells.iloc[0]):
        cells, metadata = cells[1:], _typed(metadata[1:], source)
    return _named_spectra(cell_numbers(cells, source), named, metadata, source)


def _column_spectra(table: pd.DataFrame, down: NamedBands, source: str) -> Spectra:
    """Read a column for each sample. Rows with no wavelength are metadata."""
    titles, cells = table.iloc[:, 0], table.iloc[:, 1:]
    values = cell_numbers(cells.iloc[down.positions], source).T
    is_metadata = titles.notna().to_numpy() & ~np.isin(np.arange(len(table)), down.positions)
    metadata = cells[is_metadata].T.reset_index(drop=True)
    metadata.columns = number_repeats(titles[is_metadata].astype(str))
    metadata = _typed(metadata, source)
    corner = str(table.columns[0])
    names = [re.sub(r" \(\d+\)$", "", name) for name in cells.columns]
    if not (_NAMES_WAVELENGTHS.search(corner) or corner in metadata or corner == "unnamed"):
        metadata.insert(0, corner, names)
    elif "sample" not in metadata:
        metadata.insert(0, "sample", named_after(source)["sample"] if len(names) == 1 else names)
    if column_key(corner).startswith("ex") and not down.bands.has_both:
        down = down._replace(bands=Bands(down.bands.along, down.bands.across))
    return _named_spectra(values, down, metadata, source)


def _named_spectra(
    values: Floats, named: NamedBands, metadata: pd.DataFrame, source: str
) -> Spectra:
    names = find_column(metadata, "sample", "id", source=source, required=False)
    if names is None and metadata.shape[1]:
        first = metadata.iloc[:, 0]
        names = str(first.name) if first.is_unique and first.dtype.kind != "f" else None
    if names is not None:
        metadata = metadata.assign(sample=metadata[names])
        if names != "sample" and column_key(names) in ("sample", "unnamed"):
            metadata = metadata.drop(columns=names)
    bands = named.bands
    return Spectra.from_arrays(
        values, bands.emission, excitation=bands.excitation, metadata=metadata, source=source
    )


def _is_units(row: pd.Series) -> bool:
    return all(isinstance(cell, str) and not re.search(r"^[-+.,]?\d", cell) for cell in row)


def _typed(cells: pd.DataFrame, source: str) -> pd.DataFrame:
    """Type columns of cells as the table reader does."""
    texts = cells.astype("string")
    columns = {name: pa.array(texts[name].mask(texts[name].isin(MISSING))) for name in cells}
    columns = {name: column.cast(pa.string()) for name, column in columns.items()}
    typed = typed_columns(columns, text=["sample"], separator=";", source=source)
    return pa.table(typed).to_pandas() if typed else cells.reset_index(drop=True)


def _emission_runs_down(values: Floats, down: Floats, across: Floats) -> bool:
    """Light is emitted at longer wavelengths than it is absorbed, so one side is dark."""
    sides = [np.abs(values[shift > _SCATTER_NM]) for shift in (down - across, across - down)]
    sides = [side[np.isfinite(side)] for side in sides]
    if all(len(side) for side in sides):
        below, above = (np.sqrt(side).mean() for side in sides)
        if max(below, above) > 1.5 * min(below, above):
            return bool(below > above)
    return bool(down.max() >= across.max())
