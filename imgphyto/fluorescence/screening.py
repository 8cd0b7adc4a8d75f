"""Which spectra are fit to use, and why the others are not."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from imgphyto.fluorescence.loading import (
    Cleaning,
    Sources,
    combine,
    each_run,
    join_metadata,
    load_runs,
    metadata_column,
)
from imgphyto.io.tables import Table
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.spectra import Spectra
from imgphyto.spectral.resampling import fill_gaps

# With more of its bands missing, a filled spectrum would be mostly invention.
MOST_MISSING = 0.25


class Screened(NamedTuple):
    """Spectra without gaps, and the metadata columns that were asked for."""

    spectra: Spectra
    columns: dict[str | None, NDArray[np.str_]]
    skipped: list[Skipped]


def load_screened(
    sources: Sources, *needed: str | None, cleaning: Cleaning | None, metadata: Table | None = None
) -> Screened:
    """Read spectra, and keep those that are usable and have a value in each `needed` column."""
    runs, skipped = load_runs(sources, text=needed)
    spectra = combine(each_run((cleaning or Cleaning()).apply, runs, skipped), skipped)
    spectra = join_metadata(spectra, metadata, needed)
    measured = np.isnan(spectra.values).mean(axis=0) <= 0.5
    if measured.sum() < 2:
        raise InputError(
            f"{spectra.source} has fewer than two bands with readings in most spectra."
        )
    spectra, faults = screen(spectra if measured.all() else spectra.keep_bands(measured))
    columns = {name: metadata_column(spectra, name) for name in filter(None, needed)}
    for name, column in columns.items():
        faults[column.isna()] = f"has no {name}"
    skipped += as_skipped(spectra, faults)
    usable = faults == ""
    if not usable.any():
        raise InputError(f"No spectrum can be used. {skipped[-1].reason}")
    kept = {name: column[usable].to_numpy(str) for name, column in columns.items()}
    return Screened(spectra if usable.all() else spectra[usable], dict(kept.items()), skipped)


def screen(spectra: Spectra) -> tuple[Spectra, NDArray[np.object_]]:
    """Fill the gaps, and return each spectrum's fault, which is "" if it has none."""
    missing = np.isnan(spectra.values).mean(axis=1)
    filled = fill_gaps(spectra)
    spread = np.ptp(filled.values, axis=1)
    faults = np.full(len(spectra), "", object)
    faults[spread <= 1e-12 * np.abs(filled.values[:, 0])] = "is flat"
    faults[np.isnan(spread)] = "lacks a whole scan"
    for row in np.flatnonzero(missing > MOST_MISSING):
        faults[row] = f"lacks {missing[row]:.0%} of the bands ({spectra.bands})"
    return filled, faults


def as_skipped(spectra: Spectra, faults: NDArray[np.object_]) -> list[Skipped]:
    rows = np.flatnonzero(faults != "")
    return [
        Skipped(sample, f"{spectra.source}: the spectrum {sample!r} {fault}.")
        for sample, fault in zip(spectra[rows].samples, faults[rows], strict=True)
    ]
