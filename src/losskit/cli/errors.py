"""Run a command so that a failure ends in one plain line."""

import errno
import functools
import io
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from losskit.cli.console import tell


def with_plain_errors(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A name that the console has no letters for is no reason to stop.
            sys.stdout.reconfigure(errors="backslashreplace")
        with plain_errors(), _announcing_compilation():
            command(**arguments)
            sys.stdout.flush()

    return run


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
        return
    except BrokenPipeError:
        # The reader has all that it wants.
        pass
    except OSError as error:
        tell(f"Error: {_cause_of(error)}")
    except RuntimeError as error:
        # DuckDB answers Ctrl-C with an error of its own.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise
    except (ValueError, ModuleNotFoundError) as error:
        tell(f"Error: {error}")
    except MemoryError:
        tell("Error: there is not enough memory: use fewer rows, columns or hidden units")
    raise SystemExit(1)


def _cause_of(error: OSError) -> str:
    if error.filename:
        # Windows words a missing file in several ways, by the call that met it.
        cause = os.strerror(errno.ENOENT) if error.errno == errno.ENOENT else error.strerror
        return f"{error.filename}: {cause}"
    if error.errno in (errno.ENOSPC, errno.EFBIG):
        return f"{error.strerror}, on standard output or in {tempfile.gettempdir()} (set by TMPDIR)"
    return str(error)


@contextmanager
def _announcing_compilation() -> Iterator[None]:
    from numba.core import event

    announce = functools.cache(lambda: tell("Compiling this kind of job, once for this machine."))

    class Listener(event.Listener):  # type: ignore[misc]
        def on_start(self, _event: object) -> None:
            announce()

        def on_end(self, _event: object) -> None:
            pass

    with event.install_listener("numba:run_pass", Listener()):
        yield
