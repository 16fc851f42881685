"""From a table to a network's inputs and targets, and the rows on which to score it."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from losskit._types import Array
from losskit.experiments import second_table
from losskit.experiments.chosen_loss import ChosenLoss, check_domain
from losskit.experiments.folds import FEWEST_ROWS_TO_SPLIT, Columns, Fold
from losskit.experiments.holdout import Groups, Method, Split, choose_split
from losskit.experiments.identifiers import telling_identifier
from losskit.experiments.measures import Answers
from losskit.experiments.scores import Scores, score
from losskit.experiments.splitting import InGroups
from losskit.tables.encoding import Category, Column, Feature
from losskit.tables.labels import Labels
from losskit.tables.names import TIME_WORDS, has_word, listed
from losskit.tables.roles import Role
from losskit.tables.selection import Choices as Choices
from losskit.tables.selection import select
from losskit.tables.table import Table

_FOLDS = 5
# Cross-validation is for tables with few independent parts: rows, groups or stretches.
_MOST_ROWS_TO_FOLD, _MOST_GROUPS_TO_FOLD = 3000, 100
# Unless the user asked for folds, a fold's network trains on at most this many rows.
_MOST_FOLD_ROWS = 20_000
_RARE_CLASS_ROWS = 10


@dataclass(frozen=True)
class Splitting:
    """What the user has said about the rows to score on, beyond their fraction."""

    method: Method | None = None
    group: str | None = None
    folds: int | None = None
    test: Table | None = None
    # Whether the dataset needs held-out rows of its own, even beside cross-validation.
    always_holds_out: bool = False


class ColumnUse(NamedTuple):
    name: str
    # "number", "category", "target" or "left out"
    use: str
    detail: str


@dataclass(frozen=True)
class CrossValidation:
    columns: Columns
    split: Split
    # For each row, the fold that holds it out, or -1.
    fold_of_rows: Array
    # A fold's network trains on every so many of the other rows.
    stride: int

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[Fold]:
        for number in self._numbers:
            is_held = self.fold_of_rows == number
            training = self.split.training_rows(is_held, is_fold=True)[:: self.stride]
            yield self.columns.fold(training, np.flatnonzero(is_held), self.split.splitter)

    @property
    def rows(self) -> Array:
        """The rows that are scored, fold after fold."""
        return np.concatenate([np.flatnonzero(self.fold_of_rows == n) for n in self._numbers])

    @property
    def _numbers(self) -> Array:
        return np.flatnonzero(np.bincount(self.fold_of_rows + 1)[1:])


@dataclass(frozen=True)
class Dataset(Fold):
    task_reason: str
    columns: list[ColumnUse]
    notes: list[str]
    decimal_commas: bool
    split: Split
    # The name of the table that `holdout` is from, if it is a second one.
    test_name: str | None = None
    cross_validation: CrossValidation | None = None
    # For each scored row, its block. Blocks are as good as independent.
    blocks: Array = field(default_factory=lambda: np.empty(0, int))

    def score(self, answers: Answers) -> Scores:
        """For the scored rows, in their order."""
        classes = len(self.target.classes or ())
        return score(
            answers, self.blocks, classes, self.cross_validation is not None, self.objective
        )


def prepare(
    table: Table,
    choices: Choices,
    holdout: float | None,
    seed: int,
    splitting: Splitting | None = None,
    loss: ChosenLoss | None = None,
) -> Dataset:
    """`holdout` is a fraction of the rows. With None, a small table is cross-validated."""
    asked, loss = splitting or Splitting(), loss or ChosenLoss()
    group_column = None if asked.group is None else table.column(asked.group)
    if group_column is not None:
        if group_column == table.column(choices.target):
            raise ValueError(f"{table.names[group_column]!r} cannot be both --target and --group")
        choices = replace(choices, drop=[*choices.drop, table.names[group_column]])
    if choices.task is None and loss.needs_numbers:
        # Counts would otherwise be taken for classes. Names read as infinite.
        has_names = np.isinf(table.numbers(table.column(choices.target))).any()
        choices = replace(choices, task=None if has_names else "regression")
    target_column, truth, task_reason, roles = selection = select(table, choices)
    if group_column is None and asked.method is None:
        group_column = telling_identifier(table, selection, choices)
    objective = loss.objective(truth)
    check_domain(objective, table, target_column, truth)
    if group_column is not None:
        roles[group_column] = Role(table.names[group_column], None, "the rows' group")
    inputs = {role.name: role.values for role in roles.values() if role.values is not None}
    columns = Columns(inputs, table.names[target_column], truth, objective)
    groups = _groups(table, group_column)
    if groups and group_column is not None and asked.group is None:
        groups = groups._replace(reason="since rows with the same value share their target")
    split = choose_split(inputs, truth, _clocks(table, roles), groups, asked.method, seed)
    notes = [*table.notes, *_class_notes(truth), *split.notes]

    rows, is_held, crossed = np.arange(len(table)), np.zeros(len(table), bool), None
    if asked.test is None and holdout != 0:
        if len(table) >= FEWEST_ROWS_TO_SPLIT:
            crossed = _cross_validation(columns, split, asked.folds) if holdout is None else None
            if crossed is None or asked.always_holds_out:
                is_held = split.splitter.aside(rows, holdout or 1 / _FOLDS)
        if is_held.all():
            is_held[:] = False
        if crossed is None and not is_held.any():
            notes.append("There are too few rows to hold any out, so there is no honest score.")
    training = split.training_rows(is_held, is_fold=False)
    if unused := len(rows) - len(training) - np.count_nonzero(is_held):
        notes.append(f"{unused:,} rows that border on the held-out stretches are not trained on.")
    fold = columns.fold(training, rows[is_held], split.splitter)

    features = {feature.name: feature for feature in fold.features}
    uses = {
        n: _use(role, None if role.values is None else features[role.name])
        for n, role in roles.items()
    }
    classes = listed(fold.target.classes or [], 10)
    uses[target_column] = ColumnUse(columns.target_name, "target", classes or "a number")
    dataset = Dataset(
        **vars(fold),
        task_reason=task_reason,
        columns=[uses[n] for n in sorted(uses)],
        notes=notes,
        decimal_commas=table.has_decimal_commas,
        split=split,
        cross_validation=crossed,
    )
    if asked.test is not None:
        return _with_test(dataset, columns, asked.test, groups, seed)
    scored = crossed.rows if crossed else rows[is_held]
    return replace(dataset, blocks=split.splitter.blocks(scored)) if len(scored) else dataset


def _groups(table: Table, column: int | None) -> Groups | None:
    if column is None:
        files = [str(path) for path in table.files]
        return Groups(None, Labels(files, table.file_of_rows)) if len(files) > 1 else None
    # Spellings that may mean one group stay on one side.
    labels = Labels.of(table.texts(column), table.stated_missing)
    if "" in labels.names:
        is_missing = labels.codes == labels.names.index("")
        raise ValueError(
            f"{table.cell_place(int(is_missing.argmax()), column)} is empty, but --group needs a "
            "value in every row. If a group is only named where it starts, pass --carry-forward"
        )
    return Groups(table.names[column], labels)


def _clocks(table: Table, roles: dict[int, Role]) -> dict[str, Array]:
    """Dates as text sort well enough: whatever their format, each day's rows come together."""
    clocks = {}
    for n, role in roles.items():
        if role.is_clock or has_word(role.name, TIME_WORDS):
            is_text = np.isinf(numbers := table.numbers(n)).any()
            clocks[role.name] = np.array(table.texts(n), object) if is_text else numbers
    return clocks


def _cross_validation(columns: Columns, split: Split, count: int | None) -> CrossValidation | None:
    rows, splitter = np.arange(len(columns.truth)), split.splitter
    has_few_groups = isinstance(splitter, InGroups) and splitter.count(rows) <= _MOST_GROUPS_TO_FOLD
    if not (
        count or len(rows) <= _MOST_ROWS_TO_FOLD or has_few_groups or split.method == "stretches"
    ):
        return None
    folds = splitter.folds(rows, min(count or _FOLDS, len(rows)))
    crossed = CrossValidation(columns, split, folds, 1)
    if len(crossed) < 2:
        return None
    training_rows = len(rows) - len(rows) // len(crossed)
    return crossed if count else replace(crossed, stride=1 + training_rows // _MOST_FOLD_ROWS)


def _with_test(
    dataset: Dataset, columns: Columns, table: Table, groups: Groups | None, seed: int
) -> Dataset:
    test = second_table.read_columns(table, columns)
    rows = np.arange(len(table))
    part = test.part(dataset.features, rows)
    notes = [*table.notes, *second_table.differences(test, part, dataset)]
    own_groups = None
    if groups and groups.column and (column := table.find(groups.column)) is not None:
        own_groups = _groups(table, column)
        assert own_groups is not None
        shared = own_groups.labels[own_groups.labels.places_in(groups.labels.present()) >= 0]
        if len(shared):
            notes.append(f"Training has its group(s) {listed(shared.present())} too.")
    is_log = dataset.split.method == "stretches"
    splitter = choose_split(
        test.inputs, test.truth, {}, None, "stretches" if is_log else None, seed
    ).splitter
    if own_groups:
        strata = np.zeros(len(rows), int)
        splitter = InGroups(own_groups.labels.codes, strata, np.random.default_rng(seed), splitter)
    return replace(
        dataset,
        holdout=part,
        test_name=str(table.path),
        blocks=splitter.blocks(rows),
        notes=[*dataset.notes, *(f"{table.path}: {note}" for note in notes)],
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
        detail = listed([name or "(missing)" for name in feature.names])
        if others := np.count_nonzero(role.values.counts()) - feature.width:
            detail += f"; {others:,} rare ones count as unseen"
        return ColumnUse(role.name, "category", detail)
    detail = f"{feature.low:.6g} to {feature.high:.6g}"
    if missing := np.count_nonzero(np.isnan(np.asarray(role.values))):
        detail += f"; {missing:,} missing value(s) filled with {feature.fill:.6g}"
    return ColumnUse(role.name, "number", detail)
