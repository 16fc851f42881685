"""Carry vectors and pointers between Numba's loops and `@lanewise` functions."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import (
    NativeValue,
    lower_builtin,
    models,
    register_model,
    type_callable,
    typeof_impl,
    unbox,
)

from losskit._cpu.internals import target_context
from losskit._cpu.simd.pointer import ADDRESS, Pointer
from losskit._cpu.simd.vector import Vector, as_vector, llvm_type
from losskit._cpu.storage import stored_type
from losskit._expr.program import Program

_Function = TypeVar("_Function", bound=Callable[..., Any])


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: np.dtype[Any], lanes: int) -> None:
        self.element, self.lanes = element, lanes
        super().__init__(f"Vector({element}, {lanes})")


class PointerType(types.Type):  # type: ignore[misc]
    def __init__(self, element: np.dtype[Any]) -> None:
        self.element = stored_type(element)
        super().__init__(f"Pointer({self.element})")


class StaticType(types.Dummy):  # type: ignore[misc]
    """An object that is known at compile time, and told from others by its `repr`."""

    def __init__(self, constant: object) -> None:
        self.constant = constant
        super().__init__(repr(constant))


def pass_as_static(kind: type) -> None:
    """Let kernels hand instances of `kind` to `@lanewise` functions."""
    typeof_impl.register(kind)(lambda constant, _context: StaticType(constant))


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, llvm_type(vector.element, vector.lanes))


register_model(PointerType)(models.OpaqueModel)
register_model(StaticType)(models.OpaqueModel)
pass_as_static(Program)


@unbox(PointerType)
def _unbox_pointer(_pointer_type: PointerType, given: ir.Value, c: Any) -> Any:
    """Take an address as an int, or a NumPy array's, the first field after its object header."""
    builder = c.builder
    header = Pointer(builder, builder.bitcast(given, ADDRESS), np.dtype(np.uint8))
    address = cgutils.alloca_once(builder, ADDRESS)
    is_int = builder.icmp_unsigned(
        "==", c.pyapi.get_type(given), c.pyapi.get_c_object("PyLong_Type")
    )
    with builder.if_else(is_int) as (number, array):
        with number:
            builder.store(c.pyapi.long_as_voidptr(given), address)
        with array:
            builder.store(builder.load((header + object.__basicsize__).to(ADDRESS)), address)
    return NativeValue(builder.load(address))


def _from_numba(builder: ir.IRBuilder, kind: Any, value: ir.Value) -> Any:
    if isinstance(kind, types.BaseTuple):
        items = [
            _from_numba(builder, item, builder.extract_value(value, position))
            for position, item in enumerate(kind)
        ]
        named = isinstance(kind, types.BaseNamedTuple)
        return kind.instance_class(*items) if named else tuple(items)
    if isinstance(kind, VectorType):
        return Vector(builder, value, kind.element, kind.lanes)
    if isinstance(kind, types.Number | types.Boolean):
        return Vector(builder, value, np.dtype(kind.name))
    if isinstance(kind, PointerType):
        return Pointer(builder, value, kind.element)
    if isinstance(kind, StaticType):
        return kind.constant
    if isinstance(kind, types.NumberClass):
        return np.dtype(kind.instance_type.name)
    assert kind == types.none, kind
    return None


def _to_numba(context: Any, builder: ir.IRBuilder, traced: Any) -> tuple[Any, ir.Value]:
    if isinstance(traced, tuple):
        pairs = [_to_numba(context, builder, item) for item in traced]
        kind = types.BaseTuple.from_types([kind for kind, _ in pairs], type(traced))
        return kind, context.make_tuple(builder, kind, [value for _, value in pairs])
    if isinstance(traced, int | float):
        traced = as_vector(builder, traced, type(traced), None)
    if isinstance(traced, Vector):
        if traced.lanes is None:
            return from_dtype(traced.dtype), traced.value
        return VectorType(traced.dtype, traced.lanes), traced.value
    if isinstance(traced, Pointer):
        return PointerType(traced.dtype), traced.value
    if isinstance(traced, np.dtype):
        traced = traced.type
    return context.typing_context.resolve_value_type(traced), context.get_dummy_value()


def lanewise(function: _Function) -> _Function:
    """Let kernels call `function`, whose instructions then stand in the place of the call.

    Numbers reach it as single-number `Vector`s. None, dtypes and static objects reach it as
    themselves, so an `if` on one of those is settled at compile time.
    """

    def trace(context: Any, builder: ir.IRBuilder, kinds: Any, values: Any) -> tuple[Any, Any]:
        arguments = [_from_numba(builder, *pair) for pair in zip(kinds, values, strict=True)]
        return _to_numba(context, builder, function(*arguments))

    @functools.cache
    def result_type(*kinds: Any) -> Any:
        # Numba asks for the type before there is a place for code: trace into a throwaway.
        context = target_context()
        signature = ir.FunctionType(ir.VoidType(), [context.get_value_type(k) for k in kinds])
        throwaway = ir.Function(ir.Module(), signature, function.__name__)
        return trace(context, ir.IRBuilder(throwaway.append_basic_block()), kinds, throwaway.args)[
            0
        ]

    @functools.wraps(function)
    def typer(*kinds: Any) -> Any:
        return result_type(*map(types.unliteral, kinds))

    type_callable(function)(lambda _context: typer)

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return trace(context, builder, signature.args, values)[1]

    return function
