"""Models as safetensors files. `docs/networks.md` describes the format."""

import json
import os
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from losskit._files import replacing
from losskit._types import Array
from losskit.nn.model import Model
from losskit.nn.network import Network
from losskit.tables.encoding import Category, Feature, Number, Target
from losskit.tables.labels import exact_only

# A model is saved as the lowest version whose readers get it right.
FORMAT_VERSION = 1.2
_KINDS: dict[str, type[Feature]] = {"number": Number, "category": Category}


def save(model: Model | Network, path: str | os.PathLike[str]) -> None:
    """Write `model`. A file that is already there is replaced whole or not at all."""
    model = Model(model) if isinstance(model, Network) else model
    description = {
        "version": _version(model),
        "activation": model.network.activation,
        "output": model.network.output,
        "features": [{"kind": feature.kind, **asdict(feature)} for feature in model.features],
        "target": model.target and _target_fields(model.target),
        "decimal_commas": model.decimal_commas,
    }
    description["crc32"] = _checksum(description, model.network)
    metadata = {"losskit": json.dumps(description, allow_nan=False)}
    with replacing(Path(path)) as file:
        file.write(safetensors.numpy.save(_tensors(model.network), metadata))


def load(path: str | os.PathLike[str]) -> Model:
    """Read a model. Nothing in the file is run."""
    # Python words a missing or unreadable file better than safetensors does.
    Path(path).open("rb").close()
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get("losskit")
            if text is not None:
                description = json.loads(text)
                if description["version"] <= FORMAT_VERSION:
                    return _model(description, file.get_tensors())
    except safetensors.SafetensorError as error:
        raise ValueError(f"{path} is no losskit model, or has been cut short ({error})") from None
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise ValueError(f"{path} is a damaged losskit model ({error!r})") from None
    if text is None:
        raise ValueError(f"{path} is a safetensors file from another program, not a losskit model")
    raise ValueError(
        f"{path} has format version {description['version']}, and this losskit reads up to "
        f"version {FORMAT_VERSION}: upgrade losskit"
    )


def _version(model: Model) -> float:
    if model.network.output == "exp":
        return 1.2
    return 1.1 if any(map(_needs_exact_match, model.features)) else 1


def _target_fields(target: Target) -> dict[str, Any]:
    """Readers before version 1.2 know no `link`."""
    return {
        key: value for key, value in asdict(target).items() if (key, value) != ("link", "identity")
    }


def _needs_exact_match(feature: Feature) -> bool:
    return isinstance(feature, Category) and bool(exact_only(feature.names))


def _tensors(network: Network) -> dict[str, Array]:
    return {
        f"layers.{number}.{name}": array
        for name, arrays in (("weights", network.weights), ("biases", network.biases))
        for number, array in enumerate(arrays)
    }


def _checksum(description: dict[str, Any], network: Network) -> int:
    weights = network.parameters.astype(network.parameters.dtype.newbyteorder("<"), copy=False)
    return zlib.crc32(weights.data, zlib.crc32(json.dumps(description).encode()))


def _model(description: dict[str, Any], stored: dict[str, Array]) -> Model:
    first = stored["layers.0.weights"]
    sizes = [len(first), *(len(stored[f"layers.{n}.biases"]) for n in range(len(stored) // 2))]
    network = Network(sizes, description["activation"], description["output"], dtype=first.dtype)
    for name, array in _tensors(network).items():
        if stored[name].shape != array.shape or not np.isfinite(stored[name]).all():
            raise ValueError(f"{name} has the wrong shape, or is not finite")
        array[...] = stored[name]
    if "crc32" in description and description.pop("crc32") != _checksum(description, network):
        raise ValueError("its checksum is wrong, so it has changed since it was saved")
    features = [_KINDS[fields.pop("kind")](**fields) for fields in description["features"]]
    target = description["target"]
    return Model(
        network, tuple(features), target and Target(**target), description["decimal_commas"]
    )
