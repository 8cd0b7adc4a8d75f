"""The options that ask for a page, or for none."""

from pathlib import Path
from typing import Annotated

import typer

Page = Annotated[
    Path | None, typer.Option("--report", metavar="PAGE.html", help="Write a page of figures.")
]
NoPage = Annotated[
    bool, typer.Option("--no-report", help="Leave report.html out of the output folder.")
]
PixelsPerUm = Annotated[
    float | None, typer.Option(help="The images' scale. Without it, scale bars are in pixels.")
]
