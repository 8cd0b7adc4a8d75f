"""A multilayer perceptron for classes, trained with NumPy alone.

scikit-learn's has no dropout, label smoothing or schedule of the learning rate, and its optimiser
takes longer than its matrix products.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from imgphyto.learn.kernels import Product, in_pieces
from imgphyto.records.arrays import Codes, Floats
from imgphyto.records.kernels import fast_kernel

_WIDTHS = (512, 256)
# The share of each layer's inputs that a step leaves out.
_DROPOUT = (0.0, 0.1, 0.2)
# Each row is moved by one of the given changes, either way, times this.
_JITTER = 1.8
_EPOCHS, _LEAST_STEPS_AN_EPOCH, _MOST_IN_A_STEP = 40, 40, 256
# Beyond this many items, the epochs fall with the root of their number.
_FULL_EPOCHS_UP_TO = 20_000
_RATE, _DECAY, _SMOOTHING = 3e-3, 0.5, 0.003
_WARMING = 0.15
_MOMENTUM, _SQUARES_MOMENTUM = np.float32(0.9), np.float32(0.99)
_ROWS_AT_ONCE = 4000


@dataclass(frozen=True)
class Perceptron:
    """Linear layers with rectifiers between them. Calling it on rows gives their logits."""

    weights: list[NDArray[np.float32]]
    biases: list[NDArray[np.float32]]

    def __call__(self, values: Floats, times: Product = np.matmul) -> NDArray[np.float32]:
        return np.vstack([self._logits(rows, times) for rows in in_pieces(values, _ROWS_AT_ONCE)])

    def _logits(self, values: Floats, times: Product) -> Floats:
        for layer, (weights, biases) in enumerate(zip(self.weights, self.biases, strict=True)):
            values = times(np.maximum(values, 0, out=values) if layer else values, weights)
            values += biases
        return values


def fit_perceptron(
    values: Floats,
    codes: Codes,
    rows: Codes,
    changes: Floats,
    scales: Floats,
    seed: int | list[int],
) -> Perceptron:
    """Learn from the `rows` alone, by AdamW (Loshchilov & Hutter 2019).

    `values` are centred, and times their `scales` have a variance near 1. The perceptron that is
    returned takes them unscaled. `changes` are differences between rows that leave the class as it
    is: random ones are added to the rows, so that it learns to ignore them.
    """
    rng, classes = np.random.default_rng(seed), int(codes.max()) + 1
    shapes = list(pairwise([values.shape[1], *_WIDTHS, classes]))
    weights = [rng.standard_normal(shape, np.float32) * (2 * shape[0]) ** -0.5 for shape in shapes]
    perceptron = Perceptron(weights, [np.zeros(width, np.float32) for _, width in shapes])
    parameters: list[Floats] = [part.reshape(-1) for part in (*weights, *perceptron.biases)]
    moments = [np.zeros((2, part.size), np.float32) for part in parameters]
    targets = (1 - _SMOOTHING) * np.eye(classes, dtype=np.float32) + _SMOOTHING / classes
    # Drawing masks costs as much as a layer, so each is a window on one long draw.
    draws = [
        (rng.random(8 * _MOST_IN_A_STEP * width) >= share) / np.float32(1 - share)
        for (width, _), share in zip(shapes, _DROPOUT, strict=True)
    ]
    jitters = _JITTER * np.vstack([changes, -changes, np.zeros_like(values[:1])])
    per_epoch = max(-(-len(rows) // _MOST_IN_A_STEP), min(_LEAST_STEPS_AN_EPOCH, len(rows)))
    epochs = epochs_for(len(codes), _EPOCHS)
    dealt = (np.array_split(rng.permutation(rows), per_epoch) for _ in range(epochs))
    for step, batch in enumerate((batch for epoch in dealt for batch in epoch), 1):
        masks: list[Floats] = []
        for draw, (width, _) in zip(draws, shapes, strict=True):
            start = rng.integers(len(draw) - len(batch) * width)
            masks.append(draw[start : start + len(batch) * width].reshape(-1, width))
        moved = values[batch] + jitters[rng.integers(len(jitters), size=len(batch))]
        scaled = np.multiply(moved, scales, dtype=np.float32)
        gradients = _gradients(perceptron, scaled, targets[codes[batch]], masks)
        rate = _RATE * rate_at(step, epochs * per_epoch)
        for place, parts in enumerate(zip(parameters, gradients, moments, strict=True)):
            _adam(*parts, rate, _DECAY * (place < len(weights)), step)
    weights[0] *= scales[:, None]
    return perceptron


def epochs_for(items: int, usual: int, more_below: int = 0) -> int:
    """A larger library needs more steps, but fewer looks at each item."""
    nearest_usual = min(max(items, more_below), _FULL_EPOCHS_UP_TO)
    return max(round(usual * (nearest_usual / items) ** 0.5), 1)


def rate_at(step: int, steps: int) -> float:
    """The share of the highest learning rate: it rises briefly, and then falls to 0 in a line."""
    done = step / (steps + 1)
    return min(done / _WARMING, (1 - done) / (1 - _WARMING))


def _gradients(
    perceptron: Perceptron, values: Floats, targets: Floats, masks: list[Floats]
) -> list[Floats]:
    """Return the flat gradients of the mean cross-entropy: of the weights, then of the biases."""
    inputs: list[Floats] = []
    gates: list[Floats] = []
    for weights, biases, mask in zip(perceptron.weights, perceptron.biases, masks, strict=True):
        gates.append(mask * (values > 0) if gates else mask)
        inputs.append(values * gates[-1])
        values = inputs[-1] @ weights + biases
    errors = [(softmax(values, axis=1) - targets) / len(targets)]
    for weights, gate in zip(perceptron.weights[:0:-1], gates[:0:-1], strict=True):
        errors.insert(0, errors[0] @ weights.T * gate)
    of_weights = [(seen.T @ error).ravel() for seen, error in zip(inputs, errors, strict=True)]
    return of_weights + [error.sum(0) for error in errors]


@fast_kernel
def _adam(
    parameters: Floats, gradient: Floats, moments: Floats, rate: float, decay: float, step: int
) -> None:
    """One pass, where NumPy would make ten over every weight."""
    kept, length = np.float32(1 - rate * decay), np.float32(rate)
    unbiased = np.float32(1 / (1 - _SQUARES_MOMENTUM**step))
    # Keeps the moments of units that never fire from decaying into slow denormal numbers.
    tiny = np.float32(1e-12)
    means, squares = moments[0], moments[1]
    for i in range(len(parameters)):
        slope = gradient[i] + tiny
        means[i] = slope + _MOMENTUM * (means[i] - slope)
        squares[i] = slope * slope + _SQUARES_MOMENTUM * (squares[i] - slope * slope)
        spread = np.sqrt(squares[i] * unbiased) + np.float32(1e-8)
        parameters[i] = kept * parameters[i] - length * means[i] / spread
