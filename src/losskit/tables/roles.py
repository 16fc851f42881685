"""Decide what one column is for."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from losskit._types import Array
from losskit.tables.drift import DRIFT, ROW_NUMBER
from losskit.tables.encoding import Column
from losskit.tables.labels import Labels, Settled, fold, label_key, settle
from losskit.tables.names import IDENTIFIER_NAME, TIME_WORDS, as_typed, has_word, listed
from losskit.tables.numerals import is_numeral
from losskit.tables.table import Table

MOST_CLASSES = 1000
# Up to this many whole numbers are taken for classes.
_MOST_NUMBERED_CLASSES = 20
# With up to this many names, a column is a category however few rows there are.
_FEW_NAMES = 12
_CONSTANT, _TIME = "the same in every row", "a date or time"

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIMESTAMP = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d[-/.] ?\d\d?[-/.] ?\d{4}|\d[-/]\d\d?[-/]\d\d|\d\d\.\d\d\.\d\d"
    rf"|\d\d:\d\d|\d:\d\d[: ]|\d[-. ]+{_MONTH}[-, ]+\d|{_MONTH} \d+\w*,? \d"
)

# What the user has said of a column's similar spellings, if anything.
SpellingRule: TypeAlias = Literal["keep", "merge"] | None


class Role(NamedTuple):
    """A column's values as an input, or else why it is left out."""

    name: str
    values: Column | None
    reason: str = ""

    @property
    def is_clock(self) -> bool:
        """Whether the column is left out because it tells when a row was written."""
        return self.reason in (_TIME, DRIFT, ROW_NUMBER)


def chosen_columns(table: Table, choices: Iterable[str]) -> set[int]:
    """From names, numbers and ranges such as 25-28, singly or with commas between them."""
    columns: set[int] = set()
    for choice in choices:
        for part in [choice] if table.find(choice) is not None else choice.split(","):
            span = re.fullmatch(r"(\d+)-(\d+)", part.strip()) if table.find(part) is None else None
            first, last = sorted(map(table.column, span.groups() if span else [part.strip()] * 2))
            columns.update(range(first, last + 1))
    return columns


def spellings(table: Table, column: int) -> Labels:
    """A column's labels as written, for `places_in` to match by a model's rule."""
    return Labels.as_written(table.texts(column), table.stated_missing)


def input_role(
    table: Table, column: int, is_chosen: bool, is_category: bool, rule: SpellingRule
) -> Role:
    """A column that the user chose is not left out on suspicion. Notes go to the table."""
    name, numbers = table.names[column], table.numbers(column)
    finite, texts = numbers[np.isfinite(numbers)], int(np.isinf(numbers).sum())
    if not finite.size + texts and rule != "keep":
        return Role(name, None, "empty")
    trusted = is_chosen or is_category or rule == "keep"
    is_category |= rule == "keep" or (not rule and not texts and _has_versions(table, column))
    labels = table.labels(column) if texts or is_category else None
    # pandas and R write their row labels under no name.
    is_index = column == 0 and not table.is_named[0] and any(table.is_named)
    if not trusted and (is_index or IDENTIFIER_NAME.search(name)):
        distinct = len(np.unique(finite)) if labels is None else len(labels.present())
        if 2 * distinct > len(table) and np.all(finite % 1 == 0):
            return Role(name, None, "an identifier")

    if labels is not None and (is_category or not _is_numeric(labels, numbers)):
        names = labels.present()
        sample = names[:: 1 + len(names) // 200]
        if not trusted and 2 * sum(bool(_TIMESTAMP.search(fold(n))) for n in sample) > len(sample):
            return Role(name, None, _TIME)
        if not trusted and len(names) > max(_FEW_NAMES, (finite.size + texts) / 2):
            return Role(name, None, f"free text or an identifier, such as {names[0][:30]!r}")
        _note_spellings(table, name, settled := _settled(table, column, rule))
        if np.count_nonzero(settled.labels.counts()) == 1:
            return Role(name, None, _CONSTANT)
        return Role(name, settled.labels)

    if not trusted and _is_timestamp(name, finite):
        return Role(name, None, _TIME)
    hint = ". For a column of categories pass --category, or leave it out with --drop"
    return number_role(name, table.checked_numbers(column, hint))


def number_role(name: str, numbers: Array) -> Role:
    return Role(name, None, _CONSTANT) if numbers.min() == numbers.max() else Role(name, numbers)


def _is_numeric(labels: Labels, values: Array) -> bool:
    """Whether a column with some text is one of numbers, with dirty cells."""
    words = [name for name in labels.present()[:1000] if not is_numeral(name)]
    finite = values[np.isfinite(values)]
    numbers, texts = finite.size, int(np.isinf(values).sum())
    if not words or numbers >= 9 * texts or 4 * np.count_nonzero(finite % 1) > texts:
        return True
    # Codes such as ticket numbers have many different words, and a broken sensor has few.
    many_numbers = len(labels.present()) - len(words) > _FEW_NAMES
    return len(words) <= _FEW_NAMES and (numbers > texts or many_numbers)


def _is_timestamp(name: str, numbers: Array) -> bool:
    # Dates as 20240131 or as a spreadsheet's day numbers, and Unix times.
    least = 20_000 if "date" in fold(name) else 1e7
    return "timestamp" in fold(name) or (
        has_word(name, TIME_WORDS) and numbers.min(initial=np.inf) > least
    )


def _has_versions(table: Table, column: int) -> bool:
    """Whether a column of a few numbers holds both of a pair like 3.1 and 3.10."""
    numbers = table.numbers(column)
    distinct = np.unique(numbers[np.isfinite(numbers)])
    if len(distinct) > _MOST_NUMBERED_CLASSES or np.all(distinct % 1 == 0):
        return False
    keys = [label_key(first)[1] for first, *_ in settle(spellings(table, column)).rivals]
    return any(not isinstance(key, str) and key != int(key) for key in keys)


def _settled(table: Table, column: int, rule: SpellingRule) -> Settled:
    written = spellings(table, column)
    return Settled(written, [], [], []) if rule == "keep" else settle(written, rule == "merge")


def _note_spellings(table: Table, name: str, settled: Settled) -> None:
    if folded := settled.folded:
        shown = [f"{stray!r} as {into!r} in {rows:,} row(s)" for stray, into, rows in folded[:5]]
        more = f", and {len(folded) - 5:,} more spellings" if len(folded) > 5 else ""
        table.notes.append(
            f"In {name!r}, read {', '.join(shown)}{more}. To keep them apart, pass --keep-labels."
        )
    if settled.rivals:
        table.notes.append(
            f"In {name!r}, {listed(settled.rivals[0])} are different categories. "
            "If they are one, pass --merge-labels."
        )
    if settled.doubtful:
        table.notes.append(
            f"In {name!r}, {listed(settled.doubtful)} is a category. "
            "If it is a missing value, pass --missing."
        )


def target_values(
    table: Table, column: int, task: str | None, rule: SpellingRule
) -> tuple[Column, str]:
    """Classes or numbers, and why. Rows that have no target are left out of the table."""
    numbers = table.numbers(column)
    has_text = bool(np.isinf(numbers).any())
    if task is None and has_text and not _is_numeric(table.labels(column), numbers):
        reason = "it holds names"
    elif task is None and (rule == "keep" or (not rule and _has_versions(table, column))):
        reason = "it holds labels"
    elif task == "classification":
        reason = "as asked"
    else:
        hint = ". If the column holds classes, pass --task classification"
        present = ~np.isnan(numbers := table.checked_numbers(column, hint))
        distinct = np.unique(numbers[present])
        few = len(distinct) <= min(_MOST_NUMBERED_CLASSES, max(present.sum() // 3, 2))
        if len(distinct) > 1 and not (task is None and few and np.all(distinct % 1 == 0)):
            table.leave_out(~present, "no target")
            return numbers[present], f"it holds {len(distinct):,} different numbers"
        reason = f"it holds only {len(distinct)} whole numbers"
    return _classes(table, column, rule), reason


def _classes(table: Table, column: int, rule: SpellingRule) -> Labels:
    name, settled = table.names[column], _settled(table, column, rule)
    classes = settled.labels.present()
    places = settled.labels.places_in(classes)
    rows = np.count_nonzero(places >= 0)
    if not rows:
        raise ValueError(f"{table.path} has no row with a value for {name!r}")
    if len(classes) > MOST_CLASSES or len(classes) > max(_MOST_NUMBERED_CLASSES, rows / 2):
        raise ValueError(
            f"{name!r} has {len(classes):,} classes in {rows:,} rows, and the limit is "
            f"{MOST_CLASSES:,}, with two rows each on average: is it the right column, or should "
            "it be numbers?"
        )
    keep, merge = (f"--{rule}-labels {as_typed(name)}" for rule in ("keep", "merge"))
    settled.refuse_doubts(repr(name), keep, merge, "pass --missing {}".format)
    if len(classes) == 1:
        raise ValueError(f"{name!r} is {classes[0]!r} in every row: add rows with other values")
    _note_spellings(table, name, settled)
    table.leave_out(places < 0, "no target")
    return Labels(classes, places[places >= 0])
