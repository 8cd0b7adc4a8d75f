"""The `fluorescence` commands."""

from collections.abc import Callable

import typer

from imgphyto.cli.fluorescence_cells import cells, species
from imgphyto.cli.fluorescence_classes import classify, evaluate, noise, train
from imgphyto.cli.fluorescence_mixtures import compare, unmix
from imgphyto.cli.fluorescence_tables import attenuation, components, convert, reflectance

app = typer.Typer(no_args_is_help=True, help="Identify and unmix phytoplankton from fluorescence.")

_PANELS: dict[str, tuple[Callable[..., None], ...]] = {
    "Prepare spectra": (convert, components, attenuation, reflectance),
    "Identify": (train, evaluate, classify, noise),
    "Unmix": (unmix, compare),
    "Single cells": (cells, species),
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
