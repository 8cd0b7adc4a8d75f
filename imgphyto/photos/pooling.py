"""Sums and means of measures over rows. Hue is always averaged as an angle."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from imgphyto.segment.specimens import COLOUR, RAW_COLOUR

AREAS = ["area_px", "area_corrected_px", "area_mm2", "cover"]
HUE_VECTOR = ["hue_cos", "hue_sin"]
CORRECTED_COLOURS = [*HUE_VECTOR, "saturation", "value", *COLOUR]
COLOURS = CORRECTED_COLOURS + RAW_COLOUR
DOUBTS = ["cut_off", "overexposed"]
MEASURES = [*AREAS, "relative_size", "hue_deg", "saturation", "value", *COLOUR, *RAW_COLOUR]


def pool(specimens: pd.DataFrame, onto: pd.DataFrame, keys: Sequence[str]) -> pd.DataFrame:
    """Add to each row of `onto` its specimens' count, area in pixels and mean colour by pixel."""
    means = COLOURS + DOUBTS
    weighted = specimens[means].mul(specimens["area_px"], axis=0)
    weighted[["area_px", *keys]] = specimens[["area_px", *keys]]
    totals = weighted.assign(specimens=1).groupby(list(keys), dropna=False).sum(min_count=1)
    totals[means] = totals[means].div(totals["area_px"], axis=0)
    pooled = onto.merge(totals.reset_index(), on=list(keys), how="left")
    return pooled.fillna({"area_px": 0, "specimens": 0})


def average(
    rows: pd.DataFrame, keys: Sequence[str], count: str, also: Sequence[str]
) -> pd.DataFrame:
    """Average rows with equal weight. Columns in `also` are kept where a group agrees on them."""
    length = np.hypot(rows["hue_cos"], rows["hue_sin"])
    rows = rows.assign(**{part: rows[part] / length for part in HUE_VECTOR})
    groups = rows.groupby(list(keys), dropna=False)
    means = groups[[name for name in (*AREAS, "relative_size", *COLOURS) if name in rows]].mean()
    means[count] = groups["cover"].count()
    for column in also:
        means[column] = groups[column].first().where(groups[column].nunique() == 1)
    return means.reset_index()


def with_hue(table: pd.DataFrame) -> pd.DataFrame:
    """Turn the hue's vector into degrees from 0 to 360. Pure grey has no hue."""
    cos, sin = (table[part].astype(float) for part in HUE_VECTOR)
    degrees = np.degrees(np.arctan2(sin, cos)).round(6) % 360
    return table.assign(hue_deg=degrees.where(np.hypot(cos, sin) > 0))
