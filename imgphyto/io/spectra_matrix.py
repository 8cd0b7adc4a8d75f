"""One excitation-emission matrix, saved with either axis running down."""

from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.records.spectra import Floats, Spectra

# Scatter reaches about this far to either side of the excitation wavelength.
_SCATTER_NM = 20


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


def _emission_runs_down(values: Floats, down: Floats, across: Floats) -> bool:
    """Light is emitted at longer wavelengths than it is absorbed, so one side is dark."""
    sides = [np.abs(values[shift > _SCATTER_NM]) for shift in (down - across, across - down)]
    sides = [side[np.isfinite(side)] for side in sides]
    if all(len(side) for side in sides):
        below, above = (np.sqrt(side).mean() for side in sides)
        if max(below, above) > 1.5 * min(below, above):
            return bool(below > above)
    return bool(down.max() >= across.max())
