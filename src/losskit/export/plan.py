"""What both languages need to know of a model, once it has been found fit to export."""

import math
from dataclasses import dataclass
from itertools import accumulate
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from losskit import nn
from losskit._types import Array
from losskit.export.trials import Trials, trials_for
from losskit.tables.encoding import LARGEST_LOGARITHM, Category, Feature, Number, Target
from losskit.tables.labels import exact_only, missing_spellings, tidy

MOST_PARAMETERS = 2_000_000
# A Java method holds 64 kB of code, and some have a line for each column or layer.
MOST_COLUMNS, MOST_LAYERS = 2_500, 100
# A Java enum is built by one such method.
MOST_NAMES = 2_000
# C99 promises no string past 4,095 bytes.
MOST_NAME_BYTES = 4_000

# Weight decay leaves weights so small that their products are subnormal, which is slow.
_LEAST_WEIGHT = 1e-30
_LARGEST_SUM = 1e37
# Well inside the range of float32, and of float64.
_LARGEST_SINGLE, _LARGEST_DOUBLE = 1e30, 1e300

# Why an answer is sure, or is not.
_STATUSES = {
    "SURE": "the answer can be used",
    "LOW_CONFIDENCE": "the likeliest class is below the confidence asked for",
    "MISSING_READING": "a reading is missing, and in training it never was",
    "INFINITE_READING": "a reading is infinite",
    "FAR_READING": "a reading is far outside the range of training",
    "UNSEEN_CATEGORY": "a category is none of those that training saw",
}

_Kind = TypeVar("_Kind", bound=Feature)


class Column(NamedTuple, Generic[_Kind]):
    feature: _Kind
    place: int
    first_input: int


@dataclass(frozen=True)
class Plan:
    columns: list[Column[Feature]]
    target: Target
    sizes: tuple[int, ...]
    activation: str
    # In float32: for each layer a row of weights for each input, and then the biases.
    layers: list[Array]
    # How many standard deviations the worst column or target lies from 0. float32 rounds a
    # number by up to 6e-8 of its size, so this tells what that type would cost.
    offset: float
    trials: Trials

    @property
    def numbers(self) -> list[Column[Number]]:
        return [Column(f, n, first) for f, n, first in self.columns if isinstance(f, Number)]

    @property
    def categories(self) -> list[Column[Category]]:
        return [Column(f, n, first) for f, n, first in self.columns if isinstance(f, Category)]

    @property
    def exact_names(self) -> list[str]:
        """The categories, of all columns, that only their own spelling finds."""
        return [name for column in self.categories for name in exact_only(column.feature.names)]

    @property
    def statuses(self) -> dict[str, str]:
        """A number has no confidence. The rest stay, so that callers survive new columns."""
        unused = () if self.target.classes else ("LOW_CONFIDENCE",)
        return {name: meaning for name, meaning in _STATUSES.items() if name not in unused}

    @property
    def largest_logarithm(self) -> float | None:
        """The bound on the network's output under a log link, and None without one."""
        return LARGEST_LOGARITHM if self.target.link == "log" else None

    @property
    def is_activated(self) -> bool:
        return len(self.layers) > 1 and self.activation != "identity"

    @property
    def parameters(self) -> int:
        return sum(layer.size for layer in self.layers)

    @property
    def buffers(self) -> tuple[int, int]:
        """The sizes of two arrays that take turns to hold a layer's inputs."""
        return max(self.sizes[:-1:2]), max(self.sizes[1:-1:2], default=0)

    @property
    def checksum(self) -> int:
        """The sum of the parameters' bits, modulo 2**32."""
        return sum(int(layer.view(np.uint32).sum(dtype=np.uint64)) for layer in self.layers) % 2**32


def plan_for(model: nn.Model) -> Plan:
    features, target, network = model.features, model.target, model.network
    if target is None or not features:
        raise ValueError(
            "this model is a bare network, with no columns to name, scale or check: export one "
            "from losskit train, or give it features and a target"
        )
    _check_sizes(network, features, target)
    if not np.abs(network.parameters).max() < _LARGEST_SUM:
        raise ValueError("the network has weights that are no finite float32: train it again")
    layers = [
        np.where(np.abs(layer) < _LEAST_WEIGHT, 0, layer).astype(np.float32)
        for layer in map(np.vstack, zip(network.weights, network.biases, strict=True))
    ]
    offset = _offset(features, target)
    _check_overflow(features, layers, network.activation)
    starts = accumulate((feature.width for feature in features), initial=0)
    columns = [Column(*each) for each in zip(features, range(len(features)), starts, strict=False)]
    trials = trials_for(network, features, target)
    return Plan(columns, target, network.sizes, network.activation, layers, offset, trials)


def choices(category: Category) -> list[str]:
    """The names that get a constant: the network's own, in order, and in any case the gap."""
    return category.names if "" in category.names else [*category.names, ""]


def gap_spellings(category: Category) -> list[str]:
    return sorted(missing_spellings(category.names))


def _check_sizes(network: nn.Network, features: tuple[Feature, ...], target: Target) -> None:
    groups = [target.classes or [], *(f.names for f in features if isinstance(f, Category))]
    names = [*(name for group in groups for name in group), *(f.name for f in features)]
    longest = max(names, key=lambda name: len(name.encode()))
    for count, most, what, cure in (
        (network.parameters.size, MOST_PARAMETERS, "parameters", "train with smaller --hidden"),
        (len(network.weights), MOST_LAYERS, "layers", "train with fewer"),
        (len(features), MOST_COLUMNS, "columns", "--drop some, and train again"),
        (max(map(len, groups)), MOST_NAMES, "names in one column", "merge the rarest"),
        (len(longest.encode()), MOST_NAME_BYTES, f"bytes in {longest[:20]!r}...", "shorten it"),
    ):
        if count > most:
            raise ValueError(
                f"the model has {count:,} {what}, and the limit for export is {most:,}: {cure}"
            )
    for feature in features:
        if isinstance(feature, Category) and len({*map(tidy, feature.names)}) < feature.width:
            raise ValueError(f"{feature.name!r} has two spellings of one category: merge them")


def _offset(features: tuple[Feature, ...], target: Target) -> float:
    numbers = [feature for feature in features if isinstance(feature, Number)]
    spans = [(f.name, f.mean, f.scale, max(-f.low, f.high)) for f in numbers]
    farthest = (
        target.scale * math.exp(LARGEST_LOGARITHM) if target.link == "log" else abs(target.mean)
    )
    spans.append((target.name, target.mean, target.scale, farthest))
    offset = 0.0
    for name, mean, scale, largest in spans:
        extreme = max(largest, scale, 1 / scale)
        if extreme > _LARGEST_DOUBLE:
            raise ValueError(f"{name!r} is too large or too small to export: change its unit")
        offset = max(offset, np.inf if extreme > _LARGEST_SINGLE else abs(mean) / scale)
    return offset


def _check_overflow(features: tuple[Feature, ...], layers: list[Array], activation: str) -> None:
    """No readings within their limits may overflow, since ReLU would hide the NaN."""
    largest = []
    for feature in features:
        bound = 1.0
        if isinstance(feature, Number):
            bound += max(abs(limit - feature.mean) for limit in feature.limits) / feature.scale
        largest += [bound] * feature.width
    bounds = np.array(largest)
    for layer in layers:
        bounds = np.append(bounds, 1) @ np.abs(layer)
        if not bounds.max() < _LARGEST_SUM:
            raise ValueError(
                "the network's sums could overflow float32: train it with fewer layers, a lower "
                "--learning-rate or more --weight-decay"
            )
        if activation in ("tanh", "sigmoid"):
            bounds = np.ones_like(bounds)
