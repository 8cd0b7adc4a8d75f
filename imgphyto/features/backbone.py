"""A pretrained network as a source of features. It needs the `deep` extra."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgphyto.records.errors import InputError

# Only these are built, so that neither a hub nor a model file can name code to fetch and run.
ARCHITECTURES = ("resnet", "convnext", "convnextv2", "dinov2", "dinov2_with_registers", "vit")
DEPTHS = 4
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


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
        from safetensors import SafetensorError
        from transformers.utils import cached_file

        try:
            config = json.loads(Path(str(cached_file(source, "config.json"))).read_bytes())
            architecture = config.get("model_type")
            weights = _read_weights(str(source), _configured(architecture, config))
            scaling = _IMAGENET | _read_preprocessing(str(source))
        except (OSError, RuntimeError, SafetensorError, ValueError) as error:
            raise InputError(
                f"The backbone {source} cannot be loaded. Give a Hugging Face name, or a folder "
                f"with config.json and model.safetensors. {str(error).splitlines()[0]}"
            ) from error
        name = Path(source).resolve().name if Path(source).is_dir() else str(source)
        config = _own_settings(architecture, config)
        return cls(name, architecture, config, weights, scaling["image_mean"], scaling["image_std"])

    @property
    def widths(self) -> list[int]:
        """The number of channels at each depth."""
        return self.config.get("hidden_sizes") or [self.config["hidden_size"]] * DEPTHS

    def feature_maps(self, images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Return a (count, rows, columns, channels) array for each depth, shallowest first."""
        with _inference():
            maps = self.forward(_shared_network(self), images)
            return [part.permute(0, 2, 3, 1).float().cpu().numpy() for part in maps]

    def embed(self, images: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Return each image's mean of every channel, depth after depth."""
        return np.hstack([part.mean((1, 2)) for part in self.feature_maps(images)])

    def build(self) -> Any:
        """Make a PyTorch module with these weights, on the GPU if there is one."""
        require_extra()
        import torch
        from transformers import AutoModel

        with torch.device("meta"):
            config = _configured(self.architecture, self.config)
            network = AutoModel.from_config(config, **_options(config))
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


def weights_of(network: Any) -> dict[str, NDArray[Any]]:
    """Copy a module's state. Matrices go to half precision, which halves a model file."""
    return {
        name: (tensor.half() if tensor.ndim > 1 else tensor).cpu().numpy().copy()
        for name, tensor in network.state_dict().items()
    }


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
    with one_torch_thread():
        import torch

        with torch.inference_mode():
            yield


@lru_cache(maxsize=2)
def _shared_network(backbone: Backbone) -> Any:
    return backbone.build()


def _own_settings(architecture: str, config: dict[str, Any]) -> dict[str, Any]:
    """Keep what shapes the network. The settings that all models share can name remote code."""
    from transformers import AutoConfig, PretrainedConfig

    if architecture not in ARCHITECTURES:
        raise InputError(f"Its type is {architecture}, not one of {', '.join(ARCHITECTURES)}.")
    defaults, shared = AutoConfig.for_model(architecture).to_dict(), PretrainedConfig().to_dict()
    return {key: config.get(key, value) for key, value in defaults.items() if key not in shared}


def _configured(architecture: str, config: dict[str, Any]) -> Any:
    from transformers import AutoConfig

    settings = _own_settings(architecture, config)
    unused = ("stage_names", "out_features", "out_indices")
    return AutoConfig.for_model(
        architecture, **{key: value for key, value in settings.items() if key not in unused}
    )


def _options(config: Any) -> dict[str, bool]:
    return {"add_pooling_layer": False} if config.model_type == "vit" else {}


def _read_weights(source: str, config: Any) -> dict[str, NDArray[Any]]:
    import torch
    from transformers import AutoModel, logging

    # It would report at length that the ImageNet classifier on top goes unused.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        network, report = AutoModel.from_pretrained(
            source,
            config=config,
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **_options(config),
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := report["missing_keys"]:
        raise ValueError(f"{len(missing)} of its weights are missing, such as {min(missing)}.")
    return weights_of(network)


def _read_preprocessing(source: str) -> dict[str, Any]:
    from transformers.utils import cached_file

    path = cached_file(
        source, "preprocessor_config.json", _raise_exceptions_for_missing_entries=False
    )
    return json.loads(Path(path).read_bytes()) if path else {}
