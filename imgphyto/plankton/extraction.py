"""`plankton features`."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from imgphyto.plankton.batches import Written, tabulate
from imgphyto.plankton.catalogue import FEATURE_VERSION
from imgphyto.plankton.discovery import Inputs
from imgphyto.plankton.measuring import Measurer
from imgphyto.plankton.sources import Images
from imgphyto.records.errors import Skipped

if TYPE_CHECKING:
    import pandas as pd


def features(
    inputs: Inputs,
    output: str | Path | None = None,
    *,
    structure: bool = False,
    workers: int | None = None,
) -> "pd.DataFrame | Written":
    """Measure every image: a row of `id`, then the features.

    `inputs` is an array, an image file, a raw bin, a folder or a zip, or a list of them. With an
    `output` (.csv or .parquet) the rows go there as they are made. Without one they are returned,
    and `attrs["skipped"]` lists what could not be read. `structure` adds the columns that the
    `fast` recipe leans on.
    """
    record = {"command": "plankton features", "feature_version": FEATURE_VERSION}
    return tabulate(
        partial(_feature_rows, Measurer(structure)), inputs, output, workers, lambda: record
    )


def _feature_rows(measurer: Measurer, images: Images | Skipped) -> tuple[pa.Table, list[Skipped]]:
    measured = measurer(images)
    columns = [pa.array(measured.ids, pa.string()), *measured.values.T.copy()]
    return pa.table(columns, names=["id", *measured.names]), measured.skipped
