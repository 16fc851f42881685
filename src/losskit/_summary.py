"""Results in words and tables, for the terminal and the reports alike."""

from typing import NamedTuple


class Grid(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    # Columns from this one on hold figures.
    first_figure: int


# Paragraphs and tables.
Summary = list[str | Grid]


def percent(fraction: float | None) -> str:
    """With one decimal, or as many more as keep it from rounding to 0% or 100%."""
    return "-" if fraction is None else _short_of_the_ends(fraction, 1, "%")


def proportion(fraction: float | None) -> str:
    """Like `percent`, for a figure such as ROC AUC that is written from 0 to 1."""
    return "-" if fraction is None else _short_of_the_ends(fraction, 4, "f")


def _short_of_the_ends(fraction: float, decimals: int, kind: str) -> str:
    ends = (0, 100) if kind == "%" else (0, 1)
    while True:
        text = f"{fraction:.{decimals}{kind}}"
        if not 0 < fraction < 1 or float(text.removesuffix("%")) not in ends:
            return text
        decimals += 1
