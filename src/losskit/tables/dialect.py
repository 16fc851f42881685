"""The options of reading a table. This module imports nothing slow, so that help is quick."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

# The decimal mark. With "?" it is unknown, and 1,234 and 1.234 cannot be read.
Mark: TypeAlias = Literal[".", ",", "?"]

# The separator that stands for any run of spaces and tabs.
BLANKS = " "
STANDARD_INPUT = Path("<stdin>")


@dataclass(frozen=True)
class Dialect:
    """What a user can say about a file. None leaves it to be found out."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: Mark | None = None
    header: bool | None = None
    # Further spellings of a missing value.
    missing: tuple[str, ...] = ()
    # A workbook's sheet, by name or by number from 1.
    sheet: str | None = None
    skip_bad_rows: bool = False
    # Whether an empty cell repeats the reading above it. With None, a log of changes is refused.
    carry_forward: bool | None = None
    # The columns of true answers. Measurements among them are never carried forward.
    targets: tuple[str, ...] = ()
    # Whether 1.234 is ambiguous whatever the file looks like.
    doubts_points: bool = False


def is_parquet(path: Path) -> bool:
    return path.suffix.lower() in (".parquet", ".pq")


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


def unit_of(path: Path) -> str:
    """What a file's rows are counted in."""
    return "row" if is_parquet(path) or is_workbook(path) else "line"
