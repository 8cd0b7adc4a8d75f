"""The `fluorescence cells` and `fluorescence species` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from imgphyto import fluorescence
from imgphyto.cli.options import Json, Seed, Threads
from imgphyto.cli.output import exit_if_skipped, print_json, print_table, warn
from imgphyto.cli.page_options import NoPage, Page

if TYPE_CHECKING:
    from imgphyto.fluorescence.cells_result import GroupedCells


Inputs = Annotated[list[Path], typer.Argument(help="Tables, FCS files, IFCB bins, or folders.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A run folder, or one .csv or .parquet file.")
]
Channels = Annotated[
    str | None, typer.Option(help="Columns to use, separated by commas.", show_default="all")
]
Scale = Annotated[
    Literal["auto", "linear", "log"],
    typer.Option(help="auto takes log10 of raw detector readings."),
]
Library = Annotated[
    Path | None, typer.Option(help="A table of cells with their species and, if known, class.")
]
Exactly = Annotated[int | None, typer.Option(help="Find exactly this many.")]
AtMost = Annotated[int, typer.Option(help="Find no more than this many.")]


def cells(
    inputs: Inputs,
    output: Output = None,
    channels: Channels = None,
    scale: Scale = "auto",
    library: Library = None,
    clusters: Exactly = None,
    max_clusters: AtMost = 12,
    seed: Seed = 0,
    workers: Threads = None,
    report: Page = None,
    no_report: NoPage = False,
    json: Json = False,
) -> None:
    """Cluster the cells of a sample, and match the clusters to known species."""
    result = fluorescence.cells(
        inputs,
        output,
        report=report or not no_report,
        channels=channels,
        scale=scale,
        library=library,
        clusters=clusters,
        max_clusters=max_clusters,
        seed=seed,
    )
    _print(result, json)


def species(
    inputs: Inputs,
    output: Output = None,
    recipe: Annotated[
        Literal["fast", "paper"], typer.Option(help="paper follows the thesis.")
    ] = "fast",
    channels: Channels = None,
    time: Annotated[str | None, typer.Option(help="A table's time column.")] = None,
    every: Annotated[str | None, typer.Option(help="Pool times, such as by 1h or 1d.")] = None,
    scale: Scale = "auto",
    library: Library = None,
    populations: Exactly = None,
    max_populations: AtMost = 12,
    seed: Seed = 0,
    workers: Threads = None,
    report: Page = None,
    no_report: NoPage = False,
    json: Json = False,
) -> None:
    """Find the populations in a time series of cells, and the abundance of each."""
    result = fluorescence.species(
        inputs,
        output,
        report=report or not no_report,
        recipe=recipe,
        channels=channels,
        time=time,
        every=every,
        scale=scale,
        library=library,
        populations=populations,
        max_populations=max_populations,
        seed=seed,
    )
    _print(result, json)


def _print(result: "GroupedCells", json: bool) -> None:
    if json:
        print_json(result.to_dict())
    else:
        print(f"Fitted {result.fitted.counts.sum():,.0f} cells on {', '.join(result.axes.names)}")
        print_table(f"{result.LABEL.title()}s", result.brief)
        if scores := result.library and result.library.leave_one_out():
            tested = scores.confusion.sum()
            print(f"\nLeave-one-out class accuracy {scores.accuracy:.3f} on {tested} species")
    for note in result.notes:
        warn(note)
    exit_if_skipped(result.skipped)
