"""Kernels as handlers of XLA's foreign function interface. Nothing here imports JAX.

A handler reads its arrays and numbers from its call's buffers, so one serves every shape, and a
compiled program holds no address of this process.
"""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from losskit._cpu.forking import compiling
from losskit._cpu.threads import MOST_THREADS, SHARING_COST, Team, allowed_cpus
from losskit._types import Precision, Shape


class Source(NamedTuple):
    """Where a handler finds one of its kernel's arguments."""

    # A "number" and a "table" lie in the first argument, as 8-byte words. A "scalar" is read from
    # an argument of its own.
    kind: Literal["argument", "result", "number", "table", "scalar"]
    position: int
    dtype: np.dtype[Any]


@dataclass(frozen=True)
class Signature:
    """What a handler is compiled for: nested tuples of `Source`s and None."""

    sources: tuple[Any, ...]


class CustomCall(NamedTuple):
    name: str
    address: int
    arguments: list[Any]
    # The shapes and types of the total, the wanted arrays, and scratch.
    results: list[tuple[Shape, np.dtype[Any]]]


def custom_call(
    prepare: Callable[..., Callable[..., Any]],
    inputs: Sequence[Any],
    outputs: Sequence[Any],
    divisor: Any,
    precision: Precision,
) -> CustomCall:
    """`prepare` is one of `launch`'s, and lacks only its arrays: `inputs`, then `outputs`.

    Each is None, or anything with a shape and a type. `divisor` is such an array, or an int.
    """
    arguments: list[Any] = [None]
    results: list[tuple[Shape, np.dtype[Any]]] = [((), np.dtype(precision))]
    known: dict[int, Source] = {}
    words: list[Any] = []

    def stand_in(array: Any, is_input: bool) -> Any:
        if array is None:
            return None
        buffers: list[Any] = arguments if is_input else results
        view = np.broadcast_to(np.empty((), array.dtype), array.shape)
        known[id(view)] = Source("argument" if is_input else "result", len(buffers), view.dtype)
        buffers.append(array if is_input else (view.shape, view.dtype))
        return view

    def source_of(given: Any) -> Any:
        if given is None or isinstance(given, tuple):
            return given and tuple(map(source_of, given))
        if id(given) in known:
            return known[id(given)]
        array = np.asarray(given)
        if array.dtype == np.uint8:
            scratch[0] = array.size
            return Source("result", len(results), array.dtype)
        array = array.astype(np.float64 if array.dtype.kind == "f" else np.int64)
        source = Source("table" if array.ndim else "number", len(words), array.dtype)
        words.extend(array.reshape(-1).view(np.int64))
        return source

    def team_for(cost: int) -> Team:
        return 0, min(len(allowed_cpus()), max(2 * cost // SHARING_COST, 1), MOST_THREADS)

    def describe(key: tuple[Any, ...], family: str, _operands: Any) -> Any:
        return lambda team, units, share, divisor, _, operands: (
            (family, *key[:2]),
            (team[1], units, share, divisor, operands),
        )

    arrays = *(stand_in(a, True) for a in inputs), *(stand_in(a, False) for a in outputs)
    if isinstance(divisor, int):
        divisor = float(divisor)
    else:
        divisor = stand_in(divisor, True)
        known[id(divisor)] = known[id(divisor)]._replace(kind="scalar")
    scratch = [0]
    kernel, given = prepare(arrays, teams=team_for, kernels=describe)(divisor, 1.0, *arrays)
    fresh = tuple((array, array.nbytes) for array in arrays[len(inputs) :] if array is not None)
    signature = Signature((Source("result", 0, results[0][1]), *source_of((fresh, *given))))
    # JAX may have no 64-bit types.
    arguments[0] = np.array(words, np.int64).view(np.uint32)
    results.append(((scratch[0],), np.dtype(np.uint8)))
    return CustomCall(*_handler(*kernel, signature), arguments, results)


def idle_handler() -> tuple[str, int]:
    """The name and address of a handler that only states its version."""
    return _handler("idle")


# XLA refuses a second address for a name, which two programs of equal graphs would give it.
_addresses: dict[str, int] = {}


def _handler(family: str, *details: Any) -> tuple[str, int]:
    name = "losskit_" + hashlib.sha256(repr((family, details)).encode()).hexdigest()[:20]
    with compiling:
        from losskit._cpu.xla.handlers import compile_handler

        if name not in _addresses:
            _addresses[name] = compile_handler(family, *details)
    return name, _addresses[name]
