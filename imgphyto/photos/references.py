"""Where a reference comes from: a preset, a table of patches, or marks on one photo."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from imgphyto.correct.marked_reference import snap_to_patches
from imgphyto.correct.patch_colours import read_patches
from imgphyto.correct.presets import PRESETS
from imgphyto.correct.reference_search import find_reference, place_reference
from imgphyto.io.labels import read_labels
from imgphyto.io.photo_files import Photo, read_photo
from imgphyto.io.reference_table import as_patches, is_design, read_design
from imgphyto.io.tables import Table, column_numbers, find_column, read_table, table_name
from imgphyto.photos.names import match_names
from imgphyto.photos.placement import upright_points
from imgphyto.photos.shots import Shot
from imgphyto.records.errors import InputError
from imgphyto.records.marks import Mark
from imgphyto.records.reference import Patches, Reference, Sighting

MAX_PATCHES = 200
_NOT_TABLES = (".json", ".zip", ".cpc")


def load_reference(
    source: Table | Reference | None, shots: Sequence[Shot], spacing_mm: float | None
) -> Reference | None:
    """`spacing_mm`, from one patch's centre to its neighbour's, gives the reference its size."""
    if source is None:
        if spacing_mm is not None:
            raise InputError("A spacing was given, but no reference.")
        return None
    reference = source if isinstance(source, Reference) else _read(source, shots)
    if spacing_mm is None:
        return reference
    if not spacing_mm > 0:
        raise InputError(f"The spacing must be above 0 mm, not {spacing_mm}.")
    return replace(reference, mm_per_unit=spacing_mm / reference.patches.spacing)


def sight_reference(shot: Shot, photo: Photo, reference: Reference) -> Sighting | None:
    """Search for the reference, unless the user has marked where it is."""
    if not shot.positions:
        return find_reference(photo.srgb, reference)
    names = [name.casefold() for name in reference.names]
    marks = {mark.label.strip().casefold(): mark for mark in shot.positions}
    if marks.keys() - names or len(marks) < min(2, len(names)):
        raise InputError(
            f"{shot.name} has positions for {', '.join(marks)}. "
            f"Give two or more of {', '.join(reference.names)}."
        )
    drawn = _as_drawn([marks[name] for name in names if name in marks], photo)
    if len(drawn) == 1:
        patch = snap_to_patches(photo.srgb, drawn)
        zoom = float(patch.sizes[0] / reference.patches.sizes[0])
        return Sighting(patch, np.array([zoom > 0]), zoom)
    if not drawn.spacing:
        raise InputError(f"{shot.name} has the positions of its patches all in one place.")
    return place_reference(photo.srgb, reference, np.isin(names, list(marks)), drawn.centres)


def _read(source: Table, shots: Sequence[Shot]) -> Reference:
    name = table_name(source)
    if isinstance(source, str | Path) and not Path(source).exists():
        if name.lower() not in PRESETS:
            raise InputError(f"{name} is neither a file nor one of {', '.join(PRESETS)}.")
        return PRESETS[name.lower()]
    table = pd.DataFrame() if name.lower().endswith(_NOT_TABLES) else read_table(source)
    if is_design(table, name):
        reference = read_design(table, name)
    else:
        column = find_column(table, "width_mm", source=name, required=False)
        widths = column_numbers(table, column, source=name) if column else None
        reference = _from_marks(read_labels(source), widths, shots, name)
    if not 0 < len(reference.names) <= MAX_PATCHES:
        raise InputError(f"{name} has {len(reference.names)} patches, not 1 to {MAX_PATCHES}.")
    if not (reference.patches.sizes > 0).all() or reference.patches.spacing == 0:
        raise InputError(f"{name} has patches of no size, or all in one place.")
    return replace(reference, names=_numbered_if_repeated(reference.names))


def _from_marks(
    marks: list[Mark], widths_mm: np.ndarray | None, shots: Sequence[Shot], name: str
) -> Reference:
    written = sorted({mark.photo for mark in marks})
    sources = {shot.name: shot.source for shot in shots}
    found = match_names(written, sources)[written[0]]
    if len(written) > 1 or len(found) != 1:
        raise InputError(
            f"{name} must mark the patches on exactly one of the photos, but names "
            f"{', '.join(written[:3])}."
        )
    photo = read_photo(sources[found[0]], found[0])
    drawn = _as_drawn(marks, photo)
    patches = snap_to_patches(photo.srgb, drawn)
    colours, even = read_patches(photo.srgb, patches)
    for mark, is_patch in zip(marks, even & (patches.sizes > 0), strict=True):
        if not is_patch:
            raise InputError(
                f"{name}: the mark {mark.label!r} is not on a patch of one even colour in "
                f"{found[0]}. Draw a box or a circle that fits the patch, on a photo without glare."
            )
    mm_per_px = None
    if widths_mm is not None and np.isfinite(widths_mm).any():
        widths_px = np.array([np.ptp(upright_points(mark, photo)[:, 0]) for mark in marks])
        given = np.isfinite(widths_mm)
        if not (widths_px * widths_mm > 0)[given].all():
            raise InputError(f"{name}: width_mm must be above 0, and needs a box or a circle.")
        mm_per_px = float(widths_mm[given].sum() / widths_px[given].sum())
    return Reference([mark.label.strip() for mark in marks], patches, colours, mm_per_px)


def _as_drawn(marks: Sequence[Mark], photo: Photo) -> Patches:
    return as_patches([(mark.shape, upright_points(mark, photo)) for mark in marks])


def _numbered_if_repeated(names: list[str]) -> list[str]:
    counts = Counter(names)
    return [name if counts[name] == 1 else f"{name}_{i}" for i, name in enumerate(names, 1)]
