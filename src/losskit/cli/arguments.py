"""Turn arguments into tables, layer sizes and checked paths."""

import os
from collections.abc import Collection, Sequence
from pathlib import Path
from types import ModuleType

from losskit._extras import require
from losskit.experiments.examples import example_table
from losskit.tables.dialect import Dialect
from losskit.tables.reading import read_table
from losskit.tables.table import Table


def table(
    data: Sequence[Path] | None,
    example: str | None,
    dialect: Dialect,
    expected: Collection[str],
) -> Table:
    if data and example is None:
        return read_table(data, dialect, expected)
    if data or example is None:
        raise ValueError("give either a DATA file or an example, such as --example game-pieces")
    return example_table(example)


def target(given: str | None, data: Sequence[Path] | None) -> str:
    if given is None and data:
        raise ValueError(
            "say which column holds the true answers with --target: a name, a number, or 'last'"
        )
    return "last" if given is None else given


def layer_sizes(text: str) -> list[int]:
    words = [] if text.strip().lower() in ("none", "0") else text.replace(",", " ").split()
    if not all(word.isdecimal() for word in words):
        raise ValueError(f"--hidden is {text!r}, but must be like 32 or 32,16, or none")
    return [*map(int, words)]


def check_momentum(momentum: float, optimizer: str) -> None:
    if momentum and optimizer != "sgd":
        raise ValueError("--momentum is for --optimizer sgd: Adam has a momentum of its own")


def check_outputs(outputs: Sequence[Path | None], inputs: Sequence[Path | None]) -> None:
    """Refuse before the work is done, not after."""
    taken = [path for path in inputs if path is not None]
    for path in filter(None, outputs):
        if path == Path("-"):
            raise ValueError("only predict can write to standard output: name a file, not -")
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.is_file() and other.exists() and path.samefile(other)
            ):
                raise ValueError(f"writing {path} would replace {other}: choose another name")
        if path.is_dir():
            raise ValueError(f"{path} is a folder: name a file")
        if not (os.access(path, os.W_OK) if path.exists() else os.access(path.parent, os.W_OK)):
            raise ValueError(f"{path} cannot be written: is it read-only, or its folder missing?")
        taken.append(path)


def reports() -> ModuleType:
    require("--report", "plot", "bokeh")
    from losskit.plots import reports

    return reports
