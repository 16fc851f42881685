"""Read the pieces of a long file on several threads, and hand on the results in order."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from duckdb import DuckDBPyConnection

from losskit._cpu.threads import allowed_cpus
from losskit.tables.dialect import Dialect, Mark
from losskit.tables.numerals import is_numeral
from losskit.tables.pieces import Piece
from losskit.tables.reading import connect
from losskit.tables.table import Table

_Result = TypeVar("_Result")
_MOST_THREADS = 8


def read_ahead(
    pieces: Iterable[Piece], read: Callable[[Piece, DuckDBPyConnection], _Result]
) -> Generator[_Result, None, None]:
    """`read` gets its thread's own database. One piece for each thread is held at a time."""
    local, threads = threading.local(), min(len(allowed_cpus()), _MOST_THREADS)

    def run(piece: Piece) -> _Result:
        if not hasattr(local, "database"):
            local.database = connect(threads=1)
        return read(piece, local.database)

    with ThreadPoolExecutor(threads) as pool:
        waiting = deque[Future[_Result]]()
        for piece in pieces:
            waiting.append(pool.submit(run, piece))
            if len(waiting) > threads:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()


def bare_mark(first: Table, columns: Sequence[int], dialect: Dialect) -> Mark | None:
    """The decimal mark of these columns, or None if later pieces need all the rules of a table."""
    marks = {first.marks[column] for column in columns} or {"."}
    has_missing_codes = any(map(is_numeral, dialect.missing))
    return None if len(marks) > 1 or "?" in marks or has_missing_codes else marks.pop()
