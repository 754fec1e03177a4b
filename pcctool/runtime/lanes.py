"""Vectors of float32 lanes for Numba: SIMD speed with the same bits on every processor.

Each operation is one IEEE operation per lane, never fused or reordered, and `total` adds in a fixed tree. LLVM maps a
vector onto whatever registers the machine has. Vectors exist inside compiled functions only. They take `+ - * /` with
one another and with scalars, which are first rounded to float32. Offsets count elements of a C-contiguous array,
whatever its shape, and are not checked.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from pcctool.runtime.jit import jit

Vector = Any  # what annotations call a vector, which Python itself never sees
# Untyped on purpose: in compiled code these casts give plain numbers, and an intrinsic's first parameter is not passed.
f32: Any = np.float32
i64: Any = np.int64
intrinsic: Any = extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that allocates nothing, and so needs no reference counting."""
    compiled = jit(function)
    compiled.targetoptions["_nrt"] = False
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a part of a kernel. Python cannot call it."""
    compiled = jit(function, inline=True)
    compiled.targetoptions["_nrt"] = False
    return compiled


class Lanes(types.Type):
    """Numba's type of a vector."""

    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(ir.FloatType(), lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(ir.IntType(32), len(picks)), picks))


def _as_vector(context: Any, builder: Any, value: Any, kind: Any, count: int) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(ir.VectorType(ir.FloatType(), 1), None)
    single = builder.insert_element(empty, context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return _shuffle(builder, single, single, [0] * count)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    offset = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(ir.FloatType(), count).as_pointer())


def _holds_lanes(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float32 and array.layout == "C"


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Read `count` lanes from an array. `count` is a constant, or a vector of as many lanes."""
    if not (_holds_lanes(array) and isinstance(count, types.IntegerLiteral | Lanes)):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector.count), align=4, typ=vector)

    return (count if isinstance(count, Lanes) else Lanes(count.literal_value))(array, offset, count), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write a vector into an array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, vector.count), align=4)

    return (types.void(array, offset, vector), emit) if _holds_lanes(array) else None


@intrinsic(prefer_literal=True)
def fill(_: Any, value: Any, count: Any) -> Any:
    """Make a vector of `count` lanes, a constant, that all hold `value`."""
    if not isinstance(count, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _as_vector(context, builder, arguments[0], value, count.literal_value)

    return Lanes(count.literal_value)(value, count), emit


@intrinsic
def pack(_: Any, scalars: Any) -> Any:
    """Make a vector of a tuple of float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.Constant(ir.VectorType(ir.FloatType(), scalars.count), None)
        for lane, scalar in enumerate(cgutils.unpack_tuple(builder, arguments[0])):
            vector = builder.insert_element(vector, scalar, ir.IntType(32)(lane))
        return vector

    return (Lanes(scalars.count)(scalars), emit) if getattr(scalars, "dtype", None) == types.float32 else None


def _lanewise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        result = left if isinstance(left, Lanes) else right

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            pairs = zip(arguments, signature.args, strict=True)
            return operation(builder, *(_as_vector(context, builder, *pair, result.count) for pair in pairs))

        return result(left, right), emit

    return apply


def _lesser(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


vmin = _lanewise(_lesser)  # both give the second argument where either is NaN
vmax = _lanewise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
exceeds = _lanewise(lambda builder, a, b: builder.uitofp(builder.fcmp_ordered(">", a, b), a.type))  # 1 or 0


def _define_operator(symbols: tuple[Any, ...], instruction: str) -> None:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        count = signature.return_type.count
        pairs = zip(arguments, signature.args, strict=True)
        return getattr(builder, instruction)(*(_as_vector(context, builder, *pair, count) for pair in pairs))

    def result(left: Any, right: Any) -> Any:
        return next((side for side in (left, right) if isinstance(side, Lanes)), None)

    for symbol in symbols:
        type_callable(symbol)(lambda _: result)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(symbol, *operands)(emit)


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub, operator.isub), "fsub")
_define_operator((operator.mul, operator.imul), "fmul")
_define_operator((operator.truediv, operator.itruediv), "fdiv")


def _unary(name: str) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{vector.count}f32")
            return builder.call(function, arguments)

        return vector(vector), emit

    return apply


vsqrt = _unary("sqrt")
vabs = _unary("fabs")


def _reduction(operation: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            value, count = arguments[0], vector.count
            while count > 1:
                count //= 2
                halves = (_shuffle(builder, value, value, range(start, start + count)) for start in (0, count))
                value = operation(builder, *halves)
            return builder.extract_element(value, ir.IntType(32)(0))

        return (types.float32(vector), emit) if vector.count.bit_count() == 1 else None

    return apply


total = _reduction(lambda builder, a, b: builder.fadd(a, b))  # upper half onto lower half, until one lane is left
least = _reduction(_lesser)


@intrinsic(prefer_literal=True)
def shifted(_: Any, vector: Any, steps: Any) -> Any:
    """Move every lane up by `steps`, a constant, and put zeros in the lowest."""
    if not isinstance(steps, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        picks = [lane if lane >= 0 else vector.count for lane in range(-steps.literal_value, vector.count)]
        return _shuffle(builder, arguments[0], ir.Constant(arguments[0].type, None), picks[: vector.count])

    return vector(vector, steps), emit


def _lane_test(test: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def apply(_: Any, vector: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            passed = test(builder, arguments[0], ir.Constant(arguments[0].type, None))
            bits = builder.bitcast(passed, ir.IntType(vector.count))
            return bits if vector.count == 64 else builder.zext(bits, ir.IntType(64))

        return types.int64(vector), emit

    return apply


# Integers whose bit i is set where lane i, of at most 64, passes. NaN is not positive, and not zero.
positive_lanes = _lane_test(lambda builder, lanes, zeros: builder.fcmp_ordered(">", lanes, zeros))
nonzero_lanes = _lane_test(lambda builder, lanes, zeros: builder.fcmp_unordered("!=", lanes, zeros))


def _bit_count(name: str) -> Any:
    @intrinsic
    def apply(_: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, name)(arguments[0], *([] if name == "ctpop" else [cgutils.false_bit]))

        return types.int64(types.int64), emit

    return apply


set_bits = _bit_count("ctpop")
trailing_zeros = _bit_count("cttz")
leading_zeros = _bit_count("ctlz")
