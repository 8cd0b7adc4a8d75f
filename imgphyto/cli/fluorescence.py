"""The `fluorescence` commands."""

import typer

app = typer.Typer(no_args_is_help=True, help="Identify and unmix phytoplankton from fluorescence.")
