"""From any classifier's scores to the likelihood of each class.

This is bias-corrected temperature scaling (Alexandari, Kundaje & Shrikumar 2020): the likelihood
of class j is (weight_j * score_j) ** power. Class 0 stands for all that the classifier has no
score for, and its log likelihood is linear in the scores.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from imgphyto.learn.count_likelihood import Likelihoods
from imgphyto.learn.residual_confusion import ResidualConfusion
from imgphyto.records.kernels import fast_kernel

# Forests and rounded files give scores of exactly 0, which would rule a class out for good.
_FLOORS = (1e-7, 1e-4, 1e-3, 1e-2)
# Standard deviations of the priors that hold a class with few examples near "no change".
_BIAS_SD, _POWER_SD, _UNKNOWN_SD = 2.0, 1.0, 3.0
# One known item in a hundred is novel, but more in a class that varies a lot.
_NOVEL_AMONG_KNOWN = 0.03
_POWER_RANGE = (0.1, 5.0)
# An item keeps only its likeliest classes, which makes the cost independent of their number.
_LEAST_RATIO, _MOST_KEPT = 1e-3, 16


@dataclass(frozen=True)
class Recalibration:
    """`unknown` weighs the scores, the top score and 1. It is None with no examples of class 0."""

    floor: float
    power: float
    bias: NDArray[np.float64]
    unknown: NDArray[np.float64] | None
    residual: ResidualConfusion | None = None

    @classmethod
    def fit(cls, scores: NDArray[np.floating], codes: NDArray[np.intp]) -> "Recalibration":
        """`codes` are the true classes, where class j + 1 has column j of `scores`."""
        fits = (_fit(scores.astype(float), codes, floor) for floor in _FLOORS)
        scaled = min(fits, key=lambda pair: pair[0])[1]
        items = scaled.likelihoods(scores.astype(np.float32))
        return replace(scaled, residual=ResidualConfusion.fit(items, codes, scores.shape[1] + 1))

    def likelihoods(
        self, scores: NDArray[np.float32], is_novel: NDArray[np.bool_] | None = None
    ) -> Likelihoods:
        """A novel item is far likelier to be of class 0, even if no example was."""
        gains = np.exp(self.bias / self.power).astype(np.float32)
        of_unknown = np.zeros(len(scores), np.float32)
        if self.unknown is not None:
            weights = self.unknown.astype(np.float32)
            logit = scores @ weights[:-2] + scores.max(1) * weights[-2] + weights[-1]
            of_unknown = np.exp(np.clip(logit / self.power, -60, 60))
        if is_novel is not None and is_novel.any():
            of_known = (((scores[is_novel] + self.floor) * gains) ** self.power).mean(1)
            if_foreign = (of_known / _NOVEL_AMONG_KNOWN) ** (1 / self.power)
            of_unknown[is_novel] = np.maximum(of_unknown[is_novel], if_foreign)
        starts, classes, ratios = _likeliest(
            np.ascontiguousarray(scores),
            np.float32(self.floor),
            gains,
            of_unknown,
            np.float32(_LEAST_RATIO ** (1 / self.power)),
        )
        items = Likelihoods(starts, classes, np.exp(np.log(ratios) * np.float32(self.power)))
        return self.residual.apply(items) if self.residual else items


def _fit(
    scores: NDArray[np.float64], codes: NDArray[np.intp], floor: float
) -> tuple[float, Recalibration]:
    from scipy.optimize import minimize

    count, known = scores.shape
    logs = np.log(scores + floor)
    design = np.column_stack([scores, scores.max(1), np.ones(count)])
    examples = np.bincount(codes, minlength=known + 1)
    log_prior = np.log(examples, out=np.full(known + 1, -np.inf), where=examples > 0)
    centre = np.r_[1.0, np.zeros(2 * known + 2)]
    spread = np.r_[_POWER_SD, np.full(known, _BIAS_SD), np.full(known + 2, _UNKNOWN_SD)]
    # Steps of like size in every parameter cut the iterations several times.
    scale = 1 / np.sqrt(1 + np.r_[count, examples[1:], examples[1:], count, count] / 10)

    def loss(step: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        power, bias, unknown = np.split(centre + step * scale, [1, known + 1])
        logits = np.column_stack([design @ unknown, power * logs + bias]) + log_prior
        excess = softmax(logits, axis=1)
        surprise = -np.log(excess[np.arange(count), codes] + 1e-300).sum()
        excess[np.arange(count), codes] -= 1
        slope = np.r_[np.sum(excess[:, 1:] * logs), excess[:, 1:].sum(0), excess[:, 0] @ design]
        pull = step * scale / spread
        return surprise + pull @ pull / 2, (slope + pull / spread) * scale

    bounds = [tuple((np.array(_POWER_RANGE) - 1) / scale[0])] + [(None, None)] * (len(centre) - 1)
    best = minimize(loss, 0 * centre, jac=True, bounds=bounds, options={"ftol": 1e-7})
    power, bias, unknown = np.split(centre + best.x * scale, [1, known + 1])
    return best.fun, Recalibration(floor, float(power[0]), bias, unknown if examples[0] else None)


@fast_kernel
def _likeliest(
    scores: NDArray[np.float32],
    floor: np.float32,
    weights: NDArray[np.float32],
    of_unknown: NDArray[np.float32],
    least_ratio: np.float32,
) -> tuple[NDArray[np.int64], NDArray[np.uint16], NDArray[np.float32]]:
    """Each row's largest weighted scores over its very largest. Sorting rows is far slower."""
    count, known = scores.shape
    starts = np.zeros(count + 1, np.int64)
    classes = np.empty(count * _MOST_KEPT, np.uint16)
    ratios = np.empty(count * _MOST_KEPT, np.float32)
    row = np.empty(known + 1, np.float32)
    # Positive floats are ordered as their bits are, and a maximum of integers is vectorised.
    bits, top_bits = row.view(np.int32), np.empty(1, np.int32)
    top = top_bits.view(np.float32)
    passed = np.empty(known + 2, np.uint16)
    for item in range(count):
        row[0] = of_unknown[item]
        for j in range(known):
            row[j + 1] = (scores[item, j] + floor) * weights[j]
        largest = np.int32(0)
        for j in range(known + 1):
            largest = max(largest, bits[j])
        top_bits[0] = largest
        bar, kept = top[0] * least_ratio, np.uint64(0)
        for j in range(known + 1):
            passed[kept] = j
            kept += np.uint64(row[j] > bar)
        while kept > _MOST_KEPT and 2 * bar < top[0]:
            bar, before, kept = bar + bar, kept, np.uint64(0)
            for place in range(before):
                passed[kept] = passed[place]
                kept += np.uint64(row[passed[place]] > bar)
        if kept > _MOST_KEPT:
            for place in range(_MOST_KEPT):  # `argsort` would add seconds of compiling.
                for other in range(place + 1, np.int64(kept)):
                    if row[passed[other]] > row[passed[place]]:
                        passed[place], passed[other] = passed[other], passed[place]
            kept = np.uint64(_MOST_KEPT)
        start = starts[item]
        for place in range(np.int64(kept)):
            classes[start + place] = passed[place]
            ratios[start + place] = row[passed[place]] / top[0]
        starts[item + 1] = start + np.int64(kept)
    return starts, classes[: starts[-1]].copy(), ratios[: starts[-1]]
