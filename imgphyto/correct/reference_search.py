"""Find a reference in a photo, at any rotation and zoom, by its layout and colours."""

from collections.abc import Iterator

import cv2
import numpy as np

from imgphyto.correct.layout import as_complex, as_points, fit_layout, px_per_unit, turn_and_shift
from imgphyto.correct.patch_candidates import SEARCH_SIDE, find_candidates
from imgphyto.correct.patch_colours import agreeing_patches, colours_at, read_patches
from imgphyto.correct.thumbnail import thumbnail
from imgphyto.records.reference import Flags, Floats, Patches, Reference, Rgb, Sighting

_LOOKALIKES = 40
_GUESSES_CHECKED = 12
# Copies of one design differ in how large the patches are for their spacing.
_SIZE_RANGE = (0.5, 1.5)
_MAX_MISFIT = 7.0
# A patch seen at 45 degrees is 1.41 times as long as it is wide.
_MAX_DISTORTION = 1.45


def find_reference(photo: Rgb, reference: Reference) -> Sighting | None:
    """Locate `reference`, or return None if too few of its patches can be seen."""
    small = thumbnail(photo, SEARCH_SIDE)
    candidates, colours = find_candidates(small, circles=bool(reference.patches.is_round.any()))
    if not len(candidates):
        return None
    best, best_score = None, -np.inf
    for guess in _likeliest_guesses(small, reference, candidates, colours):
        score, sighting = _check(guess, reference, candidates, colours)
        if score > best_score:
            best, best_score = sighting, score
    return best.resized(max(photo.shape[:2]) / SEARCH_SIDE) if best else None


def place_reference(photo: Rgb, reference: Reference, marked: Flags, points: Floats) -> Sighting:
    """Locate `reference` from the centres of its `marked` patches, given by the user."""
    placed = fit_layout(reference.patches, marked, points)
    placed.centres[marked] = points
    _, even = read_patches(photo, placed)
    return Sighting(placed, even, px_per_unit(reference.patches, placed))


def _likeliest_guesses(
    photo: Rgb, reference: Reference, candidates: Patches, colours: Floats
) -> Iterator[Patches]:
    """Rank placements by the patches that land on candidates, and by the colours under them."""
    layout = reference.patches
    turns, shifts = _guesses(reference, candidates, colours)
    centres = as_points(turns[:, None] * as_complex(layout.centres) + shifts[:, None])
    size_below = colours_at(_size_map(candidates, photo.shape), centres)[..., 0]
    landed = _is_plausible(size_below / (np.abs(turns)[:, None] * layout.sizes))
    scores = _resemblance(colours_at(photo, centres), reference.colours, landed)
    for _ in range(_GUESSES_CHECKED):
        if not np.isfinite(scores).any():
            return
        best = scores.argmax()
        yield turn_and_shift(layout, turns[best], shifts[best])
        apart = np.abs(centres - centres[best]).max(axis=(1, 2))
        scores[apart < 0.3 * abs(turns[best]) * layout.spacing] = -np.inf


def _resemblance(seen: Floats, expected: Floats, landed: Flags) -> Floats:
    """Score each guess by how the colours of its landed patches vary together with the design's."""
    weight = landed[..., None]
    count = landed.sum(axis=1).clip(1)
    both = np.stack([np.where(weight, seen, 0), expected * weight])
    distance = np.linalg.norm(both[0] - both[1], axis=2).sum(axis=1) / count
    # Brightness is what glare and shade spoil, so it counts for less than hue.
    both -= 0.7 * both.mean(axis=3, keepdims=True)
    seen, expected = (both - both.sum(axis=2, keepdims=True) / count[:, None, None]) * weight
    have, want = (np.linalg.norm(values, axis=(1, 2)) + 1 for values in (seen, expected))
    correlation = (seen * expected).sum(axis=(1, 2)) / (np.maximum(have, want / 2) * want)
    return correlation * np.sqrt(count) - distance / 255


def _guesses(
    reference: Reference, candidates: Patches, colours: Floats
) -> tuple[np.ndarray, np.ndarray]:
    """Every turn and shift that puts two neighbouring patches on candidates that resemble them."""
    layout, sizes = reference.patches, candidates.sizes
    model, seen = as_complex(layout.centres), as_complex(candidates.centres)
    if len(layout) == 1:
        turns = _long_axis(candidates) / _long_axis(layout)
        return turns, seen - turns * model
    unlike = np.linalg.norm(reference.colours[:, None] - colours, axis=2)
    lookalikes = np.argsort(unlike, axis=1, kind="stable")[:, :_LOOKALIKES]
    neighbours = np.argsort(layout.distances, axis=1, kind="stable")[:, 1:4]
    pairs = {(min(i, j), max(i, j)) for i, row in enumerate(neighbours) for j in row}
    all_turns, all_shifts = [], []
    for i, j in sorted(pairs):
        a, b = (grid.ravel() for grid in np.meshgrid(lookalikes[i], lookalikes[j]))
        turns = (seen[b] - seen[a]) / (model[j] - model[i])
        zoom = np.abs(turns) + 1e-9
        first, second = sizes[a] / (zoom * layout.sizes[i]), sizes[b] / (zoom * layout.sizes[j])
        fits = _is_plausible(first) & _is_plausible(second) & (np.abs(np.log(first / second)) < 0.4)
        all_turns.append(turns[fits])
        all_shifts.append((seen[a] - turns * model[i])[fits])
    return np.concatenate(all_turns), np.concatenate(all_shifts)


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
    return score, Sighting(patches, usable, px_per_unit(layout, placed))


def _allowed_misfit(usable: Flags) -> float:
    """A few patches can agree by chance, so their colours must agree more closely."""
    return min(max(0.4 * usable.sum() ** 2, 4 * usable.all()), _MAX_MISFIT)


def _distortion(expected_axes: Floats, seen_axes: Floats) -> Floats:
    """How much longer one way than the other each shape is than expected; 1 is no distortion."""
    stretches = np.linalg.svd(seen_axes @ np.linalg.pinv(expected_axes), compute_uv=False)
    return stretches[:, 0] / (stretches[:, 1] + 1e-9)


def _match(placed: Patches, candidates: Patches) -> tuple[np.ndarray, Flags, Floats]:
    """For each patch: the likeliest candidate, whether it will do, and its relative size."""
    sizes = placed.sizes[:, None] + 1e-9
    offset = np.linalg.norm(placed.centres[:, None] - candidates.centres, axis=2) / sizes
    relative = candidates.sizes / sizes
    cost = np.where(
        _is_plausible(relative) & (offset < 0.4), offset + abs(np.log(relative)), np.inf
    )
    nearest = cost.argmin(axis=1)
    matched = np.isfinite(cost.min(axis=1))
    relative = relative[np.arange(len(placed)), nearest]
    if matched.any():
        matched &= np.abs(np.log(relative / np.median(relative[matched]))) < 0.35
    return nearest, matched, relative


def _size_map(candidates: Patches, shape: tuple[int, ...]) -> np.ndarray:
    """The size of the smallest candidate at each pixel."""
    canvas = np.zeros((*shape[:2], 1), np.float32)
    sizes, outlines = candidates.sizes, np.rint(candidates.outlines(0.8)).astype(np.int32)
    for index in np.argsort(-sizes, kind="stable"):
        cv2.fillConvexPoly(canvas, outlines[index], float(sizes[index]))
    return canvas


def _is_plausible(relative_size: Floats) -> Flags:
    return (relative_size > _SIZE_RANGE[0]) & (relative_size < _SIZE_RANGE[1])


def _long_axis(patches: Patches) -> np.ndarray:
    """The direction of each patch's longer axis, with the patch's size as its length."""
    axes = as_complex(patches.axes)
    longer = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return longer / np.abs(longer) * patches.sizes
