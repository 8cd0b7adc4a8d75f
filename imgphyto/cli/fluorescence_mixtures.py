"""The commands that work with a library of pure spectra."""

from pathlib import Path
from typing import Annotated

import typer

from imgphyto import fluorescence
from imgphyto.cli.fluorescence_options import (
    Blank,
    Emission,
    Excitation,
    Inputs,
    OptionalOutput,
    Saturation,
    Scatter,
    cleaning,
)
from imgphyto.cli.options import Json, Threads
from imgphyto.cli.output import exit_if_skipped, print_json, print_table
from imgphyto.cli.page_options import Page

Label = Annotated[
    str | None,
    typer.Option(help="The library column that names a species."),
]

_ROWS_SHOWN = 30


def unmix(
    inputs: Inputs,
    library: Annotated[Path, typer.Option(help="Pure spectra: a table, or a folder of exports.")],
    output: OptionalOutput = None,
    label: Label = None,
    group: Annotated[
        str | None, typer.Option(help="A library column to add species up by.")
    ] = None,
    amounts: Annotated[
        list[str] | None,
        typer.Option("--amount", help="The library's concentration column, or one per component."),
    ] = None,
    constraint: Annotated[
        str, typer.Option(help="none, sum-to-one, non-negative, or full for both.")
    ] = "non-negative",
    best: Annotated[int | None, typer.Option(min=1, help="Use the best few endmembers.")] = None,
    tolerance: Annotated[
        float, typer.Option(min=0, help="Flag a spectrum if more than this share is unexplained.")
    ] = 0.05,
    depth_step_m: Annotated[
        float | None, typer.Option(help="Average a cast into a profile with layers this thick.")
    ] = None,
    blank: Blank = None,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    workers: Threads = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Find how much of each library species is in each spectrum."""
    result = fluorescence.unmix(
        inputs,
        library,
        output=output,
        report=report,
        label=label,
        group=group,
        amounts=amounts or (),
        constraint=constraint,
        best=best,
        tolerance=tolerance,
        depth_step_m=depth_step_m,
        blank=blank,
        cleaning=cleaning(excitation, emission, scatter, saturation),
    )
    table = result.table.loc[:, :"flag"] if depth_step_m is None else result.profile(depth_step_m)
    flags = result.table["flag"].value_counts().drop("", errors="ignore")
    if json:
        print_json({"flagged": flags.to_dict(), "rows": table.to_dict("records")})
    else:
        print(f"Unmixed {len(result.spectra):,} spectra on {result.spectra.bands}")
        shown = table.filter(regex="^(sample|depth_m|share_|misfit|flag)").head(_ROWS_SHOWN)
        print_table(f"The first {len(shown)} of {len(table):,} rows", shown)
        print_table("Flagged", flags.reset_index())
    exit_if_skipped(result.skipped)


def compare(
    inputs: Inputs,
    output: OptionalOutput = None,
    label: Label = None,
    measure: Annotated[
        str, typer.Option(help="angle, cosine, correlation or euclidean.")
    ] = "angle",
    groups: Annotated[
        int | None, typer.Option(min=1, help="How many groups.", show_default="at the widest gap")
    ] = None,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    report: Page = None,
    json: Json = False,
) -> None:
    """Measure how alike a library's spectra are, and group them."""
    result = fluorescence.compare(
        inputs,
        output=output,
        report=report,
        label=label,
        measure=measure,
        groups=groups,
        cleaning=cleaning(excitation, emission, scatter, saturation),
    )
    if json:
        print_json({"rows": result.table.to_dict("records"), "distances": result.distances.values})
    else:
        print_table(f"Groups by {measure}", result.table.sort_values("group", kind="stable"))
    exit_if_skipped(result.skipped)
