"""The `plankton` commands that measure and classify images."""

from dataclasses import asdict
from typing import Annotated

import typer

from imgphyto import plankton
from imgphyto.cli import plankton_counts, plankton_pages, plankton_training
from imgphyto.cli.options import Json, Model, Scheduler, Workers
from imgphyto.cli.output import exit_if_skipped, print_json
from imgphyto.cli.page_options import NoPage, Page
from imgphyto.cli.plankton_pages import Inputs
from imgphyto.cli.plankton_training import Threshold

app = typer.Typer(no_args_is_help=True, help="Classify IFCB images and count them.")

# Text, since a Path would mangle a URL.
Output = Annotated[
    str,
    typer.Option(
        "--output", "-o", help="A .csv or .parquet table, or a run folder, which resumes."
    ),
]


@app.command()
def features(
    inputs: Inputs,
    output: Output,
    structure: Annotated[bool, typer.Option("--structure", help="Add local structure.")] = False,
    report: Page = None,
    no_report: NoPage = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Measure every image: Sosik & Olson's 210 features and WHOI's 30."""
    written = plankton.features(
        inputs,
        output,
        structure=structure,
        report=report or not no_report,
        workers=workers,
        scheduler=scheduler,
    )
    _report(written, json)


@app.command()
def classify(
    inputs: Inputs,
    model: Model,
    output: Output,
    threshold: Threshold = None,
    report: Page = None,
    no_report: NoPage = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Give every image a class and a probability."""
    written = plankton.classify(
        inputs,
        model,
        output,
        threshold=threshold,
        report=report or not no_report,
        workers=workers,
        scheduler=scheduler,
    )
    _report(written, json)


app.command()(plankton_training.train)
app.command()(plankton_training.evaluate)
app.command()(plankton_training.suspects)
app.command()(plankton_counts.samples)
app.command()(plankton_counts.calibrate)
app.command()(plankton_counts.abundance)
app.command()(plankton_counts.export)
app.command()(plankton_pages.report)
app.command()(plankton_pages.stages)
app.command()(plankton_pages.review)


def _report(written: "plankton.Written", json: bool) -> None:
    if json:
        print_json(asdict(written))
    else:
        print(f"Wrote {written.images:,} images to {written.output}.")
        if written.parts:
            print(written.parts.describe("Bins and groups of images"))
        if written.report:
            print(f"The report is {written.report}.")
    exit_if_skipped(written.skipped)
