"""The `fluorescence cells` and `fluorescence species` commands."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from imgphyto.cli.options import Json, Seed
from imgphyto.cli.output import exit_if_skipped, print_json, print_table, warn

if TYPE_CHECKING:
    from imgphyto.fluorescence.cells_result import GroupedCells


class Scale(StrEnum):
    auto = "auto"
    linear = "linear"
    log = "log"


class Recipe(StrEnum):
    fast = "fast"
    paper = "paper"


Inputs = Annotated[list[Path], typer.Argument(help="Tables, FCS files, IFCB bins, or folders.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", help="A run folder, or one .csv or .parquet file.")
]
Channels = Annotated[
    str | None, typer.Option(help="Columns to use, separated by commas.", show_default="all")
]
ScaleOption = Annotated[Scale, typer.Option(help="auto takes log10 of raw detector readings.")]
Library = Annotated[
    Path | None, typer.Option(help="A table of cells with their species and, if known, class.")
]
Exactly = Annotated[int | None, typer.Option(help="Find exactly this many.")]
AtMost = Annotated[int, typer.Option(help="Find no more than this many.")]


def cells(
    inputs: Inputs,
    output: Output = None,
    channels: Channels = None,
    scale: ScaleOption = Scale.auto,
    library: Library = None,
    clusters: Exactly = None,
    max_clusters: AtMost = 12,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Cluster the cells of a sample, and match the clusters to known species."""
    from imgphyto.fluorescence.cells_job import cells

    result = cells(
        inputs,
        output,
        channels=channels,
        scale=scale.value,
        library=library,
        clusters=clusters,
        max_clusters=max_clusters,
        seed=seed,
    )
    _report(result, json)


def species(
    inputs: Inputs,
    output: Output = None,
    recipe: Annotated[Recipe, typer.Option(help="paper follows the thesis.")] = Recipe.fast,
    channels: Channels = None,
    time: Annotated[str | None, typer.Option(help="A table's time column.")] = None,
    every: Annotated[str | None, typer.Option(help="Pool times, such as by 1h or 1d.")] = None,
    scale: ScaleOption = Scale.auto,
    library: Library = None,
    populations: Exactly = None,
    max_populations: AtMost = 12,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Find the populations in a time series of cells, and the abundance of each."""
    from imgphyto.fluorescence.species_job import species

    result = species(
        inputs,
        output,
        recipe=recipe.value,
        channels=channels,
        time=time,
        every=every,
        scale=scale.value,
        library=library,
        populations=populations,
        max_populations=max_populations,
        seed=seed,
    )
    _report(result, json)


def _report(result: "GroupedCells", json: bool) -> None:
    if json:
        print_json(result.to_dict())
    else:
        summary = result.summary
        shown = summary.loc[:, ~summary.columns.str.startswith("cov_")]
        print(f"Fitted {summary['cells'].sum():,.0f} cells on {', '.join(result.axes.names)}")
        print_table(
            f"{result.LABEL.title()}s", shown.assign(cells=summary["cells"].round().astype(int))
        )
        if scores := result.library and result.library.leave_one_out():
            tested = scores.confusion.sum()
            print(f"\nLeave-one-out class accuracy {scores.accuracy:.3f} on {tested} species")
    if result.at_limit:
        warn(
            f"The count stopped at its limit of {result.count}, so it is no estimate of the number "
            f"of species. One species may span several {result.LABEL}s; --{result.LABEL}s N joins "
            "them into N."
        )
    exit_if_skipped(result.skipped)
