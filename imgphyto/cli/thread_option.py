"""`--workers` for commands that run in one process, where only linear algebra uses more cores."""

import os
from typing import Annotated

import typer


def _limit_threads(count: int | None) -> None:
    # OpenBLAS and MKL read this when NumPy loads, which is after the options are parsed.
    if count:
        os.environ["OMP_NUM_THREADS"] = str(count)


Threads = Annotated[
    int | None,
    typer.Option(
        min=1, callback=_limit_threads, help="Cores to use.", show_default="all that are allowed"
    ),
]
