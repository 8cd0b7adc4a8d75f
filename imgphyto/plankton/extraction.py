"""`plankton features`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from imgphyto.batch.runner import Scheduler
from imgphyto.plankton.batches import Written, tabulate
from imgphyto.plankton.catalogue import FEATURE_VERSION
from imgphyto.plankton.discovery import Inputs
from imgphyto.plankton.measuring import Measured, Measurer
from imgphyto.plankton.resuming import Job
from imgphyto.report.results import Report

if TYPE_CHECKING:
    import pandas as pd


def features(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    structure: bool = False,
    report: Report = True,
    workers: int | None = None,
    scheduler: Scheduler = None,
) -> "pd.DataFrame | Written":
    """Measure every image: a row of `id`, then the features.

    `inputs` is an array, an image file, a raw bin, a folder or a zip, or a list of them; paths may
    be URLs. Without an `output` the rows are returned, and `attrs["skipped"]` lists what could not
    be read. An `output` is a table (.csv or .parquet) or else a run folder, where a later run does
    only what is new, changed or failed. `structure` adds the columns that the `fast` recipe leans
    on. `scheduler` is a Dask address or client, whose workers then take the place of local ones.
    `report` names a page to write; a run folder gets `report.html` unless it is False.
    """
    settings = {
        "command": "plankton features",
        "feature_version": FEATURE_VERSION,
        "structure": structure,
    }
    job = Job(Measurer(structure), _feature_rows, make_frame=_feature_frame)
    return tabulate(job, lambda: settings, inputs, output, workers, scheduler, report)


def _feature_rows(measured: Measured) -> pa.Table:
    columns = [pa.array(measured.ids, pa.string()), *measured.values.T.copy()]
    return pa.table(columns, names=["id", *measured.names])


def _feature_frame(pieces: list[Measured]) -> "pd.DataFrame":
    import pandas as pd

    values = np.concatenate([piece.values for piece in pieces])
    frame = pd.DataFrame(values, columns=pieces[0].names, copy=False)
    frame.insert(0, "id", pd.array([id_ for piece in pieces for id_ in piece.ids], "str"))
    return frame
