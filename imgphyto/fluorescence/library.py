"""A library of pure spectra: its endmembers, and how alike they are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.fluorescence.destination import Destination
from imgphyto.fluorescence.loading import Cleaning, Sources, list_sources, metadata_column
from imgphyto.fluorescence.screening import load_screened
from imgphyto.io.band_names import number_repeats
from imgphyto.io.tables import column_numbers, find_column
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.spectra import Floats, Spectra
from imgphyto.report.results import Summarised, remarks
from imgphyto.spectral.similarity import group_hierarchically, spectral_distances
from imgphyto.spectral.unmixing import entangled, solve_mixtures

# Distances grow as the square of this.
MOST_COMPARED = 5000


@dataclass(frozen=True)
class Comparison(Summarised):
    """`table` has each entry's group and nearest neighbour; `tree` is SciPy's linkage matrix."""

    TITLE = "Similarity of spectra"

    table: pd.DataFrame
    distances: pd.DataFrame
    tree: Floats
    spectra: Spectra
    measure: str
    skipped: list[Skipped]

    def overview(self) -> list:
        groups = self.table["group"].nunique()
        facts = {"Entries": len(self.table), "Groups": groups, "Measure": self.measure}
        return [facts, *remarks((), self.skipped), self.table.sort_values("group", kind="stable")]


def compare(
    library: Sources,
    *,
    output: str | Path | None = None,
    report: str | Path | None = None,
    label: str | None = None,
    measure: str = "angle",
    groups: int | None = None,
    cleaning: Cleaning | None = None,
) -> Comparison:
    """Measure how far apart a library's spectra are, and sort them into `groups` of like ones.

    Spectra that share a `label` are averaged first.
    """
    sources = list_sources(library)
    destination = Destination(output, report, *sources)
    spectra, _, skipped = load_screened(sources, label, cleaning=cleaning)
    if label:
        spectra = endmembers(spectra, label=label)
    if not 2 <= len(spectra) <= MOST_COMPARED:
        raise InputError(
            f"{spectra.source} has {len(spectra):,} entries, not 2 to {MOST_COMPARED:,}."
        )
    names = np.array(number_repeats(spectra.samples))
    distances = spectral_distances(spectra.values, spectra.values, measure=measure)
    np.fill_diagonal(distances, 0)
    tree, members = group_hierarchically(distances, groups)
    to_others = distances + np.diag(np.full(len(names), np.inf))
    nearest = {"nearest": names[to_others.argmin(axis=1)], "distance": to_others.min(axis=1)}
    table = pd.DataFrame({"name": names, "group": members, **nearest})
    square = pd.DataFrame(distances, names, names)
    everything = table.join(square.add_prefix("to_"), on="name")
    destination.write(everything, skipped, label=label, measure=measure, cleaning=cleaning)
    result = Comparison(table, square, tree, spectra, measure, skipped)
    if destination.page:
        from imgphyto.fluorescence import pages

        pages.write_comparison(destination.page, result)
    return result


def endmembers(
    library: Spectra,
    *,
    label: str | None = None,
    group: str | None = None,
    amounts: Sequence[str] = (),
) -> Spectra:
    """Return one spectrum for each `label`, per unit of the column in `amounts` if there is one.

    The label defaults to the column `species`, or failing that to `sample`.
    With several `amounts` columns, each is a component, and the library may hold known mixtures.
    A band is a gap if the readings there leave any endmember unknown.
    """
    if len(amounts) > 1 and (label or group):
        raise InputError("Several amount columns name the endmembers. Drop the label and group.")
    known = np.column_stack(
        [_amounts(library, name) for name in amounts] or [np.ones(len(library))]
    )
    about = pd.DataFrame({"sample": list(amounts)})
    if len(amounts) < 2:
        default = find_column(library.metadata, "species", "sample", source=library.source)
        names = _filled(library, label or str(default))
        codes, distinct = pd.factorize(names)
        known = known * (codes[:, None] == np.arange(len(distinct)))
        about = pd.DataFrame({"sample": distinct})
    if group:
        pairs = pd.DataFrame({"sample": names, "group": _filled(library, group)}).drop_duplicates()
        if len(pairs) > len(about):
            twice = pairs["sample"][pairs["sample"].duplicated()].iloc[0]
            raise InputError(f"{library.source} puts {twice!r} in more than one {group}.")
        about = pairs.reset_index(drop=True)
    if len(unknown := entangled(known.T)):
        raise InputError(
            f"{library.source} does not set {', '.join(about['sample'][unknown])} apart: "
            "the amounts are zero, or always in one ratio."
        )
    values = solve_mixtures(library.values.T, known.T, constraint="none").T
    return replace(library, values=values, metadata=about)


def _filled(library: Spectra, name: str) -> pd.Series:
    column = metadata_column(library, name)
    if column.isna().any():
        sample = library.samples[column.isna().argmax()]
        raise InputError(f"{library.source}: the spectrum {sample!r} has no {name}. Fill it in.")
    return column


def _amounts(library: Spectra, name: str) -> Floats:
    _filled(library, name)
    column = str(find_column(library.metadata, name, source=library.source))
    amounts = column_numbers(library.metadata, column, source=library.source)
    if (amounts < 0).any():
        raise InputError(f"{library.source} has a negative {name}, {amounts.min():g}.")
    return amounts
