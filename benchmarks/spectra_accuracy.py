"""`fast` against `paper` on the same folds, with whole cultures left out."""

import os
import sys
import time
from pathlib import Path

import pandas as pd

from imgphyto import fluorescence

SETS = {
    "Baltic strains": ("absorbance/baltic_picocyanobacteria_olis.csv", "Strain", "SampleID"),
    "Culture state": ("emission/emission_train.csv", "Culture state", "Batch_ID"),
    "Five-band groups": ("multiband/pam5_cultures.csv", "group", "strain"),
    "Three-band groups": ("multiband/eco3x1m_cultures.csv", "group", "strain"),
    "Three species": ("absorbance/diel_three_species_acs.csv", "species", "exp"),
}


def main(seeds: int) -> None:
    rows = []
    for name, (file, label, group) in SETS.items():
        spectra = fluorescence.read_spectra(Path(os.environ["IMGPHYTO_DATA"], "spectra", file))
        for recipe in ("paper", "fast"):
            for seed in range(seeds):
                start = time.process_time()
                model = fluorescence.train(
                    spectra, label=label, group=group, recipe=recipe, seed=seed, workers=1
                )
                rows.append((name, recipe, model.validation.accuracy, time.process_time() - start))
    runs = pd.DataFrame(rows, columns=["set", "recipe", "accuracy", "seconds"])
    by_recipe = runs.groupby(["set", "recipe"], sort=False)
    summary = by_recipe["accuracy"].agg(["first", "mean", "min", "max"])
    print(summary.assign(seconds=by_recipe["seconds"].median()).round(3).to_string())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
