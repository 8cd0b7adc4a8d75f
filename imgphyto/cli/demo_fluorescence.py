"""The demo's fluorescence part: synthetic spectra, classified and unmixed."""

from pathlib import Path

import numpy as np

from imgphyto import fluorescence
from imgphyto.io.table_writer import write_table
from imgphyto.synthetic.spectra import culture_spectra, mixed_spectra, pure_spectra


def run(folder: Path, *, workers: int | None) -> None:
    mixtures, shares = mixed_spectra(50)
    made = {
        "cultures": culture_spectra(),
        "new_cultures": culture_spectra(cultures=2, seed=1),
        "library": pure_spectra(),
        "mixtures": mixtures,
    }
    files = {name: folder / f"{name}.csv" for name in made}
    for name, spectra in made.items():
        write_table(spectra.wide(), files[name])

    model = fluorescence.train(
        files["cultures"],
        label="species",
        group="culture",
        output=folder / "spectra.model",
        workers=workers,
    )
    print(
        f"Compared {len(model.ranking)} chains on synthetic spectra of five species: "
        f"accuracy {model.validation.accuracy:.2f} with whole cultures left out"
    )
    classes = fluorescence.classify(files["new_cultures"], model, output=folder / "classes.csv")
    right = (classes["class"] == classes["species"]).sum()
    print(f"Classified {len(classes)} spectra of new cultures, {right} of them rightly")
    result = fluorescence.unmix(
        files["mixtures"], files["library"], constraint="full", output=folder / "shares.csv"
    )
    error = np.abs(result.amounts - shares).mean()
    print(f"Unmixed {len(shares)} mixtures, with shares off by {error:.3f} on average")
