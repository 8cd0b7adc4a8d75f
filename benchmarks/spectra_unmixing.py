"""Unmixing of real excitation-emission matrices whose concentrations are known."""

import os
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto import fluorescence

FOLDER = Path(os.environ["IMGPHYTO_DATA"], "spectra", "eem")
# The Dorrit standards that neither saturate the detector nor are near its floor, one per compound.
DORRIT_STANDARDS = ["RAC", "RAB", "RAH", "PAM"]


def errors(name: str, standards: list[str], cleaning: fluorescence.Cleaning) -> pd.DataFrame:
    """Each other sample's errors, as shares of the concentration of that compound's standard."""
    spectra = fluorescence.read_spectra(FOLDER / name)
    compounds = list(spectra.metadata.columns[1:])
    is_standard = np.isin(spectra.samples, standards)
    library, mixtures = spectra[is_standard], spectra[~is_standard]
    result = fluorescence.unmix(mixtures, library, amounts=compounds, cleaning=cleaning)
    shares = (result.amounts - mixtures.metadata[compounds]) / library.metadata[compounds].max()
    return pd.concat([result.table["sample"], shares, result.table[["misfit", "flag"]]], axis=1)


def report(title: str, table: pd.DataFrame) -> None:
    print(f"\n{title}\n{table.round(3).to_string(index=False)}")
    sizes = table.iloc[:, 1:-2].abs()
    for flagged, part in sizes.groupby(table["flag"] != ""):
        print(
            f"{len(part)} {'flagged' if flagged else 'not flagged'}: mean error "
            f"{part.mean(axis=None):.3f}, largest {part.max(axis=None):.3f}"
        )


if __name__ == "__main__":
    report("Amino", errors("amino.csv", ["1", "2", "3"], fluorescence.Cleaning()))
    for title, span in (("all excitations", None), ("excitation from 230 nm", (230, 315))):
        cleaning = fluorescence.Cleaning(excitation=span, scatter=True)
        report(f"Dorrit, {title}", errors("dorrit.csv", DORRIT_STANDARDS, cleaning))
