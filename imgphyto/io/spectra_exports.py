"""The files that spectrofluorometers export, where they are more than a plain table."""

import re
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.io.spectra_cells import row_numbers
from imgphyto.io.spectra_matrix import matrix_spectra, named_after
from imgphyto.io.table_cells import text_rows
from imgphyto.io.table_layout import is_number
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Floats, Spectra

# The line above the readings: Hitachi, JASCO, Shimadzu LabSolutions, Ocean Optics.
_READINGS_FOLLOW = re.compile(
    r'^"?(Data Points|XYDATA|RawData|>{5}Begin [\w ]*Data<{5})"?[,;\t ]*\r?$', re.MULTILINE
)
_CARY_UNITS = re.compile(r'\A.*\n(.*\n)?"?Wavelength \(nm\)"?[,;\t]"?\w.*[,;\t]"?Wavelength \(nm\)')
_CARY_SCAN = re.compile(r"(.*)_(EX|EM)_(\d+(?:[.,]\d+)?)", re.IGNORECASE)
_SETTING = re.compile(r'"?([^:,;\t"]+)[:,;\t"\s]+(.*?)[,;"\s]*')
_HEAD_CHARACTERS = 50_000
# What `Spectra.settings` calls excitation wavelengths that the file does not state.
INFERRED = "Excitation read from the Rayleigh scatter"


def export_spectra(text: str, source: str) -> list[Spectra] | None:
    """Read an instrument's own format. Return None if the text is in none of them."""
    head = text[:_HEAD_CHARACTERS]
    if _CARY_UNITS.search(head):
        return _cary(text_rows(text, source), source)
    marker = _READINGS_FOLLOW.search(head)
    if marker is None:
        return None
    lines = text[marker.end() :].strip("\r\n").splitlines()
    lines[1:] = takewhile(re.compile(r'[\s"]*\d').match, lines[1:])
    spectra = bare_spectra(text_rows("\n".join(lines), source), source)
    matches = map(_SETTING.fullmatch, head[: marker.start()].splitlines())
    settings = {match[1].strip(): match[2] for match in matches if match and match[2]}
    _check_complete(spectra, settings)
    if marker[1] == "XYDATA" and spectra.bands.has_both:
        spectra = spectra.keep_bands(spectra.values[0] != 0)  # JASCO's mark for "not measured".
    return [replace(spectra, settings=settings)]


def bare_spectra(rows: list[list[str]], source: str) -> Spectra:
    """Read a matrix, or wavelengths with a column of readings for each sample and no names."""
    rows = [row for row in rows if any(row)]
    has_header = len(rows) > 0 and not is_number(rows[0][0])
    if len(rows) < 2 + has_header:
        raise InputError(f"{source} holds no readings. Export it again.")
    numbers = row_numbers(rows[has_header:], source)
    wavelengths, readings = numbers[:, 0], numbers[:, 1:]
    if has_header and readings.shape[1] > 1:
        across = row_numbers([rows[0][1:] or [""]], source)[0]
        if len(across) != readings.shape[1]:
            raise InputError(f"{source} has rows that do not match its header. Export it again.")
        return matrix_spectra(readings, wavelengths, across, source)
    if readings.shape[1] > 1:
        return Spectra.from_arrays(readings.T, wavelengths, source=source)
    starts = np.flatnonzero(wavelengths == wavelengths[0])
    about: dict[str, Any] = {"metadata": named_after(source), "source": source}
    if len(starts) > 2:
        excitation = _stacked_excitation(wavelengths, readings[:, 0], len(starts), source)
        spectra = Spectra.from_arrays(readings.T, wavelengths, excitation=excitation, **about)
        return replace(spectra, settings={INFERRED: f"{excitation[0]:g}-{excitation[-1]:g} nm"})
    if source.endswith("ABS.dat"):  # An Aqualog measures absorbance with its excitation beam.
        return Spectra.from_arrays(readings.T, excitation=wavelengths, **about)
    return Spectra.from_arrays(readings.T, wavelengths, **about)


def _check_complete(spectra: Spectra, settings: dict[str, str]) -> None:
    promised = settings.get("NPOINTS") or settings.get("Number of Pixels in Processed Spectrum")
    found = len(np.unique(spectra.bands.along))
    if promised and promised.isdigit() and found < 0.99 * int(promised):
        raise InputError(
            f"{spectra.source} has {found:,} of the {int(promised):,} wavelengths that its header "
            "states. It may have been cut short; export it again."
        )


def _cary(rows: list[list[str]], source: str) -> list[Spectra]:
    """Read a pair of columns for each scan. Scans named `x_EX_220.00` are sample x's matrix."""
    rows = [row for row in rows if any(row)]
    units = next(place for place, row in enumerate(rows) if row[0] == "Wavelength (nm)")
    body = takewhile(lambda row: not row[0] or is_number(row[0]), rows[units + 1 :])
    numbers = row_numbers(list(body) or [[""]], source)
    titles = rows[units - 1][::2]
    scans: dict[str, list[Floats]] = {}
    for title, along, readings in zip(titles, numbers.T[::2], numbers.T[1::2], strict=False):
        match = _CARY_SCAN.fullmatch(title)
        fixed = np.full(len(along), float(match[3].replace(",", ".")) if match else np.nan)
        axes = (along, fixed) if match and match[2].upper() == "EM" else (fixed, along)
        scan = np.array([*axes, readings])[:, np.isfinite(along)]
        scans.setdefault(match[1] if match else title, []).append(scan)
    if not scans:
        raise InputError(f"{source} holds no readings. Export it again.")
    return [
        Spectra.from_arrays(
            readings,
            emission,
            excitation=excitation,
            metadata=pd.DataFrame({"sample": [name]}) if len(scans) > 1 else named_after(source),
            source=source,
        )
        for name, parts in scans.items()
        for excitation, emission, readings in [np.hstack(parts)]
    ]


def _stacked_excitation(emission: Floats, readings: Floats, count: int, source: str) -> Floats:
    """Recover the excitation that Shimadzu's stacked scans omit: Rayleigh scatter peaks there."""
    from scipy.stats import siegelslopes

    grid = emission[: len(emission) // count]
    if np.array_equal(emission, np.tile(grid, count)):
        scans = np.nan_to_num(readings).reshape(count, -1)
        peaks, order = grid[scans.argmax(axis=1)], np.arange(count)
        slope, intercept = siegelslopes(peaks, order)
        on_line = np.abs(peaks - intercept - slope * order) <= np.abs(np.diff(grid)).max()
        if on_line.sum() >= max(3, count / 2) and abs(slope) >= 0.5:
            step = np.round(2 * np.polyfit(order[on_line], peaks[on_line], 1)[0]) / 2
            excitation = np.round((peaks - step * order)[on_line].mean()) + step * order
            # Second-order scatter is a line too, but has the fluorescence on its short side.
            shift = grid - excitation[:, None]
            if np.abs(scans[shift < -20]).sum() < 0.2 * np.abs(scans[shift > 20]).sum():
                return np.repeat(excitation, len(grid))
    raise InputError(
        f"{source} stacks {count} scans without their excitation wavelengths, and has no Rayleigh "
        "line to read them from. Save it as a matrix with the excitation wavelengths on top."
    )
