"""A call as plain values, which is all that an operator or a recorded graph can be given."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch

from losskit._call import Call
from losskit._definition.base import DEFINITIONS

CALL_SCHEMA = "str loss, str options, float[] numbers, str reduction, int axis, int? ignore_index"
CALL_FIELDS = CALL_SCHEMA.count(",") + 1
_SCHEMA_TYPES = {int | None: "int?", float: "float", torch.dtype: "ScalarType"}


def schema_of(settings: type) -> str:
    """A named tuple's fields as an operator's arguments."""
    fields = settings.__annotations__.items()
    return ", ".join(f"{_SCHEMA_TYPES[kind]} {name}" for name, kind in fields)


def flat(call: Call) -> tuple[Any, ...]:
    """Floats are kept apart, since a compiler may know them only as symbols. `...` marks them."""
    options = "".join(["...," if isinstance(o, float) else f"{o!r}," for o in call.options])
    numbers = [option for option in call.options if isinstance(option, float)]
    key = call.snapshot_key or call.definition.key
    return key, options, numbers, call.reduction, call.axis, call.ignore_index


def unflat(key: str, options: str, numbers: Sequence[float], *rest: Any) -> Call:
    remaining = iter(numbers)
    filled = tuple(float(next(remaining)) if o is ... else o for o in _parsed(options))
    return Call(DEFINITIONS[key], filled, *rest)


@lru_cache(maxsize=256)
def _parsed(options: str) -> list[Any]:
    return ast.literal_eval(f"[{options}]")
