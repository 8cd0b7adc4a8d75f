"""A reference written down as a table of its patches."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from imgphyto.io.label_tables import geometry_columns, row_outline
from imgphyto.io.tables import column_numbers, find_column
from imgphyto.records.errors import InputError
from imgphyto.records.reference import Floats, Patches, Reference

_CHANNELS = ("red", "green", "blue")


def is_design(table: pd.DataFrame, source: str) -> bool:
    """A design states its colours. Marks leave them to be read from a photo."""
    return any(find_column(table, name, source=source, required=False) for name in _CHANNELS)


def read_design(table: pd.DataFrame, source: str) -> Reference:
    """Read rows of patch, x, y, radius or width and height (all in mm), red, green and blue."""
    names = table[find_column(table, "patch", "label", "name", source=source)].astype(str).tolist()
    columns = (str(find_column(table, name, source=source)) for name in _CHANNELS)
    colours = np.column_stack([column_numbers(table, name, source=source) for name in columns])
    outlines = []
    for name, row, colour in zip(names, geometry_columns(table, source)[0], colours, strict=True):
        try:
            if pd.isna(name):
                raise ValueError("it has no name")
            outline = row_outline(row)
            if outline is None or outline[0] not in ("ellipse", "polygon"):
                raise ValueError("it needs a radius, or a width and a height")
            if not ((colour >= 0) & (colour <= 255)).all():
                raise ValueError("red, green and blue must be from 0 to 255")
        except ValueError as error:
            raise InputError(f"{source}, patch {name}: {error}.") from error
        outlines.append(outline)
    return Reference(names, as_patches(outlines), colours, mm_per_unit=1.0)


def as_patches(outlines: Sequence[tuple[str, Floats]]) -> Patches:
    """The rectangle or ellipse around each (shape, vertices), along its longest side."""
    centres, axes = [], []
    for _, points in outlines:
        sides = points - np.roll(points, 1, axis=0)
        angle = np.arctan2(*sides[np.linalg.norm(sides, axis=1).argmax(), ::-1])
        directions = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        along = points @ directions.T
        centres.append((along.min(axis=0) + along.max(axis=0)) / 2 @ directions)
        axes.append(np.ptp(along, axis=0)[:, None] / 2 * directions)
    is_round = np.array([shape == "ellipse" for shape, _ in outlines], bool)
    return Patches(np.reshape(centres, (-1, 2)), np.reshape(axes, (-1, 2, 2)), is_round)
