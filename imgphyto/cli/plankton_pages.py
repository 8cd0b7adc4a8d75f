"""The `plankton` commands that write a page and nothing else."""

from pathlib import Path
from typing import Annotated

import typer

from imgphyto import plankton
from imgphyto.cli.options import Json, Seed, Workers
from imgphyto.cli.output import exit_if_skipped, print_json
from imgphyto.cli.page_options import PixelsPerUm
from imgphyto.cli.plankton_counts import Samples

Inputs = Annotated[list[str], typer.Argument(help="Images, raw bins, folders or zips, or URLs.")]
Classes = Annotated[
    list[str] | None, typer.Option("--class", help="Show only this class. Repeat it for more.")
]


def report(
    results: Annotated[
        list[Path], typer.Argument(help="A table or run folder of ours, or another tool's scores.")
    ],
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", help="The page to write.", show_default="by the results"),
    ] = None,
    images: Annotated[
        list[str] | None,
        typer.Option(help="The images or raw bins.", show_default="where the run read them"),
    ] = None,
    samples: Samples = None,
    calibration: Annotated[Path | None, typer.Option(help="A file made by `calibrate`.")] = None,
    classes: Classes = None,
    pixels_per_um: PixelsPerUm = None,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Show results on a page: galleries, concentrations over time and sample flags."""
    done = plankton.report(
        results,
        output,
        images=images or None,
        samples=samples,
        calibration=calibration,
        classes=classes or (),
        pixels_per_um=pixels_per_um,
        workers=workers,
    )
    if json:
        print_json({"output": done.output, "skipped": list(map(vars, done.skipped))})
    else:
        print(f"Wrote {done.output}.")
    exit_if_skipped(done.skipped)


def stages(
    inputs: Inputs,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A page, or a .png, .pdf or .svg figure.")
    ] = Path("stages.html"),
    ids: Annotated[
        list[str] | None,
        typer.Option("--id", help="Draw this image. Repeat it for more.", show_default="first 12"),
    ] = None,
    pixels_per_um: PixelsPerUm = None,
) -> None:
    """Draw an image's way through segmentation: phase congruency, edges, blob and boundary."""
    plankton.stages(inputs, output, ids=ids or (), pixels_per_um=pixels_per_um)
    print(f"Wrote {output}.")


def review(
    inputs: Inputs,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write.")] = Path(
        "review.html"
    ),
    model: Annotated[Path | None, typer.Option(help="Let this model propose classes.")] = None,
    results: Annotated[
        Path | None, typer.Option(help="Take the proposals from any classifier's results.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="Labels to go on from: a table, or the input's folders.")
    ] = None,
    classes: Classes = None,
    clusters: Annotated[
        int | None,
        typer.Option(min=1, help="With no classifier: how many.", show_default="by the images"),
    ] = None,
    pixels_per_um: PixelsPerUm = None,
    seed: Seed = 0,
    workers: Workers = None,
    json: Json = False,
) -> None:
    """Label images by clicking: check a classifier's classes, or name clusters of similar ones."""
    done = plankton.review(
        inputs,
        output,
        model=model,
        results=results,
        labels=labels,
        classes=classes or (),
        clusters=clusters,
        pixels_per_um=pixels_per_um,
        seed=seed,
        workers=workers,
    )
    if json:
        summary = {"output": output, "images": len(done.images), "found": done.found}
        print_json(summary | {"skipped": list(map(vars, done.skipped))})
    else:
        print(f"Wrote {len(done.images):,} of {done.found:,} images to {output}.")
        print("Open it in a browser. The table that it saves is for --labels.")
    exit_if_skipped(done.skipped)
