"""Split the lines of a text table into records, and find the separator that does so."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

from losskit.tables.dialect import BLANKS
from losskit.tables.numerals import is_numeral

# No more lines than this are searched for a closing quote.
LONGEST_QUOTE = 1000
# Ties go to the earlier one, since a comma may also be a decimal mark.
_SEPARATORS = ("\t", ";", "|", ",")
_ENOUGH_AGREEMENT = 0.5
_QUOTED_OR_BLANKS = re.compile(r'("(?<!\S")[^"\n]*")|[ \t]+')


class Record(NamedTuple):
    line: int
    cells: list[str]
    has_open_quote: bool = False

    @property
    def filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)


def with_tabs(text: str) -> str:
    """Lines whose cells are separated by blanks, with one tab for each run of them."""
    lines = text.split("\n")
    if '"' not in text:
        return "\n".join("\t".join(line.split()) for line in lines)
    return "\n".join(_QUOTED_OR_BLANKS.sub(lambda m: m[1] or "\t", line.strip()) for line in lines)


def records(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[Record]:
    """A quote that is never properly closed spoils its own line, and no other."""
    if separator == BLANKS:
        lines, separator = map(with_tabs, lines), "\t"
    rest, ahead, number = iter(lines), deque[str](), first_line

    def parse(some: Iterable[str], strict: bool = False) -> tuple[list[str], int]:
        reader = csv.reader(some, delimiter=separator, skipinitialspace=True, strict=strict)
        return next(reader), reader.line_num

    while line := ahead.popleft() if ahead else next(rest, ""):
        if '"' not in line:
            cells = line.removesuffix("\n").split(separator) if line != "\n" else []
            yield Record(number, cells)
            number += 1
            continue
        try:
            # A second line is taken only if the first ends inside quotes.
            cells, taken = parse([line, "\n"])
            if taken > 1:
                ahead.extend(islice(rest, LONGEST_QUOTE - len(ahead)))
                cells, taken = parse(chain([line], ahead), strict=True)
            yield Record(number, cells)
        except csv.Error:
            taken = 1
            yield Record(number, line.removesuffix("\n").split(separator), has_open_quote=True)
        for _ in range(taken - 1):
            ahead.popleft()
        number += taken


def usual_width(sample: list[Record]) -> int:
    """The commonest number of cells in a record, where ties go to the wider."""
    widths = Counter(len(record.cells) for record in sample if record.filled)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def find_separator(lines: list[str]) -> str:
    """The one that cuts the most lines into the same number of cells."""

    def merit(separator: str) -> tuple[float, int]:
        sample = [record for record in records(lines, separator) if record.filled]
        width = usual_width(sample)
        fitting = [record for record in sample if len(record.cells) == width > 1]
        numerals = sum(is_numeral(cell) for r in islice(reversed(fitting), 5) for cell in r.cells)
        return len(fitting) / max(len(sample), 1), numerals

    merits = {separator: merit(separator) for separator in (*_SEPARATORS, BLANKS)}
    # A title that happens to hold as many commas as a row must not tip the balance.
    agreeing = [s for s in _SEPARATORS if merits[s][0] > _ENOUGH_AGREEMENT]
    if not agreeing:
        best = max(merits, key=lambda separator: merits[separator][0])
        return best if merits[best][0] else ","
    best = max(agreeing, key=lambda separator: (merits[separator][1], merits[separator][0]))
    spaces_too = merits[BLANKS][0] >= merits[best][0] and merits[BLANKS][1] > 2 * merits[best][1]
    return BLANKS if best == "\t" and spaces_too else best
