"""Pretrained networks: reading one, running it, and what it sees in a plankton image."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from imgphyto.features.onnx_network import Network, export
from imgphyto.features.views import Views
from imgphyto.records.errors import InputError

# Only these are built, so that neither a hub nor a model file can name code to fetch and run.
_ARCHITECTURES = ("resnet", "convnext", "convnextv2", "dinov2", "dinov2_with_registers", "vit")
_DERIVED_SETTINGS = ("stage_names", "out_features", "out_indices")
# The default networks stay as they were measured, whatever is published under their names later.
_PINNED = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "microsoft/resnet-18": "65a5785d9156231087c481e0c7dd33a5ff6f7e3e",
}
_OPTIONS: dict[str, dict[str, Any]] = {"vit": {"add_pooling_layer": False}}

_DEPTHS = 4
_OF_A_FULL_GPU = ("out of memory", "_STATUS_ALLOC_FAILED", "DEVICE_ALLOCATION_FAILED")

_IMAGES_AT_ONCE = 8
# Which textures occur together is read from some channels of the second depth.
_PAIRED_DEPTH, _PAIRED_CHANNELS, _RIDGE = 1, 64, 1e-3


def read_network(source: str) -> "Backbone":
    """Read a folder, or a hub's `name` or `name@revision`."""
    from safetensors import SafetensorError

    is_folder = Path(source).is_dir()
    name, _, asked = (source, "", "") if is_folder else source.partition("@")
    try:
        published, path = _read_json(name, "config.json", asked or _PINNED.get(name))
        if not (published and path):
            raise ValueError("No config.json was found, or the hub cannot be reached.")
        # The hub's cache files a download under its commit, from which the rest is read too.
        commit = None if is_folder else path.parent.name
        architecture = published.get("model_type", "not given")
        config = _own_settings(architecture, published)
        scaling = _pixel_scaling(_read_json(name, "preprocessor_config.json", commit)[0])
        weights = _read_weights(name, commit, architecture, config)
    except (OSError, RuntimeError, SafetensorError, TypeError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The backbone {source} cannot be loaded. {cause.rstrip('.')}. Give a Hugging Face "
            "name, or a folder with config.json, preprocessor_config.json and model.safetensors."
        ) from error
    name = Path(source).resolve().name if is_folder else name
    return Backbone(name, architecture, config, weights, *scaling, commit)


def _pixel_scaling(settings: dict[str, Any]) -> tuple[list[float], list[float]]:
    """The mean and deviation of each channel, for pixels from 0 to 1, as in training."""
    normalised = settings.get("do_normalize", True)
    if normalised and not {"image_mean", "image_std"} <= settings.keys():
        raise ValueError(
            "No preprocessor_config.json gives the image_mean and image_std that it was trained on."
        )
    mean, std = (settings["image_mean"], settings["image_std"]) if normalised else (0, 1)
    white = 255 * (settings.get("rescale_factor", 1 / 255) if settings.get("do_rescale", 1) else 1)
    means, stds = (np.broadcast_to(np.array(values, float), 3) for values in (mean, std))
    if not (np.isfinite(means).all() and (stds > 0).all() and white > 0):
        raise ValueError("Its preprocessor_config.json gives an impossible scaling.")
    return (means / white).tolist(), (stds / white).tolist()


def _empty_network(architecture: str, config: dict[str, Any]) -> Any:
    """Make a PyTorch module whose weights are yet to be assigned."""
    import torch
    from transformers import AutoConfig, AutoModel

    settings = _own_settings(architecture, config)
    with torch.device("meta"):
        return AutoModel.from_config(
            AutoConfig.for_model(architecture, **settings), **_OPTIONS.get(architecture, {})
        )


def _own_settings(architecture: str, config: dict[str, Any]) -> dict[str, Any]:
    """Keep what shapes the network. The settings that all models share can name remote code."""
    from transformers import AutoConfig, PretrainedConfig

    if architecture not in _ARCHITECTURES:
        raise InputError(
            f"The network's type is {architecture}, and must be one of {', '.join(_ARCHITECTURES)}."
        )
    defaults, shared = AutoConfig.for_model(architecture).to_dict(), PretrainedConfig().to_dict()
    own = [key for key in defaults if key not in (*shared, *_DERIVED_SETTINGS)]
    return {key: config.get(key, defaults[key]) for key in own}


def _read_weights(
    source: str, commit: str | None, architecture: str, config: dict[str, Any]
) -> dict[str, Any]:
    import torch
    from transformers import AutoConfig, AutoModel, logging

    # It would report at length that the ImageNet classifier on top goes unused.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        network, report = AutoModel.from_pretrained(
            source,
            revision=commit or "main",
            config=AutoConfig.for_model(architecture, **config),
            dtype=torch.float32,
            use_safetensors=True,
            output_loading_info=True,
            **_OPTIONS.get(architecture, {}),
        )
    finally:
        logging.set_verbosity(verbosity)
    if missing := report["missing_keys"]:
        raise ValueError(f"{len(missing)} of its weights are missing, such as {min(missing)}.")
    # Half precision is ample for the matrices, and halves a model file.
    return {
        name: (tensor.half() if tensor.ndim > 1 else tensor).numpy().copy()
        for name, tensor in network.state_dict().items()
    }


def _read_json(source: str, name: str, revision: str | None) -> tuple[dict[str, Any], Path | None]:
    from transformers.utils import cached_file

    path = cached_file(source, name, revision=revision, _raise_exceptions_for_missing_entries=False)
    return (dict(json.loads(Path(path).read_bytes())), Path(path)) if path else ({}, None)


@dataclass(frozen=True, eq=False)
class Backbone:
    """A network as plain values and arrays, which a model file holds and a worker receives.

    Images are uint8, shaped (count, height, width) if grey or (count, height, width, 3) if RGB.
    It has either `weights`, which PyTorch runs and can train further, or an ONNX `graph`.
    """

    name: str
    architecture: str
    config: dict[str, Any] = field(repr=False)
    weights: dict[str, NDArray[Any]] = field(repr=False)
    pixel_mean: list[float]
    pixel_std: list[float]
    revision: str | None = None
    graph: Network | None = None

    @classmethod
    def load(cls, source: "str | Path | Backbone") -> "Backbone":
        """Fetch a network by its Hugging Face `name` or `name@revision`, or read a folder."""
        if isinstance(source, Backbone):
            return source
        require_extra()
        return read_network(str(source))

    @property
    def source(self) -> str:
        """The name, with the commit of a download: what `load` needs to fetch the same again."""
        return f"{self.name}@{self.revision}" if self.revision else self.name

    @property
    def widths(self) -> list[int]:
        """The number of channels at each depth."""
        return self.config.get("hidden_sizes") or [self.config["hidden_size"]] * _DEPTHS

    def feature_maps(self, images: NDArray[np.uint8]) -> list[NDArray[np.float32]]:
        """Return a (count, rows, columns, channels) array for each depth, shallowest first."""
        if self.graph:
            pixels = images.reshape(*images.shape[:3], -1)
            return self.graph.outputs(np.broadcast_to(pixels, (*images.shape[:3], 3)))
        with enough_gpu_memory():
            network = _shared_network(self)
            with _inference():
                maps = self.forward(network, images)
                return [part.permute(0, 2, 3, 1).float().cpu().numpy() for part in maps]

    def exported(self) -> "Backbone":
        """Return the same network in ONNX, whose `feature_maps` need no PyTorch."""
        if self.graph:
            return self
        backbone, network = self, self.build()
        import torch

        class Maps(torch.nn.Module):
            def __init__(self) -> None:
                super().__init__()
                self.network = network

            def forward(self, pixels: Any) -> list[Any]:
                return [part.permute(0, 2, 3, 1) for part in backbone.maps(self.network, pixels)]

        # Not square, or a transformer's trace could miss the step that fits it to other sizes.
        side = 2 * self.config.get("patch_size", 1) if "hidden_size" in self.config else 64
        with one_torch_thread():
            example = np.zeros((2, side, 2 * side, 3), np.uint8)
            graph = export(Maps(), example, half=True, free_axes=(0, 1, 2))
        return replace(self, weights={}, graph=graph)

    def build(self) -> Any:
        """Make a PyTorch module with these weights, on the processor."""
        if self.graph:
            raise InputError(f"This copy of {self.name} can only be run. Name it as the backbone.")
        require_extra()
        import torch

        network = _empty_network(self.architecture, self.config)
        weights = {name: torch.tensor(array) for name, array in self.weights.items()}
        network.load_state_dict(weights, assign=True)
        return network.float().to(memory_format=torch.channels_last).eval()

    def forward(self, network: Any, images: NDArray[np.uint8]) -> list[Any]:
        """Return a built network's (count, channels, rows, columns) tensors at each depth."""
        import torch

        pixels = torch.tensor(np.ascontiguousarray(images), device=network.device)
        return self.maps(network, pixels.reshape(*images.shape[:3], -1))

    def maps(self, network: Any, images: Any) -> list[Any]:
        """As `forward`, for a (count, height, width, 1 or 3) tensor of grey levels."""
        pixels = images.float() / 255
        pixels = (pixels - pixels.new_tensor(self.pixel_mean)) / pixels.new_tensor(self.pixel_std)
        options = {"interpolate_pos_encoding": True} if self.architecture == "vit" else {}
        output = network(pixels.permute(0, 3, 1, 2), output_hidden_states=True, **options)
        layers = [*output.hidden_states[1:-1], output.last_hidden_state]
        if layers[0].ndim == 4:
            return layers
        rows, columns = (side // self.config["patch_size"] for side in images.shape[1:3])
        # A transformer's patches come last, after its class and register tokens.
        shape = (images.shape[0], rows, columns, self.config["hidden_size"])
        chosen = [layers[len(layers) * depth // _DEPTHS - 1] for depth in range(1, _DEPTHS + 1)]
        return [part[:, -rows * columns :].reshape(shape).permute(0, 3, 1, 2) for part in chosen]


def require_extra(purpose: str = "The deep recipe") -> None:
    if not (find_spec("torch") and find_spec("transformers")):
        raise InputError(
            f"{purpose} needs PyTorch and Transformers. Install imgphyto with its deep "
            'extra: run pip install ".[deep]" in its source folder.'
        )


def device() -> Any:
    """Return the GPU that PyTorch finds, or else the processor."""
    require_extra()
    import torch

    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


@contextmanager
def enough_gpu_memory() -> Iterator[None]:
    """Name a full GPU. Only the errors of PyTorch's own allocator have a class for that."""
    try:
        yield
    except RuntimeError as error:
        if not any(sign in str(error) for sign in _OF_A_FULL_GPU):
            raise
        raise InputError(
            "The GPU ran out of memory. Free some and run again, or hide it with "
            "CUDA_VISIBLE_DEVICES= to go on with the processor."
        ) from error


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


def quickest_precision() -> Any:
    """Where the processor has 16-bit arithmetic it is twice as fast, and elsewhere far slower."""
    import torch

    native = any(map(torch.cpu.get_capabilities().get, ("avx512_bf16", "amx_bf16")))
    return torch.autocast("cpu", enabled=native)


@contextmanager
def _inference() -> Iterator[None]:
    import torch

    with one_torch_thread(), torch.inference_mode(), quickest_precision():
        yield


@lru_cache(maxsize=2)
def _shared_network(backbone: Backbone) -> Any:
    with one_torch_thread():
        return backbone.build().to(device())


def names(backbone: Backbone) -> list[str]:
    return mean_names(backbone) + covariance_names(backbone)


def mean_names(backbone: Backbone) -> list[str]:
    return [
        f"embedding_{depth}_{channel}"
        for depth, width in enumerate(backbone.widths, 1)
        for channel in range(width)
    ]


def covariance_names(backbone: Backbone) -> list[str]:
    channels = range(min(backbone.widths[_PAIRED_DEPTH], _PAIRED_CHANNELS))
    return [f"embedding_{row}_by_{column}" for row in channels for column in range(row + 1)]


def embed(backbone: Backbone, images: list[Views]) -> NDArray[np.float16]:
    """Return each image's channel means at every depth, then the factor of a covariance."""
    starts = range(0, len(images), _IMAGES_AT_ONCE)
    rows = [_embed_batch(backbone, images[start : start + _IMAGES_AT_ONCE]) for start in starts]
    return np.concatenate(rows).astype(np.float16)


def _embed_batch(backbone: Backbone, images: list[Views]) -> NDArray[np.floating]:
    means, paired = [], []
    for stacks in zip(*images, strict=True):
        maps = backbone.feature_maps(np.concatenate(stacks))
        # The places of all of an image's views, in one list.
        places = [part.reshape(len(images), -1, part.shape[-1]) for part in maps]
        means.append(np.hstack([part.mean(1) for part in places]))
        paired.append(places[_PAIRED_DEPTH][..., :_PAIRED_CHANNELS])
    responses = np.concatenate(paired, axis=1)
    terms = np.copysign(np.sqrt(np.abs(responses)), responses)
    terms -= terms.mean(1, keepdims=True)
    channels = terms.shape[2]
    factors = np.linalg.cholesky(terms.mT @ terms / terms.shape[1] + _RIDGE * np.eye(channels))
    return np.hstack([np.mean(means, axis=0), factors[:, *np.tril_indices(channels)]])
