"""Guess where a reference may lie, from pairs of candidates that resemble two of its patches."""

from collections.abc import Iterator

import cv2
import numpy as np

from imgphyto.correct.layout import as_complex, as_points, turn_and_shift
from imgphyto.correct.patch_colours import colours_at
from imgphyto.records.reference import Flags, Floats, Patches, Reference, Rgb

_LOOKALIKES = 40
_GUESSES_CHECKED = 24
# Copies of one design differ in how large the patches are for their spacing.
_SIZE_RANGE = (0.5, 1.5)


def likeliest_guesses(
    photo: Rgb, reference: Reference, candidates: Patches, colours: Floats
) -> Iterator[Patches]:
    """Rank placements by the patches that land on candidates, and by the colours under them."""
    layout = reference.patches
    turns, shifts = _guesses(reference, candidates, colours)
    centres = as_points(turns[:, None] * as_complex(layout.centres) + shifts[:, None])
    size_below = colours_at(_size_map(candidates, photo.shape), centres)[..., 0]
    landed = is_plausible(size_below / (np.abs(turns)[:, None] * layout.sizes))
    scores = _resemblance(colours_at(photo, centres), reference.colours, landed)
    for _ in range(_GUESSES_CHECKED):
        if not np.isfinite(scores).any():
            return
        best = scores.argmax()
        yield turn_and_shift(layout, turns[best], shifts[best])
        apart = np.abs(centres - centres[best]).max(axis=(1, 2))
        scores[apart < 0.3 * abs(turns[best]) * layout.spacing] = -np.inf


def is_plausible(relative_size: Floats) -> Flags:
    return (relative_size > _SIZE_RANGE[0]) & (relative_size < _SIZE_RANGE[1])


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
    correlation = (seen * expected).sum(axis=(1, 2)) / (np.maximum(have, want / 3) * want)
    return correlation * count - distance / 255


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
    # Under a strong cast, specks can look more like a patch than the patch does.
    largest = np.argsort(-sizes, kind="stable")[:_LOOKALIKES]
    lookalikes = [
        np.union1d(np.argsort(row, kind="stable")[:_LOOKALIKES], largest) for row in unlike
    ]
    neighbours = np.argsort(layout.distances, axis=1, kind="stable")[:, 1:4]
    pairs = {(min(i, j), max(i, j)) for i, row in enumerate(neighbours) for j in row}
    all_turns, all_shifts = [], []
    for i, j in sorted(pairs):
        a, b = (grid.ravel() for grid in np.meshgrid(lookalikes[i], lookalikes[j]))
        turns = (seen[b] - seen[a]) / (model[j] - model[i])
        zoom = np.abs(turns) + 1e-9
        first, second = sizes[a] / (zoom * layout.sizes[i]), sizes[b] / (zoom * layout.sizes[j])
        fits = is_plausible(first) & is_plausible(second) & (np.abs(np.log(first / second)) < 0.4)
        all_turns.append(turns[fits])
        all_shifts.append((seen[a] - turns * model[i])[fits])
    return np.concatenate(all_turns), np.concatenate(all_shifts)


def _size_map(candidates: Patches, shape: tuple[int, ...]) -> np.ndarray:
    """The size of the smallest candidate at each pixel."""
    canvas = np.zeros((*shape[:2], 1), np.float32)
    sizes, outlines = candidates.sizes, np.rint(candidates.outlines(0.8)).astype(np.int32)
    for index in np.argsort(-sizes, kind="stable"):
        cv2.fillConvexPoly(canvas, outlines[index], float(sizes[index]))
    return canvas


def _long_axis(patches: Patches) -> np.ndarray:
    """The direction of each patch's longer axis, with the patch's size as its length."""
    axes = as_complex(patches.axes)
    longer = axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)]
    return longer / np.abs(longer) * patches.sizes
