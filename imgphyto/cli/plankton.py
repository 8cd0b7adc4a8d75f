"""The `plankton` commands."""

import typer

app = typer.Typer(no_args_is_help=True, help="Classify IFCB images and count them.")
