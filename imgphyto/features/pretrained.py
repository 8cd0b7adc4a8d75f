"""Hugging Face's networks, taken apart into plain values and arrays. No code comes with them."""

import json
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import NDArray

from imgphyto.records.errors import InputError

# Only these are built, so that neither a hub nor a model file can name code to fetch and run.
ARCHITECTURES = ("resnet", "convnext", "convnextv2", "dinov2", "dinov2_with_registers", "vit")
_DERIVED_SETTINGS = ("stage_names", "out_features", "out_indices")
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_OPTIONS: dict[str, dict[str, Any]] = {"vit": {"add_pooling_layer": False}}


class Parts(NamedTuple):
    architecture: str
    config: dict[str, Any]
    weights: dict[str, NDArray[Any]]
    pixel_mean: list[float]
    pixel_std: list[float]


def read_network(source: str) -> Parts:
    """Read a hub name or a folder."""
    from safetensors import SafetensorError

    try:
        if not (published := _read_json(source, "config.json")):
            raise ValueError("No config.json was found, or the hub cannot be reached.")
        architecture = published.get("model_type", "not given")
        config = _own_settings(architecture, published)
        weights = _read_weights(source, architecture, config)
        scaling = _IMAGENET | _read_json(source, "preprocessor_config.json")
    except (OSError, RuntimeError, SafetensorError, ValueError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise InputError(
            f"The backbone {source} cannot be loaded. {cause.rstrip('.')}. Give a Hugging Face "
            "name, or a folder with config.json and model.safetensors."
        ) from error
    return Parts(architecture, config, weights, scaling["image_mean"], scaling["image_std"])


def empty_network(architecture: str, config: dict[str, Any]) -> Any:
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

    if architecture not in ARCHITECTURES:
        raise InputError(
            f"The network's type is {architecture}, and must be one of {', '.join(ARCHITECTURES)}."
        )
    defaults, shared = AutoConfig.for_model(architecture).to_dict(), PretrainedConfig().to_dict()
    own = [key for key in defaults if key not in (*shared, *_DERIVED_SETTINGS)]
    return {key: config.get(key, defaults[key]) for key in own}


def _read_weights(source: str, architecture: str, config: dict[str, Any]) -> dict[str, Any]:
    import torch
    from transformers import AutoConfig, AutoModel, logging

    # It would report at length that the ImageNet classifier on top goes unused.
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    try:
        network, report = AutoModel.from_pretrained(
            source,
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


def _read_json(source: str, name: str) -> dict[str, Any]:
    from transformers.utils import cached_file

    path = cached_file(source, name, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(path).read_bytes()) if path else {}
