"""The options of reading a table, declared once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from losskit.cli import options
from losskit.tables.dialect import BLANKS, Dialect, is_workbook

_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "spaces": BLANKS, "space": BLANKS}


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of `_dialect` in the place of its parameter `dialect`."""
    own, added = inspect.signature(command), inspect.signature(_dialect).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, declared in own.parameters.items()
        for parameter in (added.values() if name == "dialect" else [declared])
    ]

    @functools.wraps(command)
    def run(**arguments: object) -> None:
        dialect = _dialect(**{name: arguments.pop(name) for name in added})  # type: ignore[arg-type]
        files = [*_as_list(arguments["data"]), *_as_list(arguments.get("test"))]
        if dialect.sheet is not None and not any(is_workbook(Path(file)) for file in files):
            raise ValueError("--sheet is for .xlsx files")
        targets = tuple(_as_list(arguments.get("target")))
        command(**arguments, dialect=replace(dialect, targets=targets))

    run.__signature__ = own.replace(parameters=parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _as_list(given: object) -> list[str]:
    """An argument that may be absent, single or repeated."""
    return [*map(str, given if isinstance(given, list) else [] if given is None else [given])]


def _dialect(
    encoding: options.Encoding = "utf-8",
    separator: options.Separator = None,
    decimal: options.Decimal = None,
    header: options.Header = None,
    missing: options.Missing = None,
    sheet: options.Sheet = None,
    skip_bad_rows: options.SkipBadRows = False,
    carry_forward: options.CarryForward = None,
) -> Dialect:
    if separator is not None:
        separator = _SEPARATOR_NAMES.get(separator, separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise ValueError(
                f"--separator is {separator!r}, but must be one character, tab or spaces"
            )
    return Dialect(
        encoding,
        separator,
        decimal,
        header,
        (*(missing or ()),),
        sheet,
        skip_bad_rows,
        carry_forward,
    )
