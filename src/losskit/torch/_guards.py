"""Make `torch.compile` compile again when something that a user's formula reads has changed."""

from typing import Any

import torch
from torch.fx.experimental.symbolic_shapes import guard_scalar

from losskit._call import Call
from losskit._definition.base import DEFINITIONS
from losskit._definition.options import ARRAY, Options
from losskit._expr.witness import Witness


class _Guarding(Witness):
    """It makes the compiler note the value of each number that it meets."""

    def applied(self, _op: str, *arguments: Any) -> Witness:
        for argument in arguments:
            if isinstance(argument, float | int):
                guard_scalar(argument)
        return self


def with_snapshot(call: Call) -> Call:
    loss = call.definition
    if not (loss.is_custom and torch.compiler.is_dynamo_compiling()):
        return call._replace(definition=loss.snapshot(call.options)) if loss.is_custom else call
    witness = _Guarding()
    fixed = tuple(guard_scalar(o) if isinstance(o, float | int) else o for o in call.options)
    given = {k.name: witness if o == ARRAY else o for k, o in zip(loss.options, fixed, strict=True)}
    loss.formula(witness, witness, **given)
    return call._replace(snapshot_key=_snapshot_key(loss.key, fixed))


@torch.compiler.assume_constant_result
def _snapshot_key(key: str, options: Options) -> str:
    return DEFINITIONS[key].snapshot(options).key
