"""The `plankton` commands that measure and classify images."""

from pathlib import Path
from typing import Annotated

import typer

from imgphyto import plankton
from imgphyto.cli import plankton_counts, plankton_training
from imgphyto.cli.options import Json, Model, TableOutput, Workers
from imgphyto.cli.output import exit_if_skipped, print_json
from imgphyto.cli.plankton_training import Threshold

app = typer.Typer(no_args_is_help=True, help="Classify IFCB images and count them.")

Inputs = Annotated[list[Path], typer.Argument(help="Images, raw bins, folders or zips.")]


@app.command()
def features(
    inputs: Inputs,
    output: TableOutput,
    structure: Annotated[bool, typer.Option("--structure", help="Add local structure.")] = False,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Measure every image: Sosik & Olson's 210 features and WHOI's 30."""
    _report(plankton.features(inputs, output, structure=structure, workers=workers), json)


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


app.command()(plankton_training.train)
app.command()(plankton_training.evaluate)
app.command()(plankton_training.suspects)
app.command()(plankton_counts.samples)
app.command()(plankton_counts.calibrate)
app.command()(plankton_counts.abundance)
app.command()(plankton_counts.export)


def _report(written: "plankton.Written", json: bool) -> None:
    if json:
        print_json(vars(written) | {"skipped": [vars(item) for item in written.skipped]})
    else:
        print(f"Wrote {written.images:,} images to {written.output}.")
    exit_if_skipped(written.skipped)
