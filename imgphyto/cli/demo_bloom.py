"""The end of the demo's plankton part: a synthetic bloom's time series, true, raw and corrected."""

from pathlib import Path

import numpy as np

from imgphyto import plankton
from imgphyto.cli.output import print_table
from imgphyto.io.table_writer import write_table
from imgphyto.plankton.model import PlanktonModel
from imgphyto.synthetic.bloom import write_bloom

_BLOOMING, _DAYS, PIXELS_PER_UM = "flagellate", 7, 2.77


def run(folder: Path, model: PlanktonModel, *, workers: int | None) -> None:
    bins = folder / "bloom"
    truth = write_bloom(bins, _BLOOMING, _DAYS, np.random.default_rng(0))
    results = plankton.classify(bins, model, workers=workers)
    calibration = plankton.calibrate(model=model)
    plankton.report(
        results,
        folder / "bloom.html",
        images=bins,
        calibration=calibration,
        pixels_per_um=PIXELS_PER_UM,
        workers=1,
    )
    found = plankton.abundance(
        results,
        folder / "bloom_abundance.csv",
        samples=bins,
        calibration=calibration,
        pixels_per_um=PIXELS_PER_UM,
        workers=1,
    )
    rows = truth.merge(found.table)
    series = rows[["class"]].assign(
        day=rows["time"].dt.strftime("%Y-%m-%d"),
        true=rows["true_count"] / rows["volume_ml"],
        raw=rows["count"] / rows["volume_ml"],
        corrected=rows["images_per_ml"],
        low=rows["images_per_ml_low"],
        high=rows["images_per_ml_high"],
    )
    write_table(series, folder / "bloom.csv")
    print_table("A synthetic bloom, in images per mL", series[series["class"] == _BLOOMING])
    raw, corrected = ((series[name] - series["true"]).abs().mean() for name in ("raw", "corrected"))
    print(f"Mean error over all classes: raw {raw:.2f}, corrected {corrected:.2f} images per mL.")
