"""Make a reference from patches that were marked on one photo."""

import numpy as np

from imgphyto.correct.patch_candidates import SEARCH_SIDE, find_candidates
from imgphyto.correct.patch_colours import read_patches
from imgphyto.correct.thumbnail import thumbnail
from imgphyto.records.reference import Patches, Rgb

_SAME_COLOUR = 30


def snap_to_patches(photo: Rgb, marks: Patches) -> Patches:
    """Replace each mark by the even region around it, so that a click or a rough box will do.

    A mark with no such region around it stays as it was drawn.
    """
    factor = SEARCH_SIDE / max(photo.shape[:2])
    found, colours = find_candidates(thumbnail(photo, SEARCH_SIDE), circles=False)
    found = found.resized(1 / factor)
    marked_colours, _ = read_patches(photo, marks)
    # Each mark's centre along each candidate's axes: within 1 is inside it.
    offsets = (marks.centres[:, None] - found.centres)[:, :, None] @ np.linalg.inv(found.axes)
    inside = np.abs(offsets).max(axis=(2, 3)) < 1
    fits = (
        inside
        & (inside.sum(axis=0) == 1)
        & (np.linalg.norm(marked_colours[:, None] - colours, axis=2) < _SAME_COLOUR)
        & (found.sizes > 0.7 * marks.sizes[:, None])
    )
    centres, axes, is_round = marks.centres.copy(), marks.axes.copy(), marks.is_round.copy()
    for mark in np.flatnonzero(fits.any(axis=1)):
        best = np.argmax(found.sizes * fits[mark])
        centres[mark], axes[mark] = found.centres[best], found.axes[best]
        is_round[mark] = found.is_round[best]
    return Patches(centres, axes, is_round)
