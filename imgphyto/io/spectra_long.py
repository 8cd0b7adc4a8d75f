"""Spectra in a long table, which has a row for each reading."""

import re
from collections.abc import Iterable
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from imgphyto.io.spectra_matrix import named_after
from imgphyto.io.tables import column_key, column_numbers, find_column
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Spectra

_UNIT = r"(\W*nm\W*|[(\[].*)?"
_ROLES = {
    "excitation": rf"(wavelength|wl|lambda)?ex(c|citation)?(wavelength|wl)?{_UNIT}",
    "emission": rf"(wavelength|wl|lambda)?em(ission)?(wavelength|wl)?{_UNIT}",
    "wavelength": rf"(wavelength|wl|lambda|λ|nm|band){_UNIT}",
    "intensity": "(intensity|value|fluorescence|signal|counts?|rfu|absorbance|absorption|"
    rf"reflectance|irradiance){_UNIT}",
}


def find_axis(names: Iterable[str], *roles: str) -> str | None:
    """Return the first column whose name says it is one of these, such as "excitation"."""
    pattern = re.compile("|".join(_ROLES[role] for role in roles))
    return next((name for name in names if pattern.fullmatch(column_key(name))), None)


def is_long(table: pd.DataFrame) -> bool:
    roles = _find_roles(table)
    return "intensity" in roles and len(roles) > 1


def long_spectra(table: pd.DataFrame, source: str) -> list[Spectra]:
    """Return the spectra in order of appearance, in runs that share their bands."""
    roles = _find_roles(table)
    numbers = {role: column_numbers(table, name, source=source) for role, name in roles.items()}
    absent = np.full(len(table), np.nan)
    excitation = numbers.get("excitation", absent)
    emission = numbers.get("emission", numbers.get("wavelength", absent))
    if not len(table):
        raise InputError(f"{source} holds no spectra.")
    if table.shape[1] == len(roles):  # No column is left to part several spectra.
        one: Any = {"excitation": excitation, "metadata": named_after(source), "source": source}
        return [Spectra.from_arrays(numbers["intensity"], emission, **one)]
    band = pd.factorize(np.nan_to_num(excitation) + 1j * np.nan_to_num(emission), sort=True)[0]
    about = table.drop(columns=list(roles.values()))
    if names := find_column(about, "sample", source=source, required=False):
        about = about.rename(columns={names: "sample"})
    spectrum = _number_spectra(about, band)
    metadata = _metadata(about, spectrum, source)

    order = np.lexsort((band, spectrum))
    readings = np.split(order, np.flatnonzero(np.diff(spectrum[order])) + 1)
    runs = []
    for _, run in groupby(readings, key=lambda rows: band[rows].tobytes()):
        rows = np.array(list(run))
        runs.append(
            Spectra.from_arrays(
                numbers["intensity"][rows],
                emission[rows[0]],
                excitation=excitation[rows[0]],
                metadata=metadata.iloc[spectrum[rows[:, 0]]],
                source=source,
            )
        )
    return runs


def _find_roles(table: pd.DataFrame) -> dict[str, str]:
    found = {role: name for role in _ROLES if (name := find_axis(table, role))}
    axes = [name for role, name in found.items() if role != "intensity"]
    last = table.columns[-1]
    # Under any other name, the reading is the last column, and a wavelength has several.
    is_open = axes and "intensity" not in found and last not in axes and table.shape[1] > 2
    if is_open and (table.duplicated(axes).mean() >= 0.5 or len(axes) == 2 == table.shape[1] - 1):
        found["intensity"] = last
    return found


def _number_spectra(about: pd.DataFrame, band: np.ndarray) -> np.ndarray:
    """Split the rows by `sample`, then by as many other columns as it takes to part the scans."""

    def repeats(spectrum: np.ndarray) -> int:
        return len(band) - len(pd.unique(spectrum * (band.max() + 1) + band))

    spectrum = np.zeros(len(band), np.int64)
    left = repeats(spectrum)
    for name in sorted(about, key=lambda name: name != "sample"):
        codes, levels = pd.factorize(about[name], use_na_sentinel=False)
        finer = pd.factorize(spectrum * len(levels) + codes)[0]
        # A column that changes with every reading, such as an error, names no spectrum.
        if name == "sample" or (left and 2 * finer.max() < len(band) and repeats(finer) < left):
            spectrum, left = finer, repeats(finer)
    return spectrum


def _metadata(about: pd.DataFrame, spectrum: np.ndarray, source: str) -> pd.DataFrame:
    """Keep the columns that have one value for each spectrum."""
    first_rows = np.unique(spectrum, return_index=True)[1]
    codes = {name: pd.factorize(about[name])[0] for name in about}
    steady = [name for name, code in codes.items() if (code == code[first_rows][spectrum]).all()]
    metadata = about[steady].iloc[first_rows].reset_index(drop=True)
    if "sample" not in metadata:
        unique = [name for name in steady if metadata[name].is_unique]
        numbered = np.arange(1, len(metadata) + 1) if len(metadata) > 1 else Path(source).stem
        metadata.insert(0, "sample", metadata[unique[0]] if unique else numbered)
    return metadata
