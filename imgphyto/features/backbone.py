"""A pretrained network as a source of features. It needs the `deep` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgphyto.features.pretrained import empty_network, read_network
from imgphyto.records.errors import InputError

DEPTHS = 4


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network as plain values and arrays, which a model file holds and a worker receives.

    Images are uint8, shaped (count, height, width) if grey or (count, height, width, 3) if RGB.
    """

    name: str
    architecture: str
    config: dict[str, Any] = field(repr=False)
    weights: dict[str, NDArray[Any]] = field(repr=False)
    pixel_mean: list[float]
    pixel_std: list[float]

    @classmethod
    def load(cls, source: "str | Path | Backbone") -> "Backbone":
        """Fetch a network by its Hugging Face name, or read it from a folder."""
        if isinstance(source, Backbone):
            return source
        require_extra()
        name = Path(source).resolve().name if Path(source).is_dir() else str(source)
        return cls(name, *read_network(str(source)))

    @property
    def widths(self) -> list[int]:
        """The number of channels at each depth."""
        return self.config.get("hidden_sizes") or [self.config["hidden_size"]] * DEPTHS

    def feature_maps(self, images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Return a (count, rows, columns, channels) array for each depth, shallowest first."""
        network = _shared_network(self)
        with _inference():
            maps = self.forward(network, images)
            return [part.permute(0, 2, 3, 1).float().cpu().numpy() for part in maps]

    def embed(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return each image's mean of every channel, depth after depth."""
        return np.hstack([part.mean((1, 2)) for part in self.feature_maps(images)])

    def build(self) -> Any:
        """Make a PyTorch module with these weights, on the GPU if there is one."""
        require_extra()
        import torch

        network = empty_network(self.architecture, self.config)
        weights = {name: torch.tensor(array) for name, array in self.weights.items()}
        network.load_state_dict(weights, assign=True)
        return network.float().to(device(), memory_format=torch.channels_last).eval()

    def forward(self, network: Any, images: NDArray[np.uint8]) -> list[Any]:
        """Return a built network's (count, channels, rows, columns) tensors at each depth."""
        import torch

        pixels = torch.tensor(np.ascontiguousarray(images), device=network.device)
        pixels = pixels.reshape(*images.shape[:3], -1) / 255
        pixels = (pixels - pixels.new_tensor(self.pixel_mean)) / pixels.new_tensor(self.pixel_std)
        options = {"interpolate_pos_encoding": True} if self.architecture == "vit" else {}
        output = network(pixels.permute(0, 3, 1, 2), output_hidden_states=True, **options)
        layers = [*output.hidden_states[1:-1], output.last_hidden_state]
        if layers[0].ndim == 4:
            return layers
        rows, columns = (side // self.config["patch_size"] for side in images.shape[1:3])
        # A transformer's patches come last, after its class and register tokens.
        return [
            layers[len(layers) * depth // DEPTHS - 1][:, -rows * columns :].mT.unflatten(
                2, (rows, columns)
            )
            for depth in range(1, DEPTHS + 1)
        ]


def require_extra() -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            "The deep recipe needs PyTorch and Transformers. Install imgphyto with its deep "
            'extra: run pip install ".[deep]" in its source folder.'
        )


def device() -> Any:
    """Return the GPU that PyTorch finds, or else the processor."""
    require_extra()
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Sums round differently on more threads, so cores are shared out by the batch runner."""
    require_extra()
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@contextmanager
def _inference() -> Iterator[None]:
    import torch

    # Where the processor has 16-bit arithmetic it is twice as fast, and elsewhere far slower.
    native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    with one_torch_thread(), torch.inference_mode(), torch.autocast("cpu", enabled=native):
        yield


@lru_cache(maxsize=2)
def _shared_network(backbone: Backbone) -> Any:
    with one_torch_thread():
        return backbone.build()
