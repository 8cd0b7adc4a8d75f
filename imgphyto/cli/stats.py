"""The `stats` commands."""

import typer

app = typer.Typer(no_args_is_help=True, help="PLS and ANOVA on any table.")
