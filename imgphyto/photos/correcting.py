"""`photos correct`."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from imgphyto.correct.standard import Standard
from imgphyto.io.labels import Labels
from imgphyto.io.model_store import model_hash
from imgphyto.io.photo_files import Photos, write_picture
from imgphyto.io.table_writer import write_run_record, write_table
from imgphyto.io.tables import Table
from imgphyto.photos.correction import PATCH_COLUMNS, correct_photo, learn_standard, patch_rows
from imgphyto.photos.model import PhotoModel
from imgphyto.photos.references import load_reference
from imgphyto.photos.run_folder import RunFolder
from imgphyto.photos.shots import Shot, gather, over_shots, warn_of
from imgphyto.records.errors import InputError, Skipped
from imgphyto.records.reference import Reference

_PHOTO_COLUMNS = ["photo", "corrected", "zoom", "mm_per_px", "fit", "flags"]


@dataclass(frozen=True)
class Corrections:
    photos: pd.DataFrame
    patches: pd.DataFrame
    skipped: list[Skipped]


def correct(
    photos: Photos,
    output: str | Path,
    *,
    model: str | Path | PhotoModel | None = None,
    recipe: str | None = None,
    reference: Table | Reference | None = None,
    spacing_mm: float | None = None,
    positions: Labels | None = None,
    workers: int | None = None,
) -> Corrections:
    """Write each photo in the light of a `model`'s series, or else in that of its own series.

    Pixels stay where they are, so labels still fit; the table gives each photo's zoom and scale.
    """
    shots, skipped = gather(photos, positions=positions)
    tables = ("photos.csv", "patches.csv")
    folder = RunFolder(output, shots, (model, reference, positions), ("corrected", *tables))
    if model is None:
        design = load_reference(reference, shots, spacing_mm)
        standard, _ = learn_standard(shots, design, recipe or "fast", workers)
    elif any(option is not None for option in (recipe, reference, spacing_mm)):
        raise InputError("A model brings its own recipe and reference. Give one or the other.")
    else:
        standard = PhotoModel.load(model).standard
    folder.begin()
    rows, patches = [], []
    for result in over_shots(partial(_write, standard, folder), shots, "Correcting", workers):
        if isinstance(result, Skipped):
            skipped.append(result)
            rows.append({"photo": result.item, "corrected": False, "flags": "skipped"})
            continue
        row, its_patches = result
        rows.append(row)
        patches += its_patches
        if not row["corrected"]:
            skipped.append(Skipped(row["photo"], f"{row['photo']} is flagged {row['flags']}."))
    done = Corrections(
        pd.DataFrame(rows, columns=_PHOTO_COLUMNS),
        pd.DataFrame(patches, columns=PATCH_COLUMNS),
        warn_of(skipped),
    )
    for name, table in zip(tables, (done.photos, done.patches), strict=True):
        write_table(table, folder.path / name)
    record = {"recipe": standard.recipe, "standard": model_hash(standard)}
    write_run_record(output, record | {"skipped": [asdict(item) for item in done.skipped]})
    return done


def _write(
    standard: Standard, folder: RunFolder, shot: Shot
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    corrected = correct_photo(shot, standard)
    correction, path = corrected.correction, folder.picture("corrected", shot.name, ".png")
    row = {"photo": shot.name, "corrected": correction.trusted, "fit": correction.fit}
    row["flags"] = " ".join(correction.flags)
    if correction.trusted:
        write_picture(corrected.pixels, path)
        row |= {"zoom": correction.zoom, "mm_per_px": standard.mm_per_px * correction.zoom}
    else:
        path.unlink(missing_ok=True)
    return row, patch_rows(shot.name, corrected, standard.reference)
