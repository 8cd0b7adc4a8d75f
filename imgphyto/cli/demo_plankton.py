"""The demo's plankton part: train on a folder per class, evaluate, classify, review, count."""

from pathlib import Path

import numpy as np

from imgphyto import plankton
from imgphyto.cli import demo_bloom
from imgphyto.synthetic.ifcb_bins import write_class_folders

_TRAINED_PER_CLASS, _TESTED_PER_CLASS = 60, 30


def run(folder: Path, *, workers: int | None) -> None:
    rng = np.random.default_rng(0)
    train = write_class_folders(folder / "train", _TRAINED_PER_CLASS, rng)
    test = write_class_folders(folder / "test", _TESTED_PER_CLASS, rng)
    model = plankton.train(
        train,
        folder / "plankton.model",
        report=folder / "training.html",
        pixels_per_um=demo_bloom.PIXELS_PER_UM,
        workers=workers,
    )
    print(f"Trained on {len(model.held_out.ids)} synthetic images of {', '.join(model.classes)}")
    scores = plankton.evaluate(
        test,
        model,
        report=folder / "evaluation.html",
        pixels_per_um=demo_bloom.PIXELS_PER_UM,
        workers=workers,
    )
    print(f"Accuracy {scores.accuracy:.2f} on {len(scores.images)} others")
    plankton.classify(test, model, folder / "classes.csv", workers=workers)
    plankton.review(
        test,
        folder / "review.html",
        results=folder / "classes.csv",
        pixels_per_um=demo_bloom.PIXELS_PER_UM,
        workers=workers,
    )
    one_of_each = [min((test / name).iterdir()) for name in model.classes]
    plankton.stages(one_of_each, folder / "stages.html", pixels_per_um=demo_bloom.PIXELS_PER_UM)
    demo_bloom.run(folder, model, workers=workers)
