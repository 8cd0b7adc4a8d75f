"""Files, folders and tables turned into one clean set of spectra."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.band_names import number_repeats
from imgphyto.io.spectra_files import SUFFIXES, read_runs
from imgphyto.io.tables import Table, find_column, read_table, table_name
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.spectra import Bands, Spectra
from imgphyto.spectral.artefacts import mask_saturation, remove_scatter, subtract_blank
from imgphyto.spectral.resampling import resample, select

Source = Table | Spectra | np.ndarray
Sources = Source | Iterable[Source]


@dataclass(frozen=True)
class Cleaning:
    """What is done to spectra as they are read.

    `excitation` and `emission` keep a range in nm, or a slice if its ends are equal. `scatter`
    removes Rayleigh and Raman scatter. Readings at or above `saturation` become gaps.
    """

    excitation: tuple[float, float] | None = None
    emission: tuple[float, float] | None = None
    scatter: bool = False
    saturation: float | None = None

    def apply(
        self, spectra: Spectra, *, blank: Spectra | None = None, interpolate: bool = True
    ) -> Spectra:
        if self.saturation is not None:
            spectra = mask_saturation(spectra, self.saturation)
        if blank is not None:
            spectra = subtract_blank(spectra, blank)
        if self.scatter:
            spectra = remove_scatter(spectra, interpolate=interpolate)
        return select(spectra, excitation=self.excitation, emission=self.emission)


def read_spectra(sources: Sources, *, text: Collection[str] = ()) -> Spectra:
    """Read tables, instrument exports or folders of them, resampled onto their commonest bands.

    Metadata columns named in `text` stay text even if they look like numbers.
    """
    runs, skipped = load_runs(sources, text=text)
    spectra = combine(runs, skipped)
    if skipped:
        raise InputError(skipped[0].reason)
    return spectra


def load_runs(
    sources: Sources, *, text: Collection[str | None] = (), bands: Bands | None = None
) -> tuple[list[Spectra], list[Skipped]]:
    """Read all that can be read, in runs that share their bands. A bare array lies on `bands`."""
    runs: list[Spectra] = []
    skipped = []
    for source in list_sources(sources):
        try:
            runs += _read(source, [name for name in text if name], bands)
        except InputError as error:
            skipped.append(Skipped(str(source) if isinstance(source, Path) else "", str(error)))
    if not runs:
        raise InputError(skipped[0].reason if skipped else "There are no spectra to read.")
    return runs, skipped


def list_sources(sources: Sources | None, *, besides: Table | None = None) -> list[Source]:
    """Replace each folder by the tables and exports below it, other than the sheet `besides`."""
    if sources is None:
        return []
    single = isinstance(sources, str | Path | pd.DataFrame | Spectra | np.ndarray)
    sheet = Path(besides).resolve() if isinstance(besides, str | Path) else None
    listed: list[Source] = []
    for source in [sources] if single else sources:  # type: ignore[union-attr]
        if not isinstance(source, str | Path):
            listed.append(source)
        elif Path(source).is_dir():
            paths = (path for path in Path(source).rglob("*") if path.suffix.lower() in SUFFIXES)
            found = sorted(path for path in paths if not path.name.startswith((".", "~$")))
            if not found:
                raise InputError(f"{source} holds no file that ends in {', '.join(SUFFIXES)}.")
            listed += [path for path in found if not sheet or path.resolve() != sheet]
        else:
            listed.append(Path(source))
    return listed


def each_run(
    change: Callable[[Spectra], Spectra], runs: Sequence[Spectra], skipped: list[Skipped]
) -> list[Spectra]:
    """Apply `change` to each run. One that it refuses joins `skipped`, unless all are refused."""
    changed = []
    for run in runs:
        try:
            changed.append(change(run))
        except InputError as error:
            skipped.append(Skipped(run.source, str(error)))
    if not changed:
        raise InputError(skipped[-1].reason)
    return changed


def combine(runs: Sequence[Spectra], skipped: list[Skipped], bands: Bands | None = None) -> Spectra:
    """Put runs on `bands`, by default those that most spectra have."""
    uses = Counter[bytes]()
    for run in runs:
        uses[run.bands.key] += len(run)
    grid = bands or max((run.bands for run in runs), key=lambda own: (uses[own.key], len(own)))
    first, *others = moved = each_run(lambda run: resample(run, grid), runs, skipped)
    if not others:
        return first
    sources = list(dict.fromkeys(run.source for run in moved))
    return Spectra(
        np.concatenate([run.values for run in moved]),
        grid,
        pd.concat([run.metadata for run in moved], ignore_index=True),
        first.source if len(sources) == 1 else f"{first.source} and {len(sources) - 1} more",
    )


def with_distinct_samples(runs: Sequence[Spectra]) -> list[Spectra]:
    """Number the sample names that repeat, so that a table keyed by sample keeps them apart."""
    samples = [name for run in runs for name in run.samples]
    if len(set(samples)) == len(samples):
        return list(runs)
    names = iter(number_repeats(samples))
    return [
        replace(run, metadata=run.metadata.assign(sample=list(islice(names, len(run)))))
        for run in runs
    ]


def join_metadata(spectra: Spectra, sheet: Table | None, text: Collection[str | None]) -> Spectra:
    """Add the columns of a sample sheet, whose `sample` is a sample's name or its file's."""
    if sheet is None:
        return spectra
    table = read_table(sheet, text=["sample", "file", *filter(None, text)])
    key = find_column(table, "sample", "file", source=table_name(sheet))
    # A Mac stores the accents of a file's name in another way than a spreadsheet does.
    names, samples = (
        own.str.normalize("NFKC") for own in (table.pop(key), spectra.metadata["sample"])
    )
    stems = names.str.replace(
        rf"(?i)^.*[/\\]|({'|'.join(map(re.escape, SUFFIXES))})$", "", regex=True
    )
    table.index = pd.Index(names.where(names.isin(samples), stems))
    table = table[table.index.notna()]
    if table.index.has_duplicates:
        twice = table.index[table.index.duplicated()][0]
        raise InputError(f"{table_name(sheet)} lists the sample {twice!r} twice. Keep one row.")
    if not table.index.isin(samples).any():
        raise InputError(f"{table_name(sheet)} names no sample, such as {spectra.samples[0]!r}.")
    own = spectra.metadata.drop(columns=table.columns, errors="ignore")
    return replace(spectra, metadata=own.join(table.reindex(samples).set_axis(own.index)))


def metadata_column(spectra: Spectra, name: str) -> pd.Series:
    """A column as text, with NaN in its gaps."""
    column = spectra.metadata[find_column(spectra.metadata, name, source=spectra.source)]
    return column.convert_dtypes().astype(str).str.strip().where(column.notna())


def _read(source: Source, text: list[str], bands: Bands | None) -> list[Spectra]:
    if isinstance(source, Spectra):
        return [source]
    if not isinstance(source, np.ndarray):
        return read_runs(source, text=text)
    if bands is None:
        raise InputError("An array has no wavelengths. Pass Spectra.from_arrays(values, nm).")
    axes = {"emission": bands.emission, "excitation": bands.excitation}
    return [Spectra.from_arrays(source, **axes, source="The array")]
