"""The fluorescence and stats functions from file to result, on synthetic input of three sizes."""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pandas as pd

from imgphyto import fluorescence, stats
from imgphyto.io.table_writer import write_table
from imgphyto.synthetic import cells, spectra


def jobs(folder: Path, size: int) -> dict[str, Callable[[], object]]:
    """Write the inputs, and return each job under its name and its input at size 1."""
    cultures = spectra.culture_spectra(cultures=3 * size)
    tables = {
        "known": cultures.wide(),
        "mixed": spectra.mixed_spectra(300 * size)[0].wide(),
        "sample": cells.blind_sample(cells=3000 * size),
        "series": cells.cell_series(cells_per_day=200 * size).cells,
    }
    known, mixed, sample, series = paths = [folder / f"{name}.csv" for name in tables]
    for table, path in zip(tables.values(), paths, strict=True):
        write_table(table, path)
    (scans := folder / "scans").mkdir()
    for row in range(10 * size):
        scan = pd.Series(cultures.values[row], cultures.bands.emission)
        scan.to_csv(scans / f"{row}.txt", sep="\t", header=False)
    library, out, page = spectra.pure_spectra(), folder / "out.csv", folder / "page.html"
    options = {"label": "species", "group": "culture", "workers": 1}
    model = fluorescence.train(spectra.culture_spectra(), **options)
    return {
        "convert, 60 spectra": lambda: fluorescence.convert(known, output=out),
        "convert, 10 files": lambda: fluorescence.convert(scans, output=out),
        "train, 60 spectra": lambda: fluorescence.train(known, **options),
        "classify, 300 spectra": lambda: fluorescence.classify(mixed, model, output=out),
        "unmix, 300 spectra": lambda: fluorescence.unmix(mixed, library, output=out),
        "unmix with a page": lambda: fluorescence.unmix(mixed, library, output=out, report=page),
        "cells, 3,000 cells": lambda: fluorescence.cells(sample, out),
        "species, 6,000 cells": lambda: fluorescence.species(series, out),
        "pls, 60 spectra": lambda: stats.pls(known, "490/*", "day", group="culture"),
        "pls with a page": lambda: stats.pls(known, "490/*", "day", group="culture", report=page),
        "anova, 15 groups": lambda: stats.anova(known, "species,day", "490/68*", group="culture"),
    }


def main() -> None:
    seconds: dict[str, dict[str, float]] = {}
    # The first round only loads libraries and kernels, and the second replaces it.
    for size in (1, 1, 10, 100):
        with tempfile.TemporaryDirectory() as folder:
            for name, job in jobs(Path(folder), size).items():
                started = time.process_time()
                job()
                seconds.setdefault(f"x{size}", {})[name] = time.process_time() - started
    print(pd.DataFrame(seconds).round(2))


if __name__ == "__main__":
    main()
