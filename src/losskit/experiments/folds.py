"""Encode the rows on either side of a split, with statistics from the training side alone."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from losskit._types import Array
from losskit.experiments.chosen_loss import scaled_target
from losskit.experiments.splitting import Splitter
from losskit.nn.objectives import Objective
from losskit.tables.encoding import Category, Column, Feature, Number, Target, encode
from losskit.tables.labels import Labels
from losskit.tables.names import listed

MOST_INPUTS, MOST_ENCODED_NUMBERS = 10_000, 1_000_000_000
FEWEST_ROWS_TO_SPLIT = 20
_VALIDATION_FRACTION = 0.15


class Part(NamedTuple):
    inputs: Array
    # Class indices, or numbers in their own unit.
    truth: Array


@dataclass(frozen=True)
class Fold:
    features: tuple[Feature, ...]
    target: Target
    training: Part
    holdout: Part | None
    # A mask of the training rows that tell when to stop.
    validation: Array
    # With its options in the target's own unit.
    objective: Objective

    @property
    def task(self) -> str:
        return "classification" if self.target.classes else "regression"

    def points(self, part: Part) -> Array:
        """The rows' numeric columns, back in their own units."""
        starts = np.cumsum([0, *(feature.width for feature in self.features)])
        return np.column_stack(
            [
                part.inputs[:, start].astype(float) * feature.scale + feature.mean
                for start, feature in zip(starts, self.features, strict=False)
                if isinstance(feature, Number)
            ]
        )


@dataclass(frozen=True)
class Columns:
    """A table's inputs by name, its target, and the loss."""

    inputs: dict[str, Column]
    target_name: str
    truth: Column
    objective: Objective

    def fold(self, training: Array, held: Array, splitter: Splitter) -> Fold:
        features = tuple(_fit(name, values[training]) for name, values in self.inputs.items())
        _check_width(features, len(self.truth))
        if isinstance(self.truth, Labels):
            target = Target(self.target_name, self.truth.names)
        else:
            target = scaled_target(self.objective, self.target_name, self.truth[training])
        validation = self._validation(training, splitter)
        holdout = self.part(features, held) if len(held) else None
        return Fold(
            features, target, self.part(features, training), holdout, validation, self.objective
        )

    def part(self, features: tuple[Feature, ...], rows: Array) -> Part:
        truth = self.truth.codes if isinstance(self.truth, Labels) else self.truth
        return Part(encode(features, [*self.inputs.values()], rows), truth[rows])

    def _validation(self, training: Array, splitter: Splitter) -> Array:
        if len(self.truth) < FEWEST_ROWS_TO_SPLIT:
            return np.zeros(len(training), bool)
        aside = splitter.validation(training, _VALIDATION_FRACTION)
        # A stretch or a group may hold most of a rare class, which has to be trained on.
        strata = self.truth.codes[training] if isinstance(self.truth, Labels) else aside * 0
        is_mostly_aside = 2 * np.bincount(strata, aside) > np.bincount(strata)
        kept: Array = aside & ~is_mostly_aside[strata]
        return kept


def _fit(name: str, values: Column) -> Feature:
    return Category.fit(name, values) if isinstance(values, Labels) else Number.fit(name, values)


def _check_width(features: tuple[Feature, ...], rows: int) -> None:
    width = sum(feature.width for feature in features)
    if width > MOST_INPUTS or width * rows > MOST_ENCODED_NUMBERS:
        widest = [feature.name for feature in sorted(features, key=lambda feature: -feature.width)]
        raise ValueError(
            f"the columns make {width:,} inputs for each of {rows:,} rows, and the limits are "
            f"{MOST_INPUTS:,} inputs and {MOST_ENCODED_NUMBERS:,} numbers in all: --drop some of "
            f"the widest, {listed(widest[:3])}"
        )
