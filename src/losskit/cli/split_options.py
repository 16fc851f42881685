"""The options that choose the rows on which `train` and `compare` score, and their checks."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

from typer import Option

from losskit.cli.options import table_path
from losskit.tables.dialect import Dialect

if TYPE_CHECKING:
    from losskit.experiments.chosen_loss import ChosenLoss
    from losskit.experiments.dataset import Choices, Dataset

Targets = Annotated[
    list[str] | None,
    Option(
        "--target", metavar="COLUMN", help="The true answers: a name, a number from 1, or 'last'."
    ),
]
Test = Annotated[
    Path | None,
    Option(
        metavar="FILE", parser=table_path, help="Score on this table, and train on all of DATA."
    ),
]
Group = Annotated[
    str | None,
    Option(metavar="COLUMN", help="Keep each match, person or device on one side of the split."),
]
Split = Annotated[
    Literal["auto", "random", "stretches", "groups"],
    Option(help="What to hold out: rows at random, stretches of a log, or groups or files."),
]
Holdout = Annotated[
    float | None,
    Option(min=0, max=0.9, help="Score on just this fraction of the rows, with no folds."),
]
Folds = Annotated[
    int | None,
    Option(min=2, max=100, help="Cross-validate in this many folds. 5 for small tables and logs."),
]


class Scoring(NamedTuple):
    test: Test
    group: Group
    split: Split
    holdout: Holdout
    folds: Folds


def only_target(targets: list[str] | None, data: list[Path] | None) -> str:
    from losskit.cli import arguments

    if targets and len(targets) > 1:
        raise ValueError(
            f"--target is given {len(targets)} times, but a model predicts one column: train one "
            "model for each, and --drop the other targets"
        )
    return arguments.target(targets[0] if targets else None, data)


def load_dataset(
    data: list[Path] | None,
    example: str | None,
    dialect: Dialect,
    choices: "Choices",
    options: Scoring,
    seed: int,
    always_holds_out: bool = False,
    loss: "ChosenLoss | None" = None,
) -> "Dataset":
    from losskit.cli import arguments
    from losskit.experiments.dataset import Splitting, prepare

    test, group, split, holdout, folds = options
    ways = {"--test": test, "--holdout": holdout, "--folds": folds}
    if len(given := [name for name, value in ways.items() if value is not None]) > 1:
        raise ValueError(f"{' and '.join(given)} each choose the rows to score on: pass only one")
    if group is not None and split not in ("auto", "groups"):
        raise ValueError(f"--split {split} would part the rows of a --group: pass only one of them")
    if test and any(path.resolve() == test.resolve() for path in data or ()):
        raise ValueError(
            f"{test} is both DATA and --test, and rows that were trained on are no test"
        )

    table = arguments.table(data, example, dialect, [choices.target])
    expected = [table.names[table.column(choices.target)]]
    second = None if test is None else arguments.table([test], None, dialect, expected)
    method = None if split == "auto" else split
    splitting = Splitting(method, group, folds, second, always_holds_out)
    return prepare(table, choices, holdout, seed, splitting, loss)
