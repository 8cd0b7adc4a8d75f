"""Training a network on close-ups, with a held-out score for each. This module loads PyTorch.

A network is trained on each half of the library, and scores the other half. The second then goes
on to learn from all of it. Every random choice follows from the seed and the step, so a run that
was killed goes on from its checkpoint to the same network.
"""

import copy
import pickle
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from numpy.typing import NDArray

from imgphyto import __version__
from imgphyto.batch.run_folder import fingerprint
from imgphyto.batch.runner import Progress, run
from imgphyto.features.networks import (
    device,
    enough_gpu_memory,
    one_torch_thread,
    quickest_precision,
)
from imgphyto.features.onnx_network import export
from imgphyto.features.views import BACKGROUND
from imgphyto.io.models import model_hash
from imgphyto.io.storage import whole_file
from imgphyto.learn.ensemble import SIZE_POWER
from imgphyto.learn.kernels import in_pieces
from imgphyto.learn.perceptron import epochs_for, rate_at
from imgphyto.learn.validation import Fold
from imgphyto.plankton.architectures import FineTuned, SmallNetwork
from imgphyto.plankton.close_ups import CloseUpNetwork, Design
from imgphyto.records.arrays import Codes, Floats
from imgphyto.records.errors import InputError

# On a processor a batch is cut into parts of this size, whose gradients are added in a fixed
# order. Cores can then share a step, and the network does not depend on how many do.
_PART = 32
_SMOOTHING, _DROPOUT = 0.02, 0.3
# Standard deviations: in radians, as logarithms of a factor, and as a share of the side.
_TURN, _STRETCH, _CONTRAST, _GAMMA, _SHIFT = 0.35, 0.2, 0.2, 0.2, 0.05
# The difference from the background that a change of gamma keeps, in grey levels.
_MIDDLE = 64
# On fewer images, the usual epochs would be too few steps to learn under such distortions.
_MORE_EPOCHS_BELOW = 10_000
_BETWEEN_CHECKPOINTS_S = 30


def train_network(
    design: Design,
    images: NDArray[np.uint8],
    codes: Codes,
    halves: list[Fold],
    seed: int,
    workers: int,
    checkpoints: Path | None,
) -> tuple[CloseUpNetwork, Floats]:
    """Return the network, and each image's logits from one that was trained on the other half."""
    path = None
    if checkpoints:
        pieces = [fingerprint(piece) for piece in in_pieces(images, 4096)]
        key = fingerprint(__version__, model_hash(design), pieces, codes, halves, seed)
        path = checkpoints / f"{design.name}-{key}.pt"
    with (
        one_torch_thread(),
        enough_gpu_memory(),
        # cuDNN's usual algorithms add in any order, and no two runs would give one network.
        torch.backends.cudnn.flags(enabled=True, deterministic=True),
        ThreadPoolExecutor(workers, initializer=torch.set_num_threads, initargs=(1,)) as threads,
    ):
        training = _Training(design, images, codes, halves, seed, threads, path)
        left = sum(stage.steps for stage in training.stages) - training.resume()
        progress = Progress(design.title, left, "images", lambda *_: (1, design.batch))
        for _ in run(lambda step: step, training.steps(), workers=1, progress=progress):
            pass
        network = export(training.copies[0], images[:2], half=True)
    held_out = training.held_out.numpy()
    return CloseUpNetwork(design.side_px, design.name, held_out.shape[1], network), held_out


@dataclass(frozen=True)
class _Stage:
    """A stage with a `test` part starts from a new network. The last has none, and goes on."""

    train: Codes
    test: Codes
    epochs: int
    steps_an_epoch: int

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_an_epoch


@dataclass
class _Training:
    design: Design
    images: NDArray[np.uint8]
    codes: Codes
    halves: list[Fold]
    seed: int
    threads: ThreadPoolExecutor
    checkpoint: Path | None
    done: int = 0
    saved_at: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        count, design = len(self.codes), self.design
        everything = (np.arange(count), np.arange(0))
        usual = [design.epochs_on_a_half] * len(self.halves) + [design.epochs_on_all]
        epochs = [epochs_for(count, n, _MORE_EPOCHS_BELOW) for n in usual]
        self.stages = [
            _Stage(train, test, n, -(-len(train) // design.batch))
            for (train, test), n in zip([*self.halves, everything], epochs, strict=True)
        ]
        self.held_out = torch.zeros(count, int(self.codes.max()) + 1)
        self.device = device()
        self._new_network()

    def _new_network(self) -> None:
        classes, backbone = self.held_out.shape[1], self.design.backbone
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(self.seed)
            network = FineTuned(classes, backbone) if backbone else SmallNetwork(classes)
        self.copies: list[Any] = [network.to(self.device)]
        # Copies share the weights, and have their own gradients and running statistics.
        for _ in range(self.design.batch // _PART - 1 if self.device.type == "cpu" else 0):
            self.copies.append(copy.deepcopy(network))
            for own, shared in zip(self.copies[-1].parameters(), network.parameters(), strict=True):
                own.data = shared.data
        self._new_optimisers()

    def _new_optimisers(self) -> None:
        self.optimisers = self.copies[0].optimisers()
        for group in (group for one in self.optimisers for group in one.param_groups):
            group["highest"] = group["lr"]

    def steps(self) -> Iterator[None]:
        """Take the steps that are still to do, and yield after each."""
        start = 0
        for number, stage in enumerate(self.stages):
            for step, rows in enumerate(self._batches(number, stage), 1):
                if start + step <= self.done:
                    continue
                if step == 1 and number:
                    self._new_network() if len(stage.test) else self._new_optimisers()
                self._learn(rows, rate_at(step, stage.steps))
                self.done += 1
                if step == stage.steps and len(stage.test):
                    self._score(stage.test)
                if step == stage.steps or time.monotonic() > self.saved_at + _BETWEEN_CHECKPOINTS_S:
                    self._save()
                yield
            start += stage.steps

    def _batches(self, number: int, stage: _Stage) -> Iterator[Codes]:
        """Deal out the rows, those of rare classes more often, with each as often as its due."""
        codes, count = self.codes[stage.train], stage.steps_an_epoch * self.design.batch
        dues = np.cumsum(np.bincount(codes)[codes] ** (SIZE_POWER - 1))
        for epoch in range(stage.epochs):
            rng = np.random.default_rng([self.seed, number, epoch])
            marks = (np.arange(count) + rng.random()) * dues[-1] / count
            rows = stage.train[np.searchsorted(dues[:-1], marks)]
            yield from rng.permutation(rows).reshape(-1, self.design.batch)

    def _learn(self, rows: Codes, rate: float) -> None:
        def backward(part: int, rows: Codes) -> None:
            rng = np.random.default_rng([self.seed, len(self.stages), self.done, part])
            images = torch.from_numpy(vary(self.images[rows], rng)).to(self.device)
            wanted = torch.from_numpy(self.codes[rows]).to(self.device)
            network = self.copies[part].train()
            network.zero_grad()
            # PyTorch's dropout would draw in the order of the threads.
            is_kept = rng.random((len(rows), network.head.in_features)) >= _DROPOUT
            with quickest_precision():
                hidden = network.describe(images) * torch.from_numpy(is_kept).to(self.device)
                logits = network.head(hidden / (1 - _DROPOUT))
            torch.nn.functional.cross_entropy(
                logits.float(), wanted, label_smoothing=_SMOOTHING
            ).backward()

        parts = len(self.copies)
        list(self.threads.map(backward, range(parts), np.split(rows, parts)))
        for first, *others in zip(*(one.parameters() for one in self.copies), strict=True):
            for other in others if first.grad is not None else ():
                first.grad += other.grad
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["highest"]
            with quickest_precision():
                optimiser.step()

    def _score(self, rows: Codes) -> None:
        network = self.copies[0].eval()

        def logits(rows: Codes) -> torch.Tensor:
            with torch.no_grad(), quickest_precision():
                return network(torch.from_numpy(self.images[rows]).to(self.device)).float().cpu()

        self.held_out[rows] = torch.cat(list(self.threads.map(logits, in_pieces(rows, _PART))))
        if not self.held_out.isfinite().all():
            raise InputError(
                f"{self.design.title} failed: its scores overflow. Try another --seed."
            )

    def _save(self) -> None:
        if self.checkpoint:
            parts = [part.state_dict() for part in (self.copies[0], *self.optimisers)]
            with whole_file(self.checkpoint) as draft, draft.open("wb") as file:
                torch.save([self.done, self.held_out, parts], file)
        self.saved_at = time.monotonic()

    def resume(self) -> int:
        """Take up the checkpoint, if a whole one is there, and return the steps it had done."""
        if not self.checkpoint:
            return 0
        try:
            # Only tensors and plain values are rebuilt, so the file can run no code.
            saved = torch.load(self.checkpoint, "cpu", weights_only=True)
        except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
            return 0
        self.done, self.held_out, states = saved
        for part, state in zip((self.copies[0], *self.optimisers), states, strict=True):
            part.load_state_dict(state)
        return self.done


def vary(images: NDArray[np.uint8], rng: np.random.Generator) -> NDArray[np.float32]:
    """Flip each close-up at random, turn, stretch and shift it, and change its shades."""
    count, side, _ = images.shape
    turns = np.exp(1j * rng.normal(0, _TURN, count))
    stretches = np.exp(rng.normal(0, _STRETCH, (2, count))) * rng.choice([-1, 1], (2, count))
    across, down = stretches * [turns, 1j * turns]
    shifts = rng.normal(0, _SHIFT * side, (count, 2)) @ [1, 1j]
    steps = np.column_stack([across, down, shifts + (1 + 1j - across - down) * (side - 1) / 2])
    moved = [
        cv2.warpAffine(
            image, np.array([step.real, step.imag]), (side, side), borderValue=BACKGROUND
        )
        for image, step in zip(images, steps, strict=True)
    ]
    contrasts, gammas = np.exp(rng.normal(0, [[_CONTRAST], [_GAMMA]], (2, count)))[..., None]
    levels = (np.arange(256) - BACKGROUND) / _MIDDLE * contrasts
    shades = BACKGROUND + _MIDDLE * np.copysign(np.abs(levels) ** gammas, levels)
    return np.array(list(map(cv2.LUT, moved, shades.astype(np.float32))))
