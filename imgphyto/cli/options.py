"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Workers = Annotated[
    int | None, typer.Option(min=1, help="Cores to use.", show_default="all that are allowed")
]
Scheduler = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="The same input and seed give the same output.")]
Model = Annotated[Path, typer.Option("--model", help="A model file made by `train`.")]
ModelOutput = Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")]
TableOutput = Annotated[Path, typer.Option("--output", "-o", help="A .csv or .parquet file.")]
