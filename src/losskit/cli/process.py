"""End the process in good order, whatever signal comes and whichever stream is closed."""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

# These often come in pairs, and the second must not cut the clean-up short.
_TERMINATING_SIGNALS = "SIGTERM", "SIGHUP", "SIGBREAK"
_CLEAN_UP_SECONDS = 2


@contextmanager
def orderly_exit() -> Iterator[None]:
    _open_closed_streams()
    try:
        with _exiting_on_signals():
            yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                # The write has failed once already. Python would try again, and print the error.
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _open_closed_streams() -> None:
    """Otherwise the next file opened would get a closed stream's descriptor, and its output."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDWR), mode, encoding="utf-8"))


@contextmanager
def _exiting_on_signals() -> Iterator[None]:
    """Unwind as on Ctrl-C, which removes drafts and temporary copies of tables."""
    status, quiet_until = 0, 0.0

    def unwind(number: int, _frame: object) -> None:
        nonlocal status, quiet_until
        if time.monotonic() >= quiet_until:
            status, quiet_until = 128 + number, time.monotonic() + _CLEAN_UP_SECONDS
            raise SystemExit(status)

    for name in _TERMINATING_SIGNALS:
        # One that is ignored, as under `nohup`, stays so.
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) == signal.SIG_DFL:
            signal.signal(getattr(signal, name), unwind)
    try:
        yield
    finally:
        # DuckDB replaces the handler's exception with one of its own.
        if status:
            raise SystemExit(status)
