"""Notes on rows that were left out, which add up over the pieces of a file."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

MALFORMED = "malformed"
MOST_LISTED_ROWS = 100


class LeftOut(NamedTuple):
    reason: str
    rows: int
    # "line" or "row", and the numbers of the first few.
    unit: str
    lines: list[int]
    # Named only if there are several files.
    file: Path | None = None

    def note(self) -> str:
        where = f" of {self.file}" if self.file else ""
        first = f"{self.unit} {self.lines[0]}{where}"
        if self.rows == 1:
            note = _Note(f"Left out {first}: {self.reason}.")
        elif self.reason == MALFORMED:
            more = self.rows - len(self.lines)
            lines = ", ".join(map(str, self.lines)) + f" and {more:,} more" * bool(more)
            note = _Note(f"Left out {self.rows:,} malformed rows: {self.unit}s {lines}{where}.")
        else:
            note = _Note(f"Left out {self.rows:,} rows, the first at {first}: {self.reason}.")
        note.left_out = self
        return note


class _Note(str):
    left_out: LeftOut


def about(file: Path, note: str) -> str:
    """The note, naming its file."""
    if isinstance(note, _Note):
        return note.left_out._replace(file=file).note()
    return f"{file}: {note}"


def merged(notes: Iterable[str]) -> list[str]:
    """One note for each file and reason. The result can be merged again with later notes."""
    found: dict[object, str] = {}
    for note in notes:
        if not isinstance(note, _Note):
            found[note] = note
            continue
        total = note.left_out
        if isinstance(before := found.get(key := (total.file, total.reason)), _Note):
            lines = (before.left_out.lines + total.lines)[:MOST_LISTED_ROWS]
            total = total._replace(rows=before.left_out.rows + total.rows, lines=lines)
        found[key] = total.note()
    return [*found.values()]
