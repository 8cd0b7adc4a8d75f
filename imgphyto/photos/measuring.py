"""`photos measure`."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.io.labels import Labels
from imgphyto.io.masks import write_legend
from imgphyto.io.photo_files import Photos
from imgphyto.io.table_writer import write_run_record, write_table
from imgphyto.io.tables import Table, find_column, table_name
from imgphyto.photos.classes import Names, as_names
from imgphyto.photos.correction import PATCH_COLUMNS
from imgphyto.photos.matching import ORDERS
from imgphyto.photos.metadata import read_listing, with_dates
from imgphyto.photos.model import PhotoModel
from imgphyto.photos.one_photo import PhotoMeasures, measure_photo
from imgphyto.photos.run_folder import RunFolder
from imgphyto.photos.series import RESERVED, Series
from imgphyto.photos.shots import gather, over_shots, warn_of
from imgphyto.records.errors import InputError, Skipped
from imgphyto.segment.specimens import NO_SPECIMENS

_TABLES = ("photos", "specimens", "patches", "subjects", "groups")


@dataclass(frozen=True)
class Measurements:
    """A run's tables. `groups` is None unless asked for; `notes` tell of unmatched metadata."""

    photos: pd.DataFrame
    specimens: pd.DataFrame
    patches: pd.DataFrame
    subjects: pd.DataFrame
    groups: pd.DataFrame | None
    notes: list[str]
    skipped: list[Skipped]


def measure(
    photos: Photos,
    model: str | Path | PhotoModel,
    output: str | Path | None = None,
    *,
    metadata: Table | None = None,
    pattern: str | None = None,
    subjects: Table | None = None,
    subject_column: str | None = None,
    order: str = "top-to-bottom",
    by: Names = (),
    positions: Labels | None = None,
    workers: int | None = None,
) -> Measurements:
    """Measure size and colour in each photo. With `output`, write masks, overlays and tables.

    Dates, subjects and treatments come from a `metadata` table, a file-name `pattern` and EXIF, in
    that order; `subjects` is a table with one row a subject. A photo's specimens are matched to
    its listed subjects in `order`. `by` names the columns to average subjects over.
    """
    if order not in ORDERS:
        raise InputError(f"There is no order {order!r}. Choose from {', '.join(ORDERS)}.")
    shots, skipped = gather(photos, positions=positions)
    inputs = (model, metadata, subjects, positions)
    writes = ("masks", "overlays", *(f"{name}.csv" for name in _TABLES))
    folder = None if output is None else RunFolder(output, shots, inputs, writes)
    model = PhotoModel.load(model)
    sources = {shot.name: shot.source for shot in shots}
    listing, notes = read_listing(sources, metadata, pattern, subjects, subject_column)
    listing = listing.rename(columns={name: f"metadata_{name}" for name in RESERVED})
    details = listing.drop(columns=["photo", "described"])
    by = [str(find_column(details, name, source="The metadata")) for name in as_names(by)]

    if folder:
        folder.begin()
    results = []
    work = partial(measure_photo, model=model, folder=folder)
    for result in over_shots(work, shots, "Measuring", workers):
        if isinstance(result, Skipped):
            skipped.append(result)
            result = PhotoMeasures(
                result.item, None, np.nan, False, np.nan, np.nan, ["skipped"], NO_SPECIMENS, []
            )
        results.append(result)

    listing, clock = with_dates(listing, {result.name: result.taken for result in results})
    series = Series(results, listing, clock, model, order)
    done = Measurements(
        series.photos(),
        series.specimens(),
        pd.DataFrame([row for result in results for row in result.patches], columns=PATCH_COLUMNS),
        series.subjects(),
        series.groups(by) if by else None,
        notes,
        warn_of(skipped),
    )
    if folder:
        tables = {"metadata": metadata, "subjects": subjects, "positions": positions}
        settings: dict[str, object] = {
            key: table_name(value) for key, value in tables.items() if value is not None
        }
        settings |= {"pattern": pattern, "subject_column": subject_column, "order": order, "by": by}
        _write(done, model, folder.path, settings)
    return done


def _write(done: Measurements, model: PhotoModel, folder: Path, settings: dict) -> None:
    write_legend(model.classes, folder / "masks")
    for name in _TABLES:
        table, path = getattr(done, name), folder / f"{name}.csv"
        if table is None:
            path.unlink(missing_ok=True)
        else:
            write_table(_with_plain_dates(table), path)
    record = {"model": model.hash, "recipe": model.standard.recipe, "settings": settings}
    skipped = [asdict(item) for item in done.skipped]
    write_run_record(folder, record | {"notes": done.notes, "skipped": skipped})


def _with_plain_dates(table: pd.DataFrame) -> pd.DataFrame:
    """Write 2024-05-31, without a time of day unless the series has one."""
    return table.astype(dict.fromkeys(table.select_dtypes("datetime").columns, "str"))
