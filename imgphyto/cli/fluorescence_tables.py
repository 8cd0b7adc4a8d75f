"""The commands that turn spectra into tables."""

from pathlib import Path
from typing import Annotated

import typer

from imgphyto import fluorescence
from imgphyto.cli.fluorescence_options import (
    Blank,
    Emission,
    Excitation,
    Inputs,
    Saturation,
    Scatter,
    cleaning,
)
from imgphyto.cli.options import TableOutput, Threads
from imgphyto.cli.output import exit_if_skipped, warn
from imgphyto.cli.page_options import Page


def convert(
    inputs: Inputs,
    output: TableOutput,
    wide: Annotated[bool, typer.Option("--wide", help="Write a row for each sample.")] = False,
    with_metadata: Annotated[
        bool, typer.Option("--with-metadata", help="Keep labels, depths and other columns.")
    ] = False,
    blank: Blank = None,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    workers: Threads = None,
    report: Page = None,
) -> None:
    """Write any tables and instrument exports as one: sample, excitation, emission, intensity."""
    table = fluorescence.convert(
        inputs,
        output=output,
        report=report,
        blank=blank,
        cleaning=cleaning(excitation, emission, scatter, saturation),
        wide=wide,
        with_metadata=with_metadata,
    )
    for note in table.attrs["notes"]:
        warn(note)
    print(f"Wrote {output}; samples: {table['sample'].nunique():,}")
    exit_if_skipped(table.attrs["skipped"])


def components(
    inputs: Inputs,
    output: TableOutput,
    count: Annotated[int, typer.Option(min=1, help="How many components.")] = 3,
    normalise: Annotated[
        bool, typer.Option("--normalise", help="Describe shape alone, not brightness.")
    ] = False,
    excitation: Excitation = None,
    emission: Emission = None,
    scatter: Scatter = False,
    saturation: Saturation = None,
    report: Page = None,
) -> None:
    """Write each sample's principal components, to join other measures in `stats pls`."""
    result = fluorescence.components(
        inputs,
        output=output,
        report=report,
        count=count,
        normalise=normalise,
        cleaning=cleaning(excitation, emission, scatter, saturation),
    )
    print(f"{len(result.explained)} components hold {result.explained.sum():.1%} of the variance")
    exit_if_skipped(result.skipped)


Downwelling = Annotated[Path, typer.Argument(help="Downwelling irradiance, with a depth column.")]


def attenuation(
    downwelling: Downwelling,
    output: TableOutput,
    window_m: Annotated[float, typer.Option(min=0, help="The layer to fit each slope in.")] = 1.0,
    report: Page = None,
) -> None:
    """Write the diffuse attenuation coefficient, Kd, at each depth and wavelength."""
    table = fluorescence.attenuation(downwelling, output=output, report=report, window_m=window_m)
    print(f"Wrote Kd at {len(table):,} depths to {output}")


def reflectance(
    downwelling: Downwelling,
    upwelling: Annotated[Path, typer.Argument(help="Upwelling irradiance, with a depth column.")],
    output: TableOutput,
    report: Page = None,
) -> None:
    """Write the irradiance reflectance, Eu / Ed, at each depth and wavelength."""
    table = fluorescence.reflectance(downwelling, upwelling, output=output, report=report)
    print(f"Wrote reflectance at {len(table):,} depths to {output}")
