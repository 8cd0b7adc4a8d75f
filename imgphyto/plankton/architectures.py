"""The two networks that `deep` trains, each with its optimisers. This module loads PyTorch.

Both take close-ups as (count, side, side) grey levels, and give a logit for each class: their
`head` makes those of what `describe` returns.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from imgphyto.features.networks import Backbone
from imgphyto.features.views import BACKGROUND

# Channels, kernel size and stride. On 64 px they take 42 million multiplications.
_LAYERS = ((32, 6, 2), (64, 4, 2), (64, 3, 1), (128, 2, 2), (128, 3, 1), (256, 2, 2), (256, 3, 1))
_HIDDEN = 256
# A close-up is known but for these flips: none, left to right, top to bottom, and both.
_FLIPS = ((), (2,), (1,), (1, 2))
# The polynomial of Jordan et al. 2024, which draws every singular value towards 1.
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.775, 2.0315), 5
_MOMENTUM = 0.9
# The highest learning rate of pretrained weights. Batch normalisation bears much more than others.
_RATES = {"resnet": 7e-4, "convnext": 2e-4, "convnextv2": 2e-4}
_TRANSFORMER_RATE = 3e-5


class SmallNetwork(nn.Module):
    """Convolutions that apply every filter in all four flips (Cohen & Welling 2016).

    It thus learns from four flips of an image at the cost of one, and needs one view to classify.
    """

    def __init__(self, classes: int) -> None:
        super().__init__()
        inputs = [1, *(channels for channels, _, _ in _LAYERS)]
        self.layers = nn.ModuleList(
            _FlippedConvolution(seen, *layer) for seen, layer in zip(inputs, _LAYERS, strict=False)
        )
        self.hidden = _FlippedConvolution(inputs[-1], len(_FLIPS) * _HIDDEN, 1, 1)
        self.head = nn.Linear(_HIDDEN, classes)

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.describe(images))

    def describe(self, images: Tensor) -> Tensor:
        darkness = (BACKGROUND - images.float().unsqueeze(1)) / 64
        # About a square root, which brings out clear bodies and fine spines.
        maps = darkness / (darkness.abs() + 0.1).sqrt()
        for layer in self.layers:
            maps = (layer(maps) + maps if layer.stride == 1 else layer(maps)).relu_()
        pooled = maps.mean((2, 3), keepdim=True) + maps.amax((2, 3), keepdim=True) / 2
        return self.hidden(pooled).relu().reshape(-1, len(_FLIPS), _HIDDEN).mean(1)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        named = list(self.named_parameters())
        filters = [weights for name, weights in named if name.endswith("filters")]
        others = [weights for name, weights in named if not name.endswith("filters")]
        return [_Muon(filters, 0.02, 0.1), torch.optim.AdamW(others, 6e-3)]


class _FlippedConvolution(nn.Module):
    """Channels come in four blocks, one for each flip, which a flip of the image exchanges."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        blocks = (2, 2, inputs // len(_FLIPS)) if inputs > 1 else (1, 1, 1)
        filters = torch.randn(outputs // len(_FLIPS), size, size, *blocks)
        self.filters = nn.Parameter(filters / (inputs * size**2) ** 0.5)
        self.normalise = nn.BatchNorm2d(outputs, momentum=0.02)
        self.stride, self.padding = stride, (size - stride) // 2

    def forward(self, maps: Tensor) -> Tensor:
        flipped = [self.filters.flip([*axes, *(axis + 2 for axis in axes)]) for axes in _FLIPS[1:]]
        weights = torch.cat([self.filters, *flipped]).flatten(3).permute(0, 3, 1, 2)
        return self.normalise(functional.conv2d(maps, weights, None, self.stride, self.padding))


class _Muon(torch.optim.Optimizer):
    """Momentum whose steps are made nearly orthogonal (Jordan et al. 2024).

    PyTorch's own always computes in bfloat16, which most processors only emulate.
    """

    def __init__(self, filters: Iterable[Tensor], rate: float, decay: float) -> None:
        super().__init__(filters, {"lr": rate, "decay": decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,), (linear, cubic, quintic) = self.param_groups, _NEWTON_SCHULZ
        for filters in group["params"]:
            momentum = self.state[filters].setdefault("momentum", torch.zeros_like(filters))
            momentum.lerp_(filters.grad, 1 - _MOMENTUM)
            change = filters.grad.lerp(momentum, _MOMENTUM).flatten(1)
            change = change / (change.norm() + 1e-7)
            for _ in range(_ITERATIONS):
                gram = change @ change.T
                factor = torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic)
                change = torch.addmm(change, factor, change, beta=linear)
            filters.mul_(1 - group["lr"] * group["decay"])
            filters.sub_(change.view_as(filters), alpha=group["lr"])


class FineTuned(nn.Module):
    """A pretrained backbone under a new last layer. Once trained, it averages the four flips."""

    def __init__(self, classes: int, backbone: Backbone) -> None:
        super().__init__()
        self.body, self.head = backbone.build(), nn.Linear(backbone.widths[-1], classes)
        self.rate = _RATES.get(backbone.architecture, _TRANSFORMER_RATE)
        # A function, so that copies of this module do not copy the backbone's arrays.
        self.maps = lambda body, images: backbone.maps(body, images)

    def train(self, mode: bool = True) -> "FineTuned":
        """Leave dropout off: its draws would depend on the order of threads."""
        for part in self.modules():
            part.training = mode and isinstance(part, FineTuned | nn.BatchNorm2d)
        return self

    def forward(self, images: Tensor) -> Tensor:
        return self.head(self.describe(images))

    def describe(self, images: Tensor) -> Tensor:
        flips = [images] if self.training else [images, *(images.flip(f) for f in _FLIPS[1:])]
        pooled = self.maps(self.body, torch.cat(flips).unsqueeze(3))[-1].mean((2, 3))
        return pooled.reshape(len(flips), -1, self.head.in_features).mean(0)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        groups = [
            {"params": self.body.parameters(), "lr": self.rate},
            {"params": self.head.parameters(), "lr": 3e-3},
        ]
        return [torch.optim.AdamW(groups, weight_decay=0.05, fused=True)]
