"""Generated readings for the self-test, and what losskit itself predicts for them."""

from dataclasses import dataclass

import numpy as np

import losskit as lk
from losskit import nn
from losskit._types import Array
from losskit.tables.encoding import Category, Column, Feature, Number, Target, encode
from losskit.tables.labels import Labels

_ROWS = 4


@dataclass(frozen=True)
class Trials:
    # A row of readings for each trial. A category stands as its place among the names.
    readings: Array
    # Probabilities or one number for each trial, and last for a row of missing readings.
    answers: Array
    # Whether training saw a gap in every column, so that even this last row is sure.
    accepts_gaps: bool
    # A reading of the first numeric column that must be refused.
    far: float | None
    # Relative to a probability or an amount under a log link, and otherwise to the target's scale.
    tolerance: float


def trials_for(network: nn.Network, features: tuple[Feature, ...], target: Target) -> Trials:
    random = np.random.default_rng(0)
    readings = np.column_stack([_draw(feature, random) for feature in features])
    columns = [_with_gap(*pair) for pair in zip(features, readings.T, strict=True)]
    logits = network.logits(encode(features, columns, slice(None)))
    scores = target.decode(logits)
    number = next((feature for feature in features if isinstance(feature, Number)), None)
    return Trials(
        readings,
        lk.softmax(scores) if target.classes else scores[:, None],
        all(f.marks_gaps if isinstance(f, Number) else "" in f.names for f in features),
        None if number is None else number.limits[1] + abs(number.limits[1]) + number.scale,
        # Devices round differently, and the more so the larger the sums.
        float(f"{1e-3 + 1e-5 * np.abs(logits).max():.1g}"),
    )


def _draw(feature: Feature, random: np.random.Generator) -> Array:
    if isinstance(feature, Category):
        return random.integers(feature.width, size=_ROWS).astype(float)
    # Near the mean a network is least saturated, so that a fault shows most.
    drawn = feature.mean + feature.scale * random.uniform(-1, 1, _ROWS)
    return drawn.clip(*feature.limits)


def _with_gap(feature: Feature, readings: Array) -> Column:
    if isinstance(feature, Category):
        return Labels([*feature.names, ""], np.append(readings.astype(int), feature.width))
    return np.append(readings, np.nan)
