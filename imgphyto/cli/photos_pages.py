"""The `photos` command that writes a page and nothing else."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from imgphyto import photos
from imgphyto.cli.options import Json, Workers
from imgphyto.cli.output import exit_if_skipped, print_json
from imgphyto.cli.photos_training import Photos


def label(
    series: Photos,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "label.html"
    ),
    classes: Annotated[
        str, typer.Option(help="Classes to start with, such as live,stressed.")
    ] = "",
    labels: Annotated[
        list[Path] | None, typer.Option(help="Labels to go on from, from any tool.")
    ] = None,
    positions: Annotated[
        Path | None, typer.Option(help="Marked patches to go on from: a reference or positions.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option(help="Draw this model's masks in, to label its mistakes.")
    ] = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Label photos and mark the colour reference, by clicking in a browser."""
    done = photos.label(
        series,
        output,
        classes=classes,
        labels=labels or None,
        positions=positions,
        model=model,
        workers=workers,
    )
    if json:
        skipped = [asdict(item) for item in done.skipped]
        print_json({"output": output, "photos": len(done.photos), "skipped": skipped})
    else:
        print(f"Wrote {len(done.photos):,} photos to {output}. Open it in a browser.")
        print("The tables that it saves are for train's --labels and --reference.")
    exit_if_skipped(done.skipped)
