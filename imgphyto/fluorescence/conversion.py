"""Any spectra as one table, and their principal components as a table keyed by sample."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from imgphyto.fluorescence.destination import Destination
from imgphyto.fluorescence.loading import (
    Cleaning,
    Sources,
    combine,
    each_run,
    list_sources,
    load_runs,
    read_spectra,
    with_distinct_samples,
)
from imgphyto.fluorescence.screening import load_screened
from imgphyto.io.spectra_exports import INFERRED
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.spectra import Floats, Spectra
from imgphyto.spectral.normalise import SNV
from imgphyto.spectral.transform import PrincipalComponents


@dataclass(frozen=True)
class Components:
    """`table` has each sample's scores. `explained` is each component's share of the variance."""

    table: pd.DataFrame
    loadings: Spectra
    explained: Floats
    skipped: list[Skipped]


def convert(
    sources: Sources,
    *,
    output: str | Path | None = None,
    blank: Sources | None = None,
    cleaning: Cleaning | None = None,
    wide: bool = False,
    with_metadata: bool = False,
) -> pd.DataFrame:
    """Return tables and instrument exports as one table: sample, excitation, emission, intensity.

    `wide` gives a row for each sample instead, on the commonest bands. `attrs["skipped"]` lists
    the files that could not be read, and `attrs["notes"]` what had to be inferred.
    """
    sources, blanks = list_sources(sources), list_sources(blank)
    destination = Destination(output, *sources, *blanks)
    runs, skipped = load_runs(sources)
    water = read_spectra(blanks) if blanks else None
    runs = each_run(partial((cleaning or Cleaning()).apply, blank=water), runs, skipped)
    runs = with_distinct_samples(runs)
    if wide:
        spectra = combine(runs, skipped)
        table = spectra.wide()
        table = table if with_metadata else table.drop(columns=spectra.metadata.columns[1:])
    else:
        table = pd.concat(
            [run.tidy(with_metadata=with_metadata) for run in runs], ignore_index=True
        )
    inferred = [run for run in runs if INFERRED in run.settings]
    notes = [f"{run.source}: {INFERRED}, {run.settings[INFERRED]}." for run in inferred]
    destination.write(table, skipped, blank=water and water.source, cleaning=cleaning, notes=notes)
    table.attrs["notes"] = notes
    return table


def components(
    sources: Sources,
    *,
    output: str | Path | None = None,
    count: int = 3,
    normalise: bool = False,
    cleaning: Cleaning | None = None,
) -> Components:
    """Reduce spectra to `spectrum_pc1`, `spectrum_pc2`, ..., to join other measures by sample.

    `normalise` takes the SNV first, so that the components describe shape and not brightness.
    """
    sources = list_sources(sources)
    destination = Destination(output, *sources)
    spectra, _, skipped = load_screened(sources, cleaning=cleaning)
    if len(spectra) < 2 or count < 1:
        raise InputError(f"{spectra.source}: components need two spectra and a count of 1 or more.")
    values = SNV().fit_transform(spectra.values) if normalise else spectra.values
    pca = PrincipalComponents(count)
    scores = pd.DataFrame(pca.fit_transform(values))
    scores.columns = [f"spectrum_pc{number + 1}" for number in scores.columns]
    loadings = Spectra(pca.components_, spectra.bands, pd.DataFrame({"sample": scores.columns}))
    table = spectra.metadata[["sample"]].join(scores)
    destination.write(table, skipped, normalise=normalise, cleaning=cleaning)
    return Components(table, loadings, pca.explained_, skipped)
