"""Write one sheet of an Excel workbook as CSV, with a line for each of its rows."""

import csv
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path
from typing import IO

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from losskit.tables import limits
from losskit.tables.header import MOST_TITLE_ROWS
from losskit.tables.labels import fold
from losskit.tables.names import listed

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d+)"[^>]*(?<!/)>')
_SHARED_TEXT = re.compile(rb' t="s"[^>]*>\s*<(?:\w+:)?v>(\d+)')
_TEXT_END = re.compile(rb"</(?:\w+:)?si>|<(?:\w+:)?si/>")
_CHUNK_BYTES = 1 << 20


def write_sheet(path: Path, name: str | None, expected: Collection[str], out: IO[str]) -> list[str]:
    """Returns notes. Without a `name`, the sheet is the only one with the `expected` columns."""
    try:
        _check_size(path)
        with CalamineWorkbook.from_path(path) as workbook:
            sheet, is_only = _chosen_sheet(workbook, name, expected)
    except (zipfile.BadZipFile, zlib.error, CalamineError) as error:
        raise ValueError(
            f"it is no .xlsx workbook, or is damaged, or has a password ({error})"
        ) from None
    if sheet.start is None:
        raise ValueError(f"the sheet {sheet.name!r} is empty")
    limits.check_cells(sheet.height, sheet.width)
    csv.writer(out, lineterminator="\n").writerows(_rows(sheet, sheet.start[1]))
    return [] if is_only else [f"Read the sheet {sheet.name!r}. --sheet picks another."]


def _rows(sheet: CalamineSheet, first_column: int) -> Iterator[list[str]]:
    """From the sheet's first row and its first column in use. Merged cells repeat downwards."""
    merged_from = defaultdict[int, dict[int, int]](dict)
    for (top, left), (bottom, right) in sheet.merged_cell_ranges:
        if left == right and 0 <= left - first_column < sheet.width:
            merged_from[top][left - first_column] = bottom
    # By column, the last row of the cells that are merged there.
    ends, above = dict[int, int](), list[str]()
    for number, row in enumerate(sheet.iter_rows()):
        cells = [*map(_as_text, row)]
        for column, end in ends.items():
            if number <= end:
                cells[column] = above[column]
        ends |= merged_from.get(number, {})
        yield (above := cells)


def _as_text(cell: object) -> str:
    """A cell's value, whatever format shows it. An error such as #DIV/0! arrives as ""."""
    if isinstance(cell, timedelta):
        cell = cell.total_seconds()
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    if isinstance(cell, bool):
        return str(cell).upper()
    return " ".join(str(cell).splitlines())


def _chosen_sheet(
    workbook: CalamineWorkbook, name: str | None, expected: Collection[str]
) -> tuple[CalamineSheet, bool]:
    """The sheet, and whether there was no other to choose."""
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if name is not None:
        choices = {str(number): title for number, title in enumerate(visible, 1)}
        choices |= {fold(sheet.name): sheet.name for sheet in sheets}
        if fold(name) not in choices:
            raise ValueError(f"it has no sheet {name!r}. It has {listed(visible, 12)}.")
        return workbook.get_sheet_by_name(choices[fold(name)], load_merged_cells=True), True
    filled, fitting, best = [], [], None
    for title in visible:
        sheet = workbook.get_sheet_by_name(title, load_merged_cells=True)
        if sheet.start is None:
            continue
        filled.append(title)
        if fits := _has_columns(sheet, expected):
            fitting.append(title)
        if fits or best is None:
            best = sheet
    if best is None:
        raise ValueError("it is empty")
    if len(filled) > 1 and len(fitting) != 1:
        raise ValueError(
            f"it has several sheets, {listed(fitting or filled, 12)}: choose one with --sheet"
        )
    return best, len(filled) == 1


def _has_columns(sheet: CalamineSheet, names: Collection[str]) -> bool:
    rows = sheet.to_python(nrows=MOST_TITLE_ROWS)
    return any({*map(fold, names)} <= {fold(_as_text(cell)) for cell in row} for row in rows)


def _check_size(path: Path) -> None:
    """Calamine aborts the process if memory runs out, so measure first what it would allocate.

    That is the rectangle around a sheet's cells, and a copy of a shared text for each use of it.
    """
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        size = sum(member.file_size for member in members)
        limits.check_bytes(size, limits.MOST_WORKBOOK_BYTES)
        lengths: list[int] = []
        for member in members:
            if member.filename.lower().endswith("sharedstrings.xml"):
                lengths = _text_lengths(_chunks(archive, member))
        for member in members:
            rows = columns = 0
            for chunk in _chunks(archive, member) if member.filename.endswith(".xml") else ():
                if cells := _FILLED_CELL.findall(chunk):
                    rows = max(rows, int(cells[-1][1]))
                    columns = max(columns, *map(_column_number, {cell[0] for cell in cells}))
                if rows * columns > limits.MOST_SHEET_CELLS:
                    raise ValueError(
                        f"a sheet reaches row {rows:,} and column {columns:,}, and the limit is "
                        f"{limits.MOST_SHEET_CELLS:,} cells: delete any stray cell, or use CSV"
                    )
                uses = map(int, _SHARED_TEXT.findall(chunk))
                size += sum(lengths[index] for index in uses if index < len(lengths))
                limits.check_bytes(size, limits.MOST_WORKBOOK_BYTES)


def _chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
    """A member's XML, cut before closing tags, which no pattern above spans."""
    with archive.open(member) as file:
        rest = b""
        while block := file.read(_CHUNK_BYTES):
            block = rest + block
            cut = block.rfind(b"</", 1) % (len(block) + 1)
            yield block[:cut]
            rest = block[cut:]
        yield rest


def _text_lengths(chunks: Iterator[bytes]) -> list[int]:
    lengths = [0]
    for chunk in chunks:
        continued, *others = map(len, _TEXT_END.split(chunk))
        lengths[-1] += continued
        lengths += others
    return lengths


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**n for n, letter in enumerate(reversed(letters)))
