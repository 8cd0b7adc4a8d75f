"""Hue is an angle: 359 degrees lies beside 1."""

import re
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.errors import InputError

Floats = NDArray[np.float64]
Angles = Mapping[str, float]

_NOT_A_DIRECTION = {"sd", "std", "se", "var", "spread", "range", "diff", "delta", "sin", "cos"}
_OTHER_HUE_SCALES = {180: "OpenCV", 256: "ImageJ"}


def is_hue(name: str) -> bool:
    words = _words(name)
    return "hue" in words and not words & _NOT_A_DIRECTION


def full_turn(name: str, values: Floats, stated: Angles, *, source: str) -> float:
    """Return the size of a full turn in this column's unit, or 0 if it holds no angle."""
    if name in stated:
        return stated[name]
    known = values[np.isfinite(values)]
    if not is_hue(name) or not len(known):
        return 0
    if _words(name) & {"deg", "degrees"}:
        return 360
    if _words(name) & {"rad", "radians"}:
        return 2 * np.pi
    if known.min() >= 0 and known.max() <= 1:
        return 1
    for turn, program in _OTHER_HUE_SCALES.items():
        near_zero = np.abs(known - turn / 2) > turn / 3
        if near_zero.all() and 0 <= known.min() < turn / 20 and 0.95 * turn < known.max() < turn:
            raise InputError(
                f"{source}, column {name!r}, may be in degrees or on {program}'s scale, which "
                f'turns at {turn}. Say which with --angle "{name}={turn}" or "{name}=360".'
            )
    return 360


def widest_gap(values: Floats, turn: float) -> tuple[float, float]:
    """Return where to cut the circle so that no neighbours are parted, and that gap's width."""
    around = np.sort(values[np.isfinite(values)] % turn)
    gaps = np.diff(around, prepend=around[-1] - turn)
    widest = gaps.argmax()
    # Hues that do not straddle 0 keep their values; those that do run from negative to positive.
    return float(around[widest] - gaps[widest] / 2 - turn * (widest > 0)), float(gaps[widest])


def unroll(values: Floats, turn: float, cut: float) -> Floats:
    return values - turn * np.floor((values - cut) / turn)


def _words(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)}
