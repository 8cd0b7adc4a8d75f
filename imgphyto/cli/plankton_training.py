"""The `plankton` commands that make and judge a model."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from imgphyto import plankton
from imgphyto.cli.options import Json, Model, ModelOutput, Seed, TableOutput, Workers
from imgphyto.cli.output import exit_if_skipped, print_evaluation, print_json, print_table, warn
from imgphyto.cli.page_options import Page, PixelsPerUm
from imgphyto.records.errors import Skipped

Labelled = Annotated[
    list[Path], typer.Argument(help="A folder or zip with a folder per class, or see --labels.")
]
Labels = Annotated[Path | None, typer.Option(help="A table of id and class for the input.")]
Renames = Annotated[
    Path | None, typer.Option(help="A table of class and new_class, to merge or rename classes.")
]
Threshold = Annotated[
    float | None, typer.Option(min=0, max=1, help="Leave less probable images unclassified.")
]

_FEW_EXAMPLES = 5


def train(
    labelled: Labelled,
    output: ModelOutput,
    labels: Labels = None,
    class_map: Renames = None,
    recipe: Annotated[str, typer.Option(help="fast, deep or paper.")] = "fast",
    backbone: Annotated[
        str | None, typer.Option(help="The deep recipe's network: a Hugging Face name or a folder.")
    ] = None,
    precision: Annotated[
        float | None, typer.Option(min=0, max=1, help="Set each class's threshold to reach this.")
    ] = None,
    threshold: Threshold = None,
    seed: Seed = 0,
    report: Page = None,
    pixels_per_um: PixelsPerUm = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Train a classifier on labelled images."""
    model = plankton.train(
        labelled,
        output,
        labels=labels,
        class_map=class_map,
        recipe=recipe,
        backbone=backbone,
        precision=precision,
        threshold=threshold,
        seed=seed,
        report=report,
        pixels_per_um=pixels_per_um,
        workers=workers,
    )
    held_out = model.held_out
    counts = Counter(model.classes[code] for code in held_out.codes)
    if json:
        summary = {"cv_accuracy": held_out.accuracy, "classes": counts, "model": model.hash}
        print_json({"recipe": model.recipe, **summary, **model.settings})
    else:
        print(f"Trained on {counts.total():,} images of {len(counts)} classes. Wrote {output}.")
        print(f"Cross-validated accuracy {held_out.accuracy:.4f}")
    if few := [f"{name} ({count})" for name, count in counts.items() if count < _FEW_EXAMPLES]:
        warn(f"These classes have too few examples to be recognised reliably: {', '.join(few)}.")
    if not model.settings["bins_kept_whole"]:
        warn("The classes come from too few bins to test on other bins, so that is optimistic.")
    exit_if_skipped([Skipped(**item) for item in model.settings["skipped"]])


def evaluate(
    labelled: Labelled,
    model: Model,
    labels: Labels = None,
    class_map: Renames = None,
    report: Page = None,
    pixels_per_um: PixelsPerUm = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Score a model on labelled images that it was not trained on."""
    scores = plankton.evaluate(
        labelled,
        model,
        labels=labels,
        class_map=class_map,
        report=report,
        pixels_per_um=pixels_per_um,
        workers=workers,
    )
    if json:
        print_json(scores.to_dict())
    else:
        print_evaluation(scores)
        print(f"\nCalibration error {scores.calibration_error:.3f}")
        print_table("Effect of the threshold", scores.threshold_effect)
    for note in scores.notes:
        warn(note)
    exit_if_skipped(scores.skipped)


def suspects(model: Model, output: TableOutput) -> None:
    """List the training images that are probably mislabelled."""
    print(f"Wrote {len(plankton.suspects(model, output)):,} suspects to {output}.")
