"""The `photos` commands."""

import typer

app = typer.Typer(no_args_is_help=True, help="Measure size and colour across a photo series.")
