"""Curves, one for each channel, that take a photo's known colours to those of the series."""

from dataclasses import dataclass

import cv2
import numpy as np

from imgphyto.records.kernels import fast_kernel
from imgphyto.records.reference import Floats, Rgb

# An error of this many levels quarters a colour's weight, so glare cannot pull the fit.
_ROBUST_LEVELS = 14
# Standard deviations: of gamma between photos, of one channel's from that, of a colour's reading.
_SHARED_GAMMA, _OWN_GAMMA, _USUAL_LEVELS = 0.06, 0.02, 3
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
    """Fit to rows of colours, 0-255, in which NaN is unknown. The paper fits gamma alone.

    With gains as well, a few patches could bend each channel its own way and turn every hue. So
    gammas are held near 1 and near each other, the more firmly the worse the colours fit.
    """
    known = np.isfinite(seen + target)
    seen, target = np.where(known, seen, 1).clip(1), np.where(known, target, 1).clip(1)
    logs, change = np.log(seen / 255), np.log(target / seen).ravel()
    channels = np.tile(np.eye(3), (len(seen), 1))
    terms = np.hstack([channels * with_gain, channels * logs.reshape(-1, 1)])

    def solve(trust: Floats, prior: Floats) -> Tone:
        # Weighting by the value squared makes a fit to logarithms a fit to levels.
        weighted = terms.T * (known * trust * target**2).ravel()
        normal = weighted @ terms + prior + 1e-3 * np.eye(6)
        log_gain, extra_gamma = np.linalg.solve(normal, weighted @ change).reshape(2, 3)
        return Tone(np.exp(log_gain), (1 + extra_gamma).clip(0.2, 5))

    # Among a few colours, the odd one out cannot be told, and only a gross error is doubted.
    tolerance = _ROBUST_LEVELS * (1 if len(seen) > 5 else 3)
    trust, prior = np.ones((len(seen), 1)), np.zeros((6, 6))
    for _ in range(8):
        squares = ((solve(trust, prior)(seen) - target) * known) ** 2
        trust = 1 / (1 + squares.max(axis=1, keepdims=True) / tolerance**2) ** 2
    # With no values to spare, the fit is exact and says nothing of the noise.
    spare = max(known.sum() - 6, 0) + 1
    noise = np.sum(trust * squares) / spare + (_USUAL_LEVELS / spare) ** 2
    prior[3:, 3:] = with_gain * noise * np.linalg.inv(_SHARED_GAMMA**2 + _OWN_GAMMA**2 * np.eye(3))
    return solve(trust, prior)


def apply_correction(photo: Rgb, gain: Floats, tone: Tone, out: Rgb) -> Rgb:
    """Multiply by a thumbnail-sized `gain`, then apply `tone`. `out` may be `photo` itself."""
    levels = (np.arange(_LEVELS * _STEPS_PER_LEVEL) + 0.5) / _STEPS_PER_LEVEL
    curves = np.rint(tone(levels[:, None])).astype(np.uint8)
    rows = cv2.resize((gain * _STEPS_PER_LEVEL).astype(np.float32), (photo.shape[1], len(gain)))
    source, gains, target = (array.reshape(len(array), -1) for array in (photo, rows, out))
    _correct_rows(source, gains, target, curves)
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
