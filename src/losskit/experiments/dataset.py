"""From a table to a network's inputs and targets, with some rows held out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from losskit._cpu.launch import Array
from losskit.experiments.splitting import duplicate_groups, split
from losskit.tables.encoding import Category, Column, Feature, Number, Target, encode
from losskit.tables.labels import Labels
from losskit.tables.names import listed
from losskit.tables.roles import Role
from losskit.tables.selection import Choices as Choices
from losskit.tables.selection import select
from losskit.tables.table import Table

MOST_INPUTS, MOST_ENCODED_NUMBERS = 10_000, 1_000_000_000
_FEWEST_ROWS_TO_SPLIT = 20
_RARE_CLASS_ROWS = 10
_VALIDATION_FRACTION = 0.15


class Part(NamedTuple):
    inputs: Array
    # Class indices, or numbers in their own unit.
    truth: Array


class ColumnUse(NamedTuple):
    name: str
    # "number", "category", "target" or "left out"
    use: str
    detail: str


@dataclass(frozen=True)
class Dataset:
    features: tuple[Feature, ...]
    target: Target
    task_reason: str
    training: Part
    holdout: Part | None
    # A mask of the training rows that tell when to stop.
    validation: Array
    columns: list[ColumnUse]
    notes: list[str]
    decimal_commas: bool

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


def prepare(table: Table, choices: Choices, holdout: float, seed: int) -> Dataset:
    """Scales, fills and categories come from the training rows alone."""
    target_column, truth, reason, roles = select(table, choices)
    columns = [role.values for role in roles.values() if role.values is not None]
    notes = [*table.notes, *_class_notes(truth)]

    random, (groups, group_notes) = np.random.default_rng(seed), duplicate_groups(columns, truth)
    notes += group_notes
    can_split = len(table) >= _FEWEST_ROWS_TO_SPLIT
    training, held = split(np.arange(len(table)), groups, truth, holdout * can_split, random)
    if holdout and not len(held):
        notes.append("There are too few rows to hold any out, so there is no honest score.")
    validation = split(training, groups, truth, _VALIDATION_FRACTION * can_split, random)[1]

    fitted = {n: _fit(role, training) for n, role in roles.items() if role.values is not None}
    features = tuple(fitted.values())
    _check_width(features, len(table))
    name = table.names[target_column]
    if isinstance(truth, Labels):
        target, values = Target(name, truth.names), truth.codes
    else:
        target, values = Target.for_numbers(name, truth[training]), truth

    uses = {n: _use(role, fitted.get(n)) for n, role in roles.items()}
    uses[target_column] = ColumnUse(name, "target", listed(target.classes or [], 10) or "a number")
    return Dataset(
        features,
        target,
        reason,
        Part(encode(features, columns, training), values[training]),
        Part(encode(features, columns, held), values[held]) if len(held) else None,
        np.isin(training, validation),
        [uses[n] for n in sorted(uses)],
        notes,
        table.has_decimal_commas,
    )


def _fit(role: Role, rows: Array) -> Feature:
    assert role.values is not None
    values = role.values[rows]
    return (
        Category.fit(role.name, values)
        if isinstance(values, Labels)
        else Number.fit(role.name, values)
    )


def _check_width(features: tuple[Feature, ...], rows: int) -> None:
    width = sum(feature.width for feature in features)
    if width > MOST_INPUTS or width * rows > MOST_ENCODED_NUMBERS:
        widest = [feature.name for feature in sorted(features, key=lambda feature: -feature.width)]
        raise ValueError(
            f"the columns make {width:,} inputs for each of {rows:,} rows, and the limits are "
            f"{MOST_INPUTS:,} inputs and {MOST_ENCODED_NUMBERS:,} numbers in all: --drop some of "
            f"the widest, {listed(widest[:3])}"
        )


def _class_notes(truth: Column) -> list[str]:
    if not isinstance(truth, Labels):
        return []
    counts = truth.counts()
    rare = [
        truth.names[n] for n in np.flatnonzero(counts < min(_RARE_CLASS_ROWS, counts.max() / 5))
    ]
    advice = "Results for such classes are unreliable. Check the spelling, or add rows."
    return [f"Fewer than {_RARE_CLASS_ROWS} rows have {listed(rare)}. {advice}"] if rare else []


def _use(role: Role, feature: Feature | None) -> ColumnUse:
    if feature is None:
        return ColumnUse(role.name, "left out", role.reason)
    assert role.values is not None
    if isinstance(feature, Category):
        assert isinstance(role.values, Labels)
        detail = listed([name or "(gap)" for name in feature.names])
        if others := np.count_nonzero(role.values.counts()) - feature.width:
            detail += f"; {others:,} rare ones count as unseen"
        return ColumnUse(role.name, "category", detail)
    detail = f"{feature.low:.6g} to {feature.high:.6g}"
    if gaps := np.count_nonzero(np.isnan(np.asarray(role.values))):
        detail += f"; {gaps:,} gap(s) filled with {feature.fill:.6g}"
    return ColumnUse(role.name, "number", detail)
