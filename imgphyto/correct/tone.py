"""Curves, one for each channel, that take a photo's known colours to those of the series."""

from dataclasses import dataclass

import cv2
import numpy as np

from imgphyto.records.kernels import fast_kernel
from imgphyto.records.reference import Floats, Rgb

# An error of this many levels halves a colour's weight, so one glared patch cannot pull the fit.
_ROBUST_LEVELS = 8
# Holds gamma at 1 when the known colours are all about equally bright.
_GAMMA_STIFFNESS = 0.003
# A gain field can lift values past 255, and the curve may bring them back.
_LEVELS, _STEPS_PER_LEVEL = 512, 4


@dataclass(frozen=True)
class Tone:
    """`gain * value ** gamma` for each channel, on values from 0 to 1."""

    gain: Floats
    gamma: Floats

    def __call__(self, colours: Floats) -> Floats:
        return np.minimum(255 * self.gain * (colours / 255) ** self.gamma, 255)


UNCHANGED = Tone(np.ones(3), np.ones(3))


def fit_tone(seen: Floats, target: Floats, *, with_gain: bool) -> Tone:
    """Fit to rows of colours, 0-255, in which NaN is unknown. The paper fits gamma alone."""
    known = np.isfinite(seen + target)
    seen, target = np.where(known, seen, 1).clip(1), np.where(known, target, 1).clip(1)
    logs, change = np.log(seen / 255), np.log(target / seen)
    terms = np.stack([np.full_like(logs, with_gain), logs], axis=-1)
    stiffness = np.diag([1e-9, _GAMMA_STIFFNESS if with_gain else 1e-9])
    trust = np.ones((len(seen), 1))
    for _ in range(8):
        # Weighting by the value squared makes a fit to logarithms a fit to levels.
        weights = known * trust * (target / 255) ** 2
        normal = np.einsum("pc,pci,pcj->cij", weights, terms, terms) + stiffness
        moment = np.einsum("pc,pci,pc->ci", weights, terms, change)
        log_gain, extra_gamma = np.linalg.solve(normal, moment[..., None])[..., 0].T
        tone = Tone(np.exp(log_gain), (1 + extra_gamma).clip(0.2, 5))
        error = np.abs((tone(seen) - target) * known).max(axis=1, keepdims=True)
        trust = 1 / (1 + (error / _ROBUST_LEVELS) ** 2)
    return tone


def apply_correction(photo: Rgb, gain: Floats, tone: Tone, out: Rgb) -> Rgb:
    """Multiply by a thumbnail-sized `gain`, then apply `tone`. `out` may be `photo` itself."""
    levels = (np.arange(_LEVELS * _STEPS_PER_LEVEL) + 0.5) / _STEPS_PER_LEVEL
    curves = np.rint(tone(levels[:, None])).astype(np.uint8)
    rows = cv2.resize((gain * _STEPS_PER_LEVEL).astype(np.float32), (photo.shape[1], len(gain)))
    flat = (array.reshape(len(array), -1) for array in (photo, rows, out))
    _correct_rows(*flat, curves)
    return out


@fast_kernel
def _correct_rows(photo: np.ndarray, gain: np.ndarray, out: np.ndarray, curves: np.ndarray) -> None:
    """One pass, where library calls would need the gain as floats at full size."""
    steps = np.empty(photo.shape[1], np.uint16)
    last = np.float32(len(curves) - 1)
    for y in range(len(photo)):
        place = max((y + 0.5) * len(gain) / len(photo) - 0.5, 0)
        above, below = gain[int(place)], gain[min(int(place) + 1, len(gain) - 1)]
        share, source, target = np.float32(place % 1), photo[y], out[y]
        for i in range(len(steps)):
            steps[i] = min(source[i] * (above[i] + share * (below[i] - above[i])), last)
        for x in range(len(steps) // 3):
            for channel in range(3):
                target[3 * x + channel] = curves[steps[3 * x + channel], channel]
