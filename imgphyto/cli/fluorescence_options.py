"""Options that the commands for spectra share."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from imgphyto.records.errors import InputError

if TYPE_CHECKING:
    from imgphyto.fluorescence.loading import Cleaning

_PANEL = "Cleaning"

Inputs = Annotated[
    list[Path], typer.Argument(help="Tables of spectra, instrument exports, or folders of them.")
]
OptionalOutput = Annotated[
    Path | None, typer.Option("--output", "-o", help="A .csv or .parquet file.")
]
Excitation = Annotated[
    str | None, typer.Option(help="Keep 240-300 nm, or slice at 490.", rich_help_panel=_PANEL)
]
Emission = Annotated[
    str | None, typer.Option(help="Keep 630-730 nm, or slice at 680.", rich_help_panel=_PANEL)
]
Scatter = Annotated[
    bool,
    typer.Option("--remove-scatter", help="Cut Rayleigh and Raman lines.", rich_help_panel=_PANEL),
]
Saturation = Annotated[
    float | None, typer.Option(help="Readings from this level up are gaps.", rich_help_panel=_PANEL)
]
Blank = Annotated[Path | None, typer.Option(help="A blank to subtract.", rich_help_panel=_PANEL)]


def cleaning(
    excitation: str | None, emission: str | None, scatter: bool, saturation: float | None
) -> "Cleaning":
    from imgphyto.fluorescence.loading import Cleaning

    return Cleaning(_span(excitation), _span(emission), scatter, saturation)


def _span(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d+\.?\d*)(?:[-:\u2013](\d+\.?\d*))?(nm)?", text.replace(" ", ""))
    if match is None:
        raise InputError(f"{text!r} is not a wavelength such as 490, or a range such as 630-730.")
    return float(match[1]), float(match[2] or match[1])
