"""The `photos` commands."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from imgphyto import photos
from imgphyto.cli import photos_pages, photos_training
from imgphyto.cli.options import Json, Model, Scheduler, Workers
from imgphyto.cli.output import exit_if_skipped, print_json, warn
from imgphyto.cli.page_options import NoPage
from imgphyto.cli.photos_training import Photos, Positions, Reference, Spacing

if TYPE_CHECKING:
    from imgphyto.photos import Corrections, Measurements

app = typer.Typer(no_args_is_help=True, help="Measure size and colour across a photo series.")

Folder = Annotated[str, typer.Option("--output", "-o", help="The folder for the results.")]
_RECIPE = typer.Option(help="fast, or paper to follow Osterloff et al. (2016).")


app.command()(photos_pages.label)
app.command()(photos_training.train)
app.command()(photos_training.evaluate)


@app.command()
def measure(
    series: Photos,
    model: Model,
    output: Folder,
    metadata: Annotated[
        Path | None, typer.Option(help="A table of photo, date, subjects, treatment and more.")
    ] = None,
    pattern: Annotated[
        str | None, typer.Option(help="Metadata in file names, such as '{date}_{subject}_*'.")
    ] = None,
    subjects: Annotated[
        Path | None, typer.Option(help="A table with one row a subject: treatment, chamber.")
    ] = None,
    subject_column: Annotated[
        str | None, typer.Option(help="The metadata's column of subjects, if oddly named.")
    ] = None,
    order: Annotated[
        str,
        typer.Option(
            help="How a photo's subjects are listed: top-to-bottom, left-to-right, the reverse "
            "of either, or whole-photo for one subject in many pieces."
        ),
    ] = "top-to-bottom",
    by: Annotated[str, typer.Option(help="Also average subjects by these columns.")] = "",
    positions: Positions = None,
    no_report: NoPage = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Write masks, overlays, and tables of size and colour."""
    done = photos.measure(
        series,
        model,
        output,
        metadata=metadata,
        pattern=pattern,
        subjects=subjects,
        subject_column=subject_column,
        order=order,
        by=by,
        positions=positions,
        report=not no_report,
        workers=workers,
        scheduler=scheduler,
    )
    for note in done.notes:
        warn(note)
    _report(done, output, json)


@app.command()
def correct(
    series: Photos,
    output: Folder,
    model: Annotated[Path | None, typer.Option(help="Correct to this model's series.")] = None,
    recipe: Annotated[str | None, _RECIPE] = None,
    reference: Reference = None,
    spacing_mm: Spacing = None,
    positions: Positions = None,
    no_report: NoPage = False,
    workers: Workers = None,
    scheduler: Scheduler = None,
    json: Json = False,
) -> None:
    """Write the photos with their light and colour corrected. It needs no labels."""
    done = photos.correct(
        series,
        output,
        model=model,
        recipe=recipe,
        reference=reference,
        spacing_mm=spacing_mm,
        positions=positions,
        report=not no_report,
        workers=workers,
        scheduler=scheduler,
    )
    _report(done, output, json)


def _report(done: "Measurements | Corrections", output: str, json: bool) -> None:
    table = done.photos.drop_duplicates("photo")
    flags = Counter(" ".join(table["flags"]).split())
    counts = {"photos": len(table), "corrected": int(table["corrected"].sum())}
    if json:
        parts, skipped = done.parts and asdict(done.parts), [asdict(item) for item in done.skipped]
        print_json(counts | {"flags": flags, "parts": parts, "skipped": skipped})
    else:
        print(f"{counts['photos']:,} photos, {counts['corrected']:,} corrected. Wrote {output}.")
        if done.parts:
            print(done.parts.describe("Photos"))
    if flags:
        listed = ", ".join(f"{flag} ({count:,})" for flag, count in flags.most_common())
        warn(f"Flagged in photos.csv: {listed}.")
    exit_if_skipped(done.skipped)
