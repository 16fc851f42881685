"""Make `torch.compile` compile again when something that a user's formula reads has changed."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from losskit._definition.base import DEFINITIONS, Definition
from losskit._definition.options import ARRAY, Options
from losskit._expr.graph import StandIn


class _Witness(StandIn):
    """It computes nothing, but makes the compiler note the value of each number that it meets."""

    def applied(self, _op: str, *arguments: Any) -> "_Witness":
        for argument in arguments:
            if isinstance(argument, float | int):
                guard_scalar(argument)
        return self

    def _meet(self, *others: Any) -> "_Witness":
        return self.applied("", *others)

    __add__ = __sub__ = __mul__ = __truediv__ = __pow__ = __and__ = __or__ = _meet
    __radd__ = __rsub__ = __rmul__ = __rtruediv__ = __rpow__ = __rand__ = __ror__ = _meet
    __lt__ = __le__ = __gt__ = __ge__ = __neg__ = __pos__ = __abs__ = __invert__ = _meet
    __eq__ = __ne__ = _meet  # type: ignore[assignment]


def guarded_snapshot(loss: Definition, options: Options) -> Definition:
    if not (loss.is_custom and torch.compiler.is_dynamo_compiling()):
        return loss.snapshot(options)
    witness = _Witness()
    fixed = tuple(guard_scalar(o) if isinstance(o, float | int) else o for o in options)
    given = {k.name: witness if o == ARRAY else o for k, o in zip(loss.options, fixed, strict=True)}
    loss.formula(witness, witness, **given)
    return _snapshot(loss.key, fixed)


@torch.compiler.assume_constant_result
def _snapshot(key: str, options: Options) -> Definition:
    return DEFINITIONS[key].snapshot(options)
