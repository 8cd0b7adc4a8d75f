"""Tell which of a photo's specimens is which of its listed subjects."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

WHOLE_PHOTO = "whole-photo"
_DIRECTIONS = {
    "top-to-bottom": (0, 1),
    "bottom-to-top": (0, -1),
    "left-to-right": (1, 0),
    "right-to-left": (-1, 0),
}
ORDERS = (*_DIRECTIONS, WHOLE_PHOTO)

# A body under this share of the smallest subject is debris, and not one subject too many.
_DEBRIS = 0.4
# A body under this share of the largest is a speck, which cannot stand in for a missing subject.
_SPECK = 0.05
# Neighbours within 20 degrees of side by side have no order from top to bottom.
_LEAST_PROGRESS = np.sin(np.radians(20))


def match_subjects(
    specimens: pd.DataFrame, subjects: Sequence[str], order: str
) -> tuple[list[str | None], list[str]]:
    """Each specimen's subject, None for debris, and flags. With a flag, no guess is made."""
    nobody: list[str | None] = [None] * len(specimens)
    if not subjects:
        return nobody, []
    if order == WHOLE_PHOTO:
        return (
            ([subjects[0] for _ in nobody], [])
            if len(subjects) == 1
            else (nobody, ["count_differs"])
        )
    bodies, area_px = specimens["body"].to_numpy(), specimens["area_px"].to_numpy()
    areas = np.bincount(bodies, area_px, minlength=len(subjects) + 1)
    *largest, runner_up = np.argsort(-areas, kind="stable")[: len(subjects) + 1]
    smallest = areas[largest[-1]]
    if smallest <= _SPECK * areas.max() or areas[runner_up] >= _DEBRIS * smallest:
        return nobody, ["count_differs"]
    moments = [np.bincount(bodies, area_px * specimens[axis])[largest] for axis in "xy"]
    centres = np.column_stack(moments) / areas[largest, None]
    ranks = np.argsort(centres @ _DIRECTIONS[order])
    steps = np.diff(centres[ranks], axis=0)
    if (steps @ _DIRECTIONS[order] < _LEAST_PROGRESS * np.linalg.norm(steps, axis=1)).any():
        return nobody, ["order_unclear"]
    subject_of = dict(zip(np.array(largest)[ranks], subjects, strict=True))
    return [subject_of.get(body) for body in bodies], []
