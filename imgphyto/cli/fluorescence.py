"""The `fluorescence` commands."""

import typer

from imgphyto.cli.fluorescence_cells import cells, species
from imgphyto.cli.fluorescence_classes import classify, evaluate, noise, train
from imgphyto.cli.fluorescence_mixtures import compare, unmix
from imgphyto.cli.fluorescence_tables import attenuation, components, convert, reflectance

app = typer.Typer(no_args_is_help=True, help="Identify and unmix phytoplankton from fluorescence.")

for panel, commands in {
    "Prepare spectra": (convert, components, attenuation, reflectance),
    "Identify": (train, evaluate, classify, noise),
    "Unmix": (unmix, compare),
    "Single cells": (cells, species),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)
