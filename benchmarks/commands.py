"""Every job from file to result, on synthetic input of three sizes, beside its floor.

The floor is the time that OpenCV, pandas or the disk takes just to read the same input.
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from imgphyto import fluorescence, photos, plankton, stats
from imgphyto.batch.threads import one_thread
from imgphyto.io.photo_files import write_picture
from imgphyto.io.table_writer import write_table
from imgphyto.synthetic import cells, spectra
from imgphyto.synthetic.algae_series import algae_series
from imgphyto.synthetic.ifcb_bins import write_bin, write_class_folders

SIZES = (1, 10, 100)
ONE = {"workers": 1}


def plankton_jobs(folder, size):
    library = write_class_folders(folder / "library", 6 * size, np.random.default_rng(0))
    images = [cv2.imread(path, 0) for path in sorted(library.glob("*/*"))[:: max(size // 10, 1)]]
    raw, model, classes = folder / "raw", folder / "plankton.model", folder / "classes.csv"
    for number in range(size):
        write_bin(raw, f"D{2000 + number}0101T000000_IFCB001", images[:: len(images) // 30][:30])
    out, rates, page = folder / "out.csv", folder / "rates", folder / "page.html"
    counting = {"samples": raw, "calibration": rates, "pixels_per_um": 3, **ONE}
    yield "plankton train", "30 files", library, lambda: plankton.train(library, model, **ONE)
    yield "plankton evaluate", "30 files", library, lambda: plankton.evaluate(library, model, **ONE)
    bins = "1 bin of 30", raw
    yield "plankton features", *bins, lambda: plankton.features(raw, out, **ONE)
    yield "plankton classify", *bins, lambda: plankton.classify(raw, model, classes, **ONE)
    yield "plankton samples", *bins, lambda: plankton.samples(raw, out, **ONE)
    yield (
        "plankton export",
        *bins,
        lambda: plankton.export(raw, folder / "v4", format="whoi", **ONE),
    )
    yield "plankton review", *bins, lambda: plankton.review(raw, page, results=classes, **ONE)
    yield (
        "plankton calibrate",
        "30 scores",
        model,
        lambda: plankton.calibrate(None, rates, model=model),
    )
    yield (
        "plankton abundance",
        "30 rows",
        classes,
        lambda: plankton.abundance(classes, out, **counting),
    )
    yield "plankton report", "30 rows", classes, lambda: plankton.report(classes, page, **ONE)


def photo_jobs(folder, size):
    weeks, series, model = list(algae_series(3)), folder / "series", folder / "photos.model"
    for week in weeks:
        write_picture(week.photo, folder / "labelled" / week.name)
    for number in range(size):
        write_picture(weeks[number % 3].photo, series / f"{number}.jpg")
    labels = pd.concat(week.labels for week in weeks)
    photos.train(folder / "labelled", labels, model, reference="six-circles", **ONE)
    labels = weeks[0].labels.assign(photo="0.jpg")
    one, quiet = ("1 photo", series), {"report": False, **ONE}
    yield "photos train", *one, lambda: photos.train(series, labels, reference="six-circles", **ONE)
    yield "photos measure", *one, lambda: photos.measure(series, model, folder / "m", **quiet)
    yield "photos correct", *one, lambda: photos.correct(series, folder / "c", model=model, **quiet)
    yield "photos label", *one, lambda: photos.label(series, folder / "label.html", **ONE)


def spectra_jobs(folder, size):
    cultures = spectra.culture_spectra(cultures=3 * size)
    tables = {
        "known": cultures.wide(),
        "mixed": spectra.mixed_spectra(300 * size)[0].wide(),
        "sample": cells.blind_sample(cells=3000 * size),
        "days": cells.cell_series(cells_per_day=200 * size).cells,
    }
    known, mixed, sample, days = paths = [folder / f"{name}.csv" for name in tables]
    for table, path in zip(tables.values(), paths, strict=True):
        write_table(table, path)
    (scans := folder / "scans").mkdir()
    for row in range(10 * size):
        scan = pd.Series(cultures.values[row], cultures.bands.emission)
        scan.to_csv(scans / f"{row}.txt", sep="\t", header=False)
    library, out = spectra.pure_spectra(), folder / "out.csv"
    options, grouped = {"label": "species", "group": "culture", **ONE}, {"group": "culture"}
    model = fluorescence.train(spectra.culture_spectra(), **options)
    few, many = ("60 spectra", known), ("300 spectra", mixed)
    yield "fluorescence convert", *few, lambda: fluorescence.convert(known, output=out)
    yield "fluorescence convert", "10 files", scans, lambda: fluorescence.convert(scans, output=out)
    yield "fluorescence train", *few, lambda: fluorescence.train(known, **options)
    yield "fluorescence classify", *many, lambda: fluorescence.classify(mixed, model, output=out)
    yield "fluorescence unmix", *many, lambda: fluorescence.unmix(mixed, library, output=out)
    yield "fluorescence cells", "3,000 cells", sample, lambda: fluorescence.cells(sample, out)
    yield "fluorescence species", "6,000 cells", days, lambda: fluorescence.species(days, out)
    yield "stats pls", *few, lambda: stats.pls(known, "490/*", "day", **grouped)
    yield "stats anova", *few, lambda: stats.anova(known, "species,day", "490/68*", **grouped)


def read_plainly(place):
    readers = {".png": cv2.imread, ".jpg": cv2.imread, ".csv": pd.read_csv, ".txt": pd.read_table}
    for path in place.rglob("*.*") if place.is_dir() else [place]:
        readers.get(path.suffix, Path.read_bytes)(path)


def seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def main():
    rows = {}
    # The first round only loads libraries and kernels, and the second replaces it.
    for size in (1, *SIZES):
        for jobs in (plankton_jobs, photo_jobs, spectra_jobs):
            with tempfile.TemporaryDirectory() as folder:
                for name, unit, place, job in jobs(Path(folder), size):
                    row = rows.setdefault((name, unit), {})
                    row[size], row["floor"] = seconds(job), seconds(read_plainly, place)
    print("| Function | Input | That size | 10 times | 100 times | Floor at 100 times |")
    print("|---" * 6 + "|")
    for (name, unit), row in rows.items():
        times = " | ".join(f"{row[size]:.2f}" for size in SIZES)
        print(f"| `{name}` | {unit} | {times} | {row['floor']:.3f} |")


if __name__ == "__main__":
    with one_thread():
        main()
