"""Read the colours of patches, and tell which of them agree with a reference."""

import numpy as np

from imgphyto.records.reference import Flags, Floats, Patches, Rgb

# The inner part of a patch is clear of its blurred edge, even when it is placed a little off.
_STEPS = np.linspace(-0.6, 0.6, 11)
_GRID = np.stack(np.meshgrid(_STEPS, _STEPS), axis=-1).reshape(-1, 2)
_INNER = _GRID[np.linalg.norm(_GRID, axis=1) <= 0.61]
_MAX_SPREAD = 20

# How far lights and cameras move colours, as standard deviations on a scale of 0 to 1.
_EXPOSURE, _CAST, _CROSSTALK, _HAZE, _TINT, _NOISE = 0.35, 0.2, 0.12, 0.2, 0.04, 0.05
_MAX_SURPRISE = 22
_MIN_CONTRAST = 0.25


def colours_at(photo: Rgb, points: Floats) -> Floats:
    """The colour at each (x, y); NaN outside the frame."""
    x, y = np.moveaxis(np.rint(points).astype(np.intp), -1, 0)
    height, width = photo.shape[:2]
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    colours = photo[y.clip(0, height - 1), x.clip(0, width - 1)]
    return np.where(inside[..., None], colours, np.nan)


def read_patches(photo: Rgb, patches: Patches) -> tuple[Floats, Flags]:
    """Each patch's colour, and whether it is even. A patch that leaves the frame has neither.

    The colour is the mean of the middle half of its values, which specks and drops do not move.
    """
    samples = colours_at(photo, patches.centres[:, None] + _INNER @ patches.axes)
    quarter = len(_INNER) // 4
    colours = np.sort(samples, axis=1)[:, quarter:-quarter].mean(axis=1)
    colours[np.isnan(samples).any(axis=(1, 2))] = np.nan
    spread = np.quantile(np.abs(samples - colours[:, None]).max(axis=2), 0.7, axis=1)
    return colours, spread < _MAX_SPREAD


def agreeing_patches(seen: Floats, expected: Floats, usable: Flags) -> tuple[Flags, float]:
    """Drop patches until one change of light explains the rest. Also return the misfit per patch.

    The change is a colour matrix and an offset with Gaussian priors, so a chart of many patches
    may show a strong cast, while two or three patches must be near their expected colours.
    """
    # Glared patches can vouch for each other, so the search also starts without the palest.
    paler = np.where(usable, seen.min(axis=1) - expected.min(axis=1), -np.inf)
    palest, results = np.argsort(-paler), []
    for dropped in range(3):
        start = usable.copy()
        start[palest[:dropped]] = False
        results.append(_drop_surprises(seen, expected, start))
        if results[-1][0].sum() >= usable.sum() - dropped:
            break
    return max(results, key=lambda result: (result[0].sum(), -result[1]))


def _drop_surprises(seen: Floats, expected: Floats, usable: Flags) -> tuple[Flags, float]:
    while usable.any():
        have, want = seen[usable] / 255, expected[usable] / 255
        contrast = _contrast(have, want)
        precision = np.linalg.inv(_covariance(want, _NOISE * max(contrast, 0.6)))
        change = (have - want).ravel()
        weighted = precision @ change
        # How unlikely each patch is, given all the others.
        surprise = (weighted**2 / precision.diagonal()).reshape(-1, 3).sum(axis=1)
        if surprise.max() < _MAX_SURPRISE:
            if contrast < _MIN_CONTRAST:
                break
            return usable, float(change @ weighted) / len(have)
        usable[np.flatnonzero(usable)[surprise.argmax()]] = False
    return np.zeros_like(usable), np.inf


def _contrast(seen: Floats, expected: Floats) -> float:
    """How much of the expected differences between patches is seen; 1 if none are expected."""
    seen, expected = seen - seen.mean(axis=0), expected - expected.mean(axis=0)
    return float((np.sum(seen * expected) + 0.01) / (np.sum(expected**2) + 0.01))


def _covariance(colours: Floats, noise: float) -> Floats:
    values = colours.ravel()
    same_channel = np.tile(np.eye(3), (len(colours), len(colours)))
    return (
        np.outer(values, values) * (_EXPOSURE**2 + _CAST**2 * same_channel)
        + _CROSSTALK**2 * np.kron(colours @ colours.T, np.eye(3))
        + _HAZE**2
        + _TINT**2 * same_channel
        + noise**2 * np.eye(len(values))
    )
