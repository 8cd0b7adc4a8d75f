"""Tell which of a photo's specimens is which of its listed subjects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

WHOLE_PHOTO = "whole-photo"
_SORTED_BY = {
    "top-to-bottom": ("y", 1),
    "bottom-to-top": ("y", -1),
    "left-to-right": ("x", 1),
    "right-to-left": ("x", -1),
}
ORDERS = (*_SORTED_BY, WHOLE_PHOTO)

# A body under this share of the smallest subject is debris, and not one subject too many.
_DEBRIS = 0.4
# A body under this share of the largest is a speck, which cannot stand in for a missing subject.
_SPECK = 0.05


def match_subjects(specimens: pd.DataFrame, subjects: Sequence[str], order: str) -> list | None:
    """Each specimen's subject, or None for debris. None if the count differs: no guess is made."""
    if order == WHOLE_PHOTO:
        return [subjects[0]] * len(specimens) if len(subjects) == 1 else None
    axis, sign = _SORTED_BY[order]
    bodies, area_px = specimens["body"].to_numpy(), specimens["area_px"].to_numpy()
    areas = np.bincount(bodies, area_px, minlength=len(subjects) + 1)
    *largest, runner_up = np.argsort(-areas, kind="stable")[: len(subjects) + 1]
    smallest = areas[largest[-1]]
    if smallest <= _SPECK * areas.max() or areas[runner_up] >= _DEBRIS * smallest:
        return None
    places = np.bincount(bodies, area_px * specimens[axis])[largest] / areas[largest]
    in_order = np.array(largest)[np.argsort(sign * places)]
    subject_of = dict(zip(in_order, subjects, strict=True))
    return [subject_of.get(body) for body in bodies]
