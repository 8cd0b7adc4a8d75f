"""A library's rows reduced to one spectrum for each species or component."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from imgphyto.fluorescence.loading import metadata_column
from imgphyto.io.tables import column_numbers, find_column
from imgphyto.records.errors import InputError
from imgphyto.records.spectra import Floats, Spectra
from imgphyto.spectral.unmixing import entangled, solve_mixtures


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
