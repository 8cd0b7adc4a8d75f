"""The demo's fluorescence part: synthetic spectra and cells, from their files to their pages."""

from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto import fluorescence, stats
from imgphyto.io.table_writer import write_table
from imgphyto.synthetic import cells, spectra


def run(folder: Path, *, workers: int | None) -> None:
    _identify(folder, workers)
    _unmix(folder)
    _count_cells(folder)


def _identify(folder: Path, workers: int | None) -> None:
    model = fluorescence.train(
        _saved(spectra.culture_spectra().wide(), folder / "cultures.csv"),
        label="species",
        group="culture",
        output=folder / "spectra.model",
        report=folder / "training.html",
        workers=workers,
    )
    print(
        f"Compared {len(model.ranking)} chains on synthetic spectra of five species: "
        f"accuracy {model.validation.accuracy:.2f} with whole cultures left out"
    )
    new = _saved(spectra.culture_spectra(cultures=2, seed=1).wide(), folder / "new_cultures.csv")
    classes = fluorescence.classify(new, model, output=folder / "classes.csv")
    right = (classes["class"] == classes["species"]).sum()
    print(f"Classified {len(classes)} spectra of new cultures, {right} of them rightly")


def _unmix(folder: Path) -> None:
    mixed, shares = spectra.mixed_spectra(50)
    mixtures = _saved(mixed.wide(), folder / "mixtures.csv")
    result = fluorescence.unmix(
        mixtures,
        _saved(spectra.pure_spectra().wide(), folder / "library.csv"),
        constraint="full",
        output=folder / "shares.csv",
        report=folder / "unmixing.html",
    )
    error = np.abs(result.amounts - shares).mean()
    print(f"Unmixed {len(shares)} mixtures, with shares off by {error:.3f} on average")

    counted = pd.DataFrame(shares, mixed.metadata["sample"], result.endmembers.samples)
    fit = stats.pls(
        _saved(counted.reset_index(), folder / "counted.csv"),
        x="490/*",
        y=["cryptophyte", "cyanobacterium", "green alga"],
        join=mixtures,
        output=folder / "pls",
    )
    print(f"Predicted three species' shares from the spectra by PLS: Q2 {fit.q2:.2f}")


def _count_cells(folder: Path) -> None:
    series = cells.cell_series(days=14, cells_per_day=800)
    found = fluorescence.species(_saved(series.cells, folder / "cells.csv"), folder / "populations")
    print(
        f"Found {found.count} populations in 14 days of cells from {len(series.centroids)} species"
    )


def _saved(table: pd.DataFrame, path: Path) -> Path:
    write_table(table, path)
    return path
