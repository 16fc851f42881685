"""A vector register whose operators write LLVM instructions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numpy.typing import DTypeLike

Operand: TypeAlias = "Vector | float"
_Operator: TypeAlias = Callable[["Vector", Operand], "Vector"]
_INDEX = ir.IntType(32)


def llvm_type(dtype: np.dtype[Any], lanes: int | None = None) -> ir.Type:
    if dtype.kind == "f":
        element = ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return element if lanes is None else ir.VectorType(element, lanes)


def _arithmetic(on_floats: str, on_integers: str, reflected: bool = False) -> _Operator:
    def operator(self: Vector, other: Operand) -> Vector:
        left, right = unify(other, self) if reflected else unify(self, other)
        emit = getattr(self.builder, on_floats if left.dtype.kind == "f" else on_integers)
        return left.holding(emit(left.value, right.value))

    return operator


def _comparison(symbol: str) -> _Operator:
    def operator(self: Vector, other: Operand) -> Vector:
        left, right = unify(self, other)
        builder = self.builder
        on_floats = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        emit = {"f": on_floats, "i": builder.icmp_signed}.get(
            left.dtype.kind, builder.icmp_unsigned
        )
        return left.holding(emit(symbol, left.value, right.value), bool)

    return operator


@dataclass(eq=False)
class Vector:
    """Several numbers of one type, or a single one where `lanes` is None.

    No instruction carries a fast-math flag, so results are IEEE's, in the order written.
    """

    builder: ir.IRBuilder
    value: ir.Value
    dtype: np.dtype[Any]
    lanes: int | None = None

    __add__ = _arithmetic("fadd", "add")
    __radd__ = _arithmetic("fadd", "add", reflected=True)
    __sub__ = _arithmetic("fsub", "sub")
    __rsub__ = _arithmetic("fsub", "sub", reflected=True)
    __mul__ = _arithmetic("fmul", "mul")
    __rmul__ = _arithmetic("fmul", "mul", reflected=True)
    __truediv__ = _arithmetic("fdiv", "")
    __rtruediv__ = _arithmetic("fdiv", "", reflected=True)
    # Sizes and offsets only: these two take their operands as unsigned.
    __floordiv__ = _arithmetic("", "udiv")
    __mod__ = _arithmetic("", "urem")
    __and__ = _arithmetic("", "and_")
    __or__ = _arithmetic("", "or_")
    __lshift__ = _arithmetic("", "shl")
    __rshift__ = _arithmetic("", "lshr")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")
    __ge__ = _comparison(">=")
    __eq__ = _comparison("==")  # type: ignore[assignment]
    __ne__ = _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> Vector:
        return self.holding(self.builder.fneg(self.value)) if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Vector:
        return self.holding(self.builder.not_(self.value))

    def __abs__(self) -> Vector:
        return _float_intrinsic("fabs", self)

    def __bool__(self) -> bool:
        raise TypeError("a vector's contents are unknown while compiling: use select()")

    def holding(self, value: ir.Value, dtype: DTypeLike | None = None) -> Vector:
        """Wrap another LLVM value, of this vector's type unless `dtype` says otherwise."""
        lanes = value.type.count if isinstance(value.type, ir.VectorType) else None
        return Vector(self.builder, value, self.dtype if dtype is None else np.dtype(dtype), lanes)

    def like(self, operand: Operand) -> Vector:
        """`operand` with this vector's type and lanes."""
        return as_vector(self.builder, operand, self.dtype, self.lanes)

    def astype(self, dtype: DTypeLike) -> Vector:
        old, new = self.dtype, np.dtype(dtype)
        if old == new:
            return self
        if new.kind == "f":
            resize = "fpext" if new.itemsize > old.itemsize else "fptrunc"
            cast = {"f": resize, "i": "sitofp"}.get(old.kind, "uitofp")
        elif old.kind == "f":
            cast = "fptosi"
        elif new.itemsize < old.itemsize:
            cast = "trunc"
        else:
            cast = "sext" if old.kind == "i" else "zext"
        emit = getattr(self.builder, cast)
        return self.holding(emit(self.value, llvm_type(new, self.lanes)), new)

    def view(self, dtype: DTypeLike) -> Vector:
        """The same bits, read as another type."""
        new = np.dtype(dtype)
        return self.holding(self.builder.bitcast(self.value, llvm_type(new, self.lanes)), new)

    def shuffle(self, picks: Sequence[int], other: Vector | None = None) -> Vector:
        """Pick lanes from this vector followed by `other`."""
        second = self if other is None else other
        mask = ir.Constant(ir.VectorType(_INDEX, len(picks)), list(picks))
        return self.holding(self.builder.shuffle_vector(self.value, second.value, mask))

    def fold(self, combine: Callable[[Vector, Vector], Vector]) -> Vector:
        """Combine the lanes pairwise into a single number."""
        assert self.lanes is not None
        if self.lanes == 1:
            return self.holding(self.builder.extract_element(self.value, _INDEX(0)))
        half = self.lanes // 2
        low, high = self.shuffle(range(half)), self.shuffle(range(half, self.lanes))
        return combine(low, high).fold(combine)


def fold_each(vectors: list[Vector], combine: Callable[[Vector, Vector], Vector]) -> Vector:
    """Fold as many vectors as each has lanes, into one lane each, with far fewer instructions."""
    lanes = half = len(vectors)
    while half := half // 2:
        low = [n + (lanes - half) * bool(n & half) for n in range(lanes)]
        high = [n + half for n in low]
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [combine(a.shuffle(low, b), a.shuffle(high, b)) for a, b in pairs]
    return vectors[0]


def as_vector(
    builder: ir.IRBuilder, operand: Operand, dtype: DTypeLike, lanes: int | None
) -> Vector:
    """Convert `operand`, and repeat it in every lane if it is a single number."""
    dtype = np.dtype(dtype)
    if not isinstance(operand, Vector):
        number = float(operand) if dtype.kind == "f" else int(operand)
        constant = ir.Constant(
            llvm_type(dtype, lanes), number if lanes is None else [number] * lanes
        )
        return Vector(builder, constant, dtype, lanes)
    operand = operand.astype(dtype)
    if operand.lanes == lanes:
        return operand
    assert operand.lanes is None
    assert lanes is not None
    empty = ir.Constant(llvm_type(dtype, 1), ir.Undefined)
    single = operand.holding(builder.insert_element(empty, operand.value, _INDEX(0)))
    return single.shuffle([0] * lanes)


def lane_numbers(builder: ir.IRBuilder, dtype: DTypeLike, lanes: int) -> Vector:
    """0, 1, 2 and so on."""
    dtype = np.dtype(dtype)
    return Vector(builder, ir.Constant(llvm_type(dtype, lanes), list(range(lanes))), dtype, lanes)


def unify(*operands: Operand) -> list[Vector]:
    """Bring operands to one type. As in NumPy, a single number never widens a vector."""
    leader = max(
        (operand for operand in operands if isinstance(operand, Vector)),
        key=lambda vector: (vector.dtype.kind == "f", bool(vector.lanes), vector.dtype.itemsize),
    )
    return [leader.like(operand) for operand in operands]


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call an LLVM intrinsic, or a C function of this process, by name."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def call_address(address: Vector, result: ir.Type, *arguments: ir.Value) -> ir.Value:
    """Call the C function at `address`."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    builder = address.builder
    return builder.call(builder.inttoptr(address.value, signature.as_pointer()), arguments)


def intrinsic_suffix(dtype: np.dtype[Any], lanes: int | None) -> str:
    element = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return element if lanes is None else f"v{lanes}{element}"


def _float_intrinsic(name: str, *operands: Vector) -> Vector:
    first = operands[0]
    name = f"llvm.{name}.{intrinsic_suffix(first.dtype, first.lanes)}"
    values = [operand.value for operand in operands]
    return first.holding(call(first.builder, name, first.value.type, *values))


def sqrt(x: Vector) -> Vector:
    return _float_intrinsic("sqrt", x)


def fma(a: Operand, b: Operand, c: Operand) -> Vector:
    """a * b + c, rounded once where the processor can."""
    return _float_intrinsic("fmuladd", *unify(a, b, c))


def floor(x: Vector) -> Vector:
    return _float_intrinsic("floor", x)


def select(condition: Vector, if_true: Operand, if_false: Operand) -> Vector:
    """Choose lane by lane. At least one of the two sides has to be a `Vector`."""
    yes, no = unify(if_true, if_false)
    lanes = yes.lanes or condition.lanes
    yes, no = (as_vector(yes.builder, side, side.dtype, lanes) for side in (yes, no))
    return yes.holding(yes.builder.select(condition.value, yes.value, no.value))


def at_least(x: Vector, bound: Operand) -> Vector:
    """The larger of the two. A NaN in `x` stays."""
    return select(x < bound, bound, x)


def at_most(x: Vector, bound: Operand) -> Vector:
    """The smaller of the two. A NaN in `x` stays."""
    return select(x > bound, bound, x)
