"""Find a reference in a photo, at any rotation and zoom, by its layout and colours."""

import numpy as np

from imgphyto.correct.layout import fit_layout, px_per_unit
from imgphyto.correct.patch_candidates import SEARCH_SIDE, find_candidates
from imgphyto.correct.patch_colours import agreeing_patches, read_patches
from imgphyto.correct.reference_guesses import is_plausible, likeliest_guesses
from imgphyto.correct.thumbnail import thumbnail
from imgphyto.records.reference import Flags, Floats, Patches, Reference, Rgb, Sighting

_MAX_MISFIT = 7.0
# A score this near to the number of patches ends the search.
_CONVINCING = 0.25
# A patch seen at 45 degrees is 1.41 times as long as it is wide.
_MAX_DISTORTION = 1.45


def find_reference(photo: Rgb, reference: Reference) -> Sighting | None:
    """Locate `reference`, or return None if too few of its patches can be seen."""
    longer_side = max(photo.shape[:2])
    # A reference that is small in the frame needs a second, closer look.
    for side in (SEARCH_SIDE, 2 * SEARCH_SIDE)[: 1 + (longer_side > 1.4 * SEARCH_SIDE)]:
        if sighting := _search(thumbnail(photo, side), reference):
            return sighting.resized(longer_side / side)
    return None


def place_reference(photo: Rgb, reference: Reference, marked: Flags, points: Floats) -> Sighting:
    """Locate `reference` from the centres of its `marked` patches, given by the user."""
    placed = fit_layout(reference.patches, marked, points)
    placed.centres[marked] = points
    _, even = read_patches(photo, placed)
    return Sighting(placed, even, px_per_unit(reference.patches, placed))


def _search(photo: Rgb, reference: Reference) -> Sighting | None:
    candidates, colours = find_candidates(photo, circles=bool(reference.patches.is_round.any()))
    if not len(candidates):
        return None
    best, best_score = None, -np.inf
    for guess in likeliest_guesses(photo, reference, candidates, colours):
        score, sighting = _check(guess, reference, candidates, colours)
        if score > best_score:
            best, best_score = sighting, score
        if best_score > len(reference.names) - _CONVINCING:
            break
    return best


def _check(
    placed: Patches, reference: Reference, candidates: Patches, colours: Floats
) -> tuple[float, Sighting | None]:
    """Pull a guess onto the candidates near it, and score it if enough patches agree."""
    layout = reference.patches
    for _ in range(3):
        nearest, matched, relative_size = _match(placed, candidates)
        if matched.sum() < 2:
            break
        placed = fit_layout(layout, matched, candidates.centres[nearest[matched]])
    if matched.sum() < reference.patches_needed:
        return -np.inf, None
    usable, misfit = agreeing_patches(colours[nearest], reference.colours, matched)
    in_shape = usable & (_distortion(placed.axes, candidates.axes[nearest]) < _MAX_DISTORTION)
    if in_shape.sum() < reference.patches_needed or misfit > _allowed_misfit(usable):
        return -np.inf, None
    # A patch that is partly covered keeps its colour, but its centre has moved.
    typical = np.quantile(relative_size[usable], 0.5, method="higher")
    whole = in_shape & (np.abs(np.log(relative_size / typical)) < 0.1)
    if whole.sum() >= max(2, usable.sum() / 2):
        placed = fit_layout(layout, whole, candidates.centres[nearest[whole]])
    centres = np.where(usable[:, None], candidates.centres[nearest], placed.centres)
    patches = Patches(centres, placed.axes * typical, layout.is_round)
    score = usable.sum() - misfit / _MAX_MISFIT - abs(np.log(typical))
    return float(score), Sighting(patches, usable, px_per_unit(layout, placed))


def _allowed_misfit(usable: Flags) -> float:
    """A few patches can agree by chance, so their colours must agree more closely."""
    return min(max(0.4 * int(usable.sum()) ** 2, 4 * bool(usable.all())), _MAX_MISFIT)


def _distortion(expected_axes: Floats, seen_axes: Floats) -> Floats:
    """How much longer one way than the other each shape is than expected; 1 is no distortion."""
    stretches = np.linalg.svd(seen_axes @ np.linalg.pinv(expected_axes), compute_uv=False)
    return stretches[:, 0] / (stretches[:, 1] + 1e-9)


def _match(placed: Patches, candidates: Patches) -> tuple[np.ndarray, Flags, Floats]:
    """For each patch: the likeliest candidate, whether it will do, and its relative size."""
    sizes = placed.sizes[:, None] + 1e-9
    offset = np.linalg.norm(placed.centres[:, None] - candidates.centres, axis=2) / sizes
    relative = candidates.sizes / sizes
    offset[~is_plausible(relative) | (offset > 0.4)] = np.inf
    near, each = np.isfinite(offset).any(axis=1), np.arange(len(placed))
    # The patches of one copy are all too large or too small by the same factor.
    factor = np.median(relative[each, offset.argmin(axis=1)][near]) if near.any() else 1
    mismatch = np.abs(np.log(relative / factor))
    nearest = (offset + mismatch).argmin(axis=1)
    return nearest, near & (mismatch[each, nearest] < 0.35), relative[each, nearest]
