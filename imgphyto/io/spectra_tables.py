"""Spectra in tables: a row each, a column each, a row for each reading, or one matrix."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from imgphyto.io.band_names import NamedBands, find_bands, number_repeats
from imgphyto.io.spectra_cells import cell_numbers, refuse_among_wavelengths, typed_cells
from imgphyto.io.spectra_long import find_axis, is_long, long_spectra
from imgphyto.io.spectra_matrix import matrix_spectra, named_after
from imgphyto.io.tables import column_key, find_column
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Bands, Floats, Spectra

_NAMES_WAVELENGTHS = re.compile(r"wave|lambda|λ|^wl|nm\b|^ex(c|\b)|^em(i|\b)|波長", re.IGNORECASE)
_NAMES_SAMPLES = re.compile(
    r"(sample|obs)?(id|name|no|number)?|(depth|time|da[yt]|year|station|strain|culture).*"
)


def table_spectra(table: pd.DataFrame, source: str) -> list[Spectra]:
    """Work out a table's layout, and return its spectra in runs that share their bands."""
    across = next(iter(find_bands(table.columns)), None)
    has_bands = across is not None and across.is_certain and len(across.positions) > 1
    if not has_bands and is_long(table):
        return long_spectra(table, source)
    if not has_bands and (axis := find_axis(table, "wavelength", "emission", "excitation")):
        table = table[[axis, *table.columns.drop(axis)]]
    if not _runs_down(table, across):
        return _by_excitation(_wide_spectra(table, source))
    down = find_bands(table.iloc[:, 0])[0]
    if not (across and has_bands and across.is_one_axis and down.is_one_axis):
        return [_column_spectra(table, down, source)]
    if len(odd := table.columns[1:].drop(table.columns[across.positions], errors="ignore")):
        raise InputError(f"{source} looks like a matrix, but {odd[0]!r} is not a wavelength.")
    values = cell_numbers(table.iloc[down.positions, across.positions], source)
    return [matrix_spectra(values, down.bands.along, across.bands.along, source)]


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
    others = table.columns[1:].drop(table.columns[across.positions], errors="ignore")
    # One odd column beside a blank corner is a damaged matrix, and is reported as such.
    only_bands = len(others) <= (corner == "unnamed" and (np.diff(down.bands.along) != 1).all())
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
        cells, metadata = cells[1:], typed_cells(metadata[1:], source)
    return _named_spectra(cell_numbers(cells, source), named, metadata, source)


def _by_excitation(spectra: Spectra) -> list[Spectra]:
    """Use a column that gives each row's excitation. A sample's rows then form its matrix."""
    name = find_axis(spectra.metadata, "excitation")
    if name is None or not np.isnan(spectra.bands.excitation).all():
        return [spectra]
    about = spectra.metadata.drop(columns=name)
    excitation = pd.to_numeric(spectra.metadata[name], errors="coerce")
    if excitation.isna().any():
        return [spectra]
    if excitation.nunique() == 1:
        bands = Bands(np.full(len(spectra.bands), float(excitation[0])), spectra.bands.emission)
        return [replace(spectra, bands=bands, metadata=about)]
    readings = replace(spectra, metadata=about).tidy(with_metadata=True)
    readings["excitation"] = np.repeat(excitation.to_numpy(), len(spectra.bands))
    return long_spectra(readings, spectra.source)


def _column_spectra(table: pd.DataFrame, down: NamedBands, source: str) -> Spectra:
    """Read a column for each sample. Rows with no wavelength are metadata."""
    titles = table.iloc[:, 0]
    cells = table.iloc[:, 1:].filter(regex="(?i)^(?!(remark|note|comment)s?$)")
    values = cell_numbers(cells.iloc[down.positions], source).T
    is_metadata = titles.notna().to_numpy() & ~np.isin(np.arange(len(table)), down.positions)
    between = slice(min(down.positions), max(down.positions))
    refuse_among_wavelengths(titles[between][is_metadata[between]].tolist(), source)
    metadata = cells[is_metadata].T.reset_index(drop=True)
    metadata.columns = number_repeats(titles[is_metadata].astype(str))
    metadata = typed_cells(metadata, source)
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
