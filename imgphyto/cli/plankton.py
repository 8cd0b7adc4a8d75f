"""The `plankton` commands that measure and classify images."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from imgphyto import plankton
from imgphyto.cli.options import Json, Model, ModelOutput, Seed, TableOutput, Workers
from imgphyto.cli.output import exit_if_skipped, print_evaluation, print_json, print_table, warn
from imgphyto.records.errors import Skipped

app = typer.Typer(no_args_is_help=True, help="Classify IFCB images and count them.")

Inputs = Annotated[list[Path], typer.Argument(help="Images, raw bins, folders or zips.")]
Labelled = Annotated[
    list[Path], typer.Argument(help="A folder or zip with a folder per class, or see --labels.")
]
Labels = Annotated[Path | None, typer.Option(help="A table of id and class for the input.")]
Threshold = Annotated[
    float | None, typer.Option(min=0, max=1, help="Leave less probable images unclassified.")
]

_FEW_EXAMPLES = 5


@app.command()
def features(
    inputs: Inputs, output: TableOutput, workers: Workers = None, json: Json = False
) -> None:
    """Measure every image: Sosik & Olson's 210 features and WHOI's 30."""
    _report(plankton.features(inputs, output, workers=workers), json)


@app.command()
def train(
    labelled: Labelled,
    output: ModelOutput,
    labels: Labels = None,
    recipe: Annotated[str, typer.Option(help="paper.")] = "paper",
    threshold: Threshold = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Train a classifier on labelled images."""
    model = plankton.train(
        labelled,
        output,
        labels=labels,
        recipe=recipe,
        threshold=threshold,
        seed=seed,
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


@app.command()
def evaluate(
    labelled: Labelled,
    model: Model,
    labels: Labels = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Score a model on labelled images that it was not trained on."""
    scores = plankton.evaluate(labelled, model, labels=labels, workers=workers)
    if json:
        print_json(scores.to_dict())
    else:
        print_evaluation(scores)
        print_table("Effect of the threshold", scores.threshold_effect)
    if scores.unknown_classes:
        warn(f"Not in the model, so counted as errors: {', '.join(scores.unknown_classes)}.")
    if scores.seen_in_training:
        warn(f"{scores.seen_in_training:,} images have the id of a training image.")
    exit_if_skipped(scores.skipped)


@app.command()
def classify(
    inputs: Inputs,
    model: Model,
    output: TableOutput,
    threshold: Threshold = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Give every image a class and a probability."""
    _report(plankton.classify(inputs, model, output, threshold=threshold, workers=workers), json)


def _report(written: "plankton.Written", json: bool) -> None:
    if json:
        print_json(vars(written) | {"skipped": [vars(item) for item in written.skipped]})
    else:
        print(f"Wrote {written.images:,} images to {written.output}.")
    exit_if_skipped(written.skipped)
