"""Open a text file, a compressed one, a workbook or standard input as lines of text."""

import gzip
import io
import os
import sys
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, BinaryIO

from losskit.tables import limits
from losskit.tables.dialect import STANDARD_INPUT, Dialect, is_parquet, is_workbook
from losskit.tables.records import LONGEST_QUOTE

_NOT_TEXT = {".xls", ".xlsb", ".ods", ".numbers", ".json", ".safetensors", ".wpilog"}
_ARCHIVES = {".zip", ".tar", ".tgz", ".7z", ".bz2", ".xz", ".zst"}
# After this many characters, the rest of a file is taken to be like them.
_ENOUGH_TO_PROJECT = 1 << 26


class Text:
    """Hands out whole lines, and counts them."""

    def __init__(self, file: IO[str], stored: BinaryIO | None, notes: list[str]) -> None:
        """`stored` is the file on disk, whose position tells how much of it has been read."""
        self.notes, self._file, self._stored = notes, file, stored
        self.characters = self.lines = 0

    def read(self, size: int) -> str:
        """At least `size` characters, which end with a line and outside quotes."""
        parts = [self._file.read(size)]
        parts.append("" if parts[0].endswith("\n") else self._line())
        quotes = sum(part.count('"') for part in parts if '"' in part)
        while quotes % 2 and len(parts) < LONGEST_QUOTE and (line := self._line()):
            parts.append(line)
            quotes += line.count('"')
            if (size := size + len(line)) > 2 * limits.LONGEST_LINE:
                break
        # A power cut can leave zeros at the end of a log.
        run = "".join(parts).rstrip("\0")
        self.characters += len(run)
        self.lines += run.count("\n")
        return run

    def projected(self, count: int) -> float:
        """What a count of the text so far will come to by the end, as far as can be told."""
        if self._stored is None or self.characters < _ENOUGH_TO_PROJECT:
            return count
        return count * os.fstat(self._stored.fileno()).st_size / self._stored.tell()

    def _line(self) -> str:
        if len(line := self._file.readline(limits.LONGEST_LINE + 1)) > limits.LONGEST_LINE:
            raise ValueError(
                f"a line has more than the limit of {limits.LONGEST_LINE:,} characters"
            )
        return line


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def opened(path: Path, dialect: Dialect, expected: Collection[str]) -> Iterator[Text]:
    inner = Path(path.stem) if is_compressed(path) else path
    if inner.suffix.lower() in _NOT_TEXT:
        raise ValueError(f"{inner.suffix} files cannot be read: save the table as CSV or .xlsx")
    if inner.suffix.lower() in _ARCHIVES or (
        inner != path and (is_workbook(inner) or is_parquet(inner))
    ):
        raise ValueError("unpack it first: of compressed files, only text in .gz can be read")
    try:
        with (
            _sheet(path, dialect.sheet, expected)
            if is_workbook(path)
            else _decoded(path, dialect.encoding)
        ) as text:
            yield text
    except UnicodeError:
        raise ValueError(
            f"it is not {dialect.encoding} text: name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16"
        ) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ValueError(f"it is no gzip file, or is damaged or cut off ({error})") from None


@contextmanager
def _sheet(path: Path, name: str | None, expected: Collection[str]) -> Iterator[Text]:
    from losskit.tables.workbooks import write_sheet

    with TemporaryFile("w+", encoding="utf-8", newline="\n") as copy:
        notes = write_sheet(path, name, expected, copy)
        copy.seek(0)
        yield Text(copy, None, notes)


@contextmanager
def _decoded(path: Path, encoding: str) -> Iterator[Text]:
    if path == STANDARD_INPUT and sys.stdin is None:
        raise ValueError("it is closed")
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else path.open("rb") as stored:
        binary = gzip.GzipFile(fileobj=stored) if is_compressed(path) else stored
        try:
            file = io.TextIOWrapper(binary, encoding)
        except LookupError:
            raise ValueError(f"there is no text encoding called {encoding!r}") from None
        try:
            yield Text(file, stored if path.is_file() else None, [])
        finally:
            # Closing the wrapper would close standard input.
            file.detach()
