"""Numbers as people and spreadsheets write them. The patterns suit both Python and DuckDB."""

import re
from collections.abc import Iterable

from losskit.tables.dialect import Mark

# What a spreadsheet shows for a formula that fails: Excel's, then LibreOffice's and Google's own.
_ERRORS = (
    "#div/0! #n/a #name? #null! #num! #ref! #value! #spill! #calc! #field! #blocked! #connect! "
    "#busy! #unknown! #getting_data #python! err:502 err:522 #error!"
)
GAPS = frozenset({"", "?", "na", "n/a", "<na>", "nan", "null", "\\n", *_ERRORS.split()})
# These can be the names of classes, but never numbers.
NUMERIC_GAPS = GAPS | {"none", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}", "-nan"}

_SPACES = " \t\u00a0\u202f\u2009\u200b"
_DECORATION = f"[$€£¥][{_SPACES}]?|[{_SPACES}]?[$€£¥%]"
_GROUPING = f"{_SPACES}'\u2019"
_AMBIGUOUS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"


def _pattern(decimal: str, thousands: str) -> str:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{thousands}{_GROUPING}]\d{{3}})+)"
    return rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?"


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}
_MATCHERS = {mark: re.compile(pattern, re.ASCII).fullmatch for mark, pattern in _PATTERNS.items()}
_UNDECORATED = re.compile(r"[\d.,eE+-]*\d").fullmatch
# Accounts write a negative number as (5) or 5-.
_ACCOUNTING = r"^(?:\(([^+-].*)\)|([^+-].*)-)$"


def _possible_marks(cell: str) -> list[str]:
    bare = cell
    if not _UNDECORATED(cell):
        bare = re.sub(_DECORATION, "", cell.strip(_SPACES).replace("\N{MINUS SIGN}", "-"))
        bare = re.sub(_ACCOUNTING, r"-\1\2", bare)
    return [mark for mark, matches in _MATCHERS.items() if matches(bare)]


def is_numeral(cell: str) -> bool:
    return bool(_possible_marks(cell))


def shown_mark(cells: Iterable[str]) -> Mark | None:
    """The decimal mark that most of the cells that leave no doubt have."""
    marks = [found[0] for found in map(_possible_marks, set(cells)) if len(found) == 1]
    return None if not marks else "," if 2 * marks.count(",") > len(marks) else "."


def is_ambiguous(cell: str) -> bool:
    return re.fullmatch(_AMBIGUOUS, re.sub(_DECORATION, "", cell.strip())) is not None


def number_sql(column: str, mark: Mark, assume_point: bool, missing: Iterable[str]) -> str:
    """SQL for a text column's numbers: NaN for one of `missing`, and infinity for anything else.

    `assume_point` reads 1.234 as Python does, whatever the mark.
    """
    cell = f"trim({column}, {quoted(_SPACES)})"
    bare = f"regexp_replace(replace({cell}, '\N{MINUS SIGN}', '-'), '{_DECORATION}', '', 'g')"
    bare = rf"regexp_replace({bare}, '{_ACCOUNTING}', '-\1\2')"
    divisor = f"if(suffix({cell}, '%'), 100, 1)"
    cases = []
    if mark == "." or assume_point:
        cases.append(f"{_is_plain(column)} THEN {column}::DOUBLE")
    if mark == ",":
        swapped = f"replace({column}, ',', '.')"
        cases.append(f"{_is_plain(swapped)} AND NOT contains({column}, '.') THEN {swapped}::DOUBLE")
    spelling = quoted(f"(?i)[{_SPACES}]*({'|'.join(map(re.escape, sorted(missing)))})[{_SPACES}]*")
    cases.append(f"{column} IS NULL OR regexp_full_match({column}, {spelling}) THEN 'nan'::DOUBLE")
    # Words, dates and times skip the slow tests below.
    cases.append(f"regexp_matches({column}, '(?i)[a-df-z:/]|\\d-\\d') THEN 'inf'::DOUBLE")
    if mark == "?":
        cases.append(f"regexp_full_match({bare}, '{_AMBIGUOUS}') THEN 'inf'::DOUBLE")
    for decimal in ".," if mark == "?" else mark:
        grouping = quoted(("," if decimal == "." else ".") + _GROUPING)
        digits = f"replace(translate({bare}, {grouping}, ''), ',', '.')"
        matches = f"regexp_full_match({bare}, {quoted(_PATTERNS[decimal])})"
        cases.append(f"{matches} THEN coalesce(TRY_CAST({digits} AS DOUBLE), 'inf') / {divisor}")
    return f"CASE WHEN {' WHEN '.join(cases)} ELSE 'inf'::DOUBLE END"


def plain_number_sql(column: str, mark: Mark = ".") -> str:
    """A quicker `number_sql`, which gives infinity for all but empty cells and bare numbers."""
    if mark == ",":
        column = f"translate({column}, ',.', '._')"
    plain = f"if(contains({column}, '_'), NULL, TRY_CAST({column} AS DOUBLE))"
    return f"coalesce({plain}, if({column} <> '', 'inf', 'nan')::DOUBLE)"


def _is_plain(text: str) -> str:
    # DuckDB would read 1_2 as 12.
    return f"TRY_CAST({text} AS DOUBLE) IS NOT NULL AND NOT contains({text}, '_')"


def quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
