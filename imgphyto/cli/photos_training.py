"""The `photos` commands that make and judge a model."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from imgphyto import photos
from imgphyto.cli.options import Json, Model, ModelOutput, Seed, Workers
from imgphyto.cli.output import exit_if_skipped, print_evaluation, print_json, warn
from imgphyto.cli.page_options import Page

Photos = Annotated[list[Path], typer.Argument(metavar="PHOTOS...", help="Folders or files.")]
Labels = Annotated[
    list[Path],
    typer.Option(help="A table, a BIIGLE, CoralNet, CPCe, LabelMe or COCO file, or a folder."),
]
Reference = Annotated[
    str | None,
    typer.Option(help="six-circles, chart-24, a table of patches, or patches marked on one photo."),
]
Spacing = Annotated[
    float | None,
    typer.Option(help="From one patch's centre to its neighbour's. Gives areas in mm2."),
]
Positions = Annotated[
    Path | None, typer.Option(help="Patches marked by hand, for photos where the search fails.")
]


def train(
    series: Photos,
    labels: Labels,
    output: ModelOutput,
    recipe: Annotated[str, typer.Option(help="fast, deep or paper.")] = "fast",
    backbone: Annotated[
        str | None, typer.Option(help="The deep recipe's network: a Hugging Face name or a folder.")
    ] = None,
    reference: Reference = None,
    spacing_mm: Spacing = None,
    positions: Positions = None,
    positive: Annotated[
        str, typer.Option(help="Labels to measure as one class, such as live,stressed.")
    ] = "",
    background: Annotated[
        str, typer.Option(help="Labels not to measure, besides background and other.")
    ] = "",
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Learn a series' light and scale, and its classes from a few labels."""
    model = photos.train(
        series,
        labels,
        output,
        recipe=recipe,
        backbone=backbone,
        reference=reference,
        spacing_mm=spacing_mm,
        positions=positions,
        positive=positive,
        background=background,
        seed=seed,
        workers=workers,
    )
    if json:
        summary = {"recipe": recipe, "classes": model.classes, "model": model.hash}
        skipped = [asdict(item) for item in model.skipped]
        print_json(summary | model.settings | {"photos": len(model.trained_on), "skipped": skipped})
    else:
        count = sum(model.settings["labels"].values())
        print(f"Trained on {count:,} labels in {len(model.trained_on):,} photos. Wrote {output}.")
        print(f"Classes to measure: {', '.join(model.classes)}")
        if rest := [label for label in model.settings["labels"] if not model.scheme.code(label)]:
            print(f"Labels not to measure: {', '.join(rest)}")
    exit_if_skipped(model.skipped)


def evaluate(
    series: Photos,
    labels: Labels,
    model: Model,
    positions: Positions = None,
    report: Page = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Score a model on the labels of photos that it was not trained on."""
    scores = photos.evaluate(
        series, labels, model, positions=positions, report=report, workers=workers
    )
    if json:
        print_json(scores.to_dict())
    else:
        print_evaluation(scores)
    if scores.cross_validated:
        warn("The model was trained on these photos, so each was scored by one trained without it.")
    if scores.left_out:
        warn(f"Left out {len(scores.left_out):,} photos that the model was trained on.")
    exit_if_skipped(scores.skipped)
