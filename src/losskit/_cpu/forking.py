"""Keep forks and interrupts out of compilation, which includes the import of Numba.

A child forked in the middle of it would inherit the compiler's locks, held by a thread it lacks.
An exception from a signal handler, such as Ctrl-C's, would leave Numba half set up for good.
"""

import os
import signal
import threading
from collections.abc import Callable
from types import FrameType

_NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGALRM"
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]
_lock = threading.RLock()


class _Compiling:
    """A reentrant lock. Python's signal handlers wait for the outermost block to end."""

    def __init__(self) -> None:
        self._depth = 0
        self._handlers: dict[int, Callable[[int, FrameType | None], object]] = {}
        self._pending: dict[int, FrameType | None] = {}

    def __enter__(self) -> None:
        _lock.acquire()
        self._depth += 1
        try:
            for number in _SIGNALS if self._depth == 1 else ():
                if callable(handler := signal.getsignal(number)):
                    signal.signal(number, self._pending.__setitem__)
                    self._handlers[number] = handler
        except ValueError:
            # This is not the main thread, so no handler can interrupt it.
            pass
        except BaseException:
            self.__exit__()
            raise

    def __exit__(self, *_error: object) -> None:
        self._depth -= 1
        if self._depth:
            _lock.release()
            return
        handlers, pending = self._handlers, self._pending
        self._handlers, self._pending = {}, {}
        try:
            # Ctrl-C's handler comes back last, so that it cannot cut this loop short.
            for number, handler in reversed(handlers.items()):
                signal.signal(number, handler)
        finally:
            _lock.release()
        for number, frame in pending.items():
            handlers[number](number, frame)


compiling = _Compiling()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
    )
