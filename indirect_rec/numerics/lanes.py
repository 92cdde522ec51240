"""Arithmetic on 64 floats at once, and other single instructions, for use in kernels.

The compiler vectorises a plain loop, but keeps its running sums in memory. A value of `LANES`
floats stays in registers, of whatever width the processor has.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

LANES = 64

# An intrinsic's first parameter is numba's own, which the type checker would ask callers for.
intrinsic: Any = extending.intrinsic

_VECTOR, _INT, _WORD = ir.VectorType(ir.FloatType(), LANES), ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Lanes) -> None:
        super().__init__(manager, kind, _VECTOR)


_lanes = _Lanes()


def _code(build: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, arguments: build(builder, *arguments)


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _repeated(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_VECTOR(None), value, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    assert kind.dtype == types.float32 and kind.layout == "C"
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The floats from `start` on, counting through all the axes. No bound is checked."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _lanes(array, types.int64), code


@intrinsic
def store(_: Any, array: Any, start: Any, values: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.int64, _lanes), code


@intrinsic
def repeated(_: Any, value: Any) -> Any:
    return _lanes(types.float32), _code(_repeated)


@intrinsic
def plus_product(_: Any, totals: Any, weight: Any, values: Any) -> Any:
    """`totals + weight * values`, for one weight."""

    def build(builder: Any, totals: Any, weight: Any, values: Any) -> Any:
        name = f"llvm.fmuladd.v{LANES}f32"
        return _call(builder, name, _repeated(builder, weight), values, totals)

    return _lanes(_lanes, types.float32, _lanes), _code(build)


@intrinsic
def rectified(_: Any, values: Any) -> Any:
    """Zero in place of each negative value."""

    def build(builder: Any, values: Any) -> Any:
        zeros = _VECTOR(None)
        return builder.select(builder.fcmp_ordered(">", values, zeros), values, zeros)

    return _lanes(_lanes), _code(build)


@intrinsic
def above(_: Any, values: Any, floor: Any) -> Any:
    """A bit for each lane, which is set if its value is above the floor."""

    def build(builder: Any, values: Any, floor: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", values, _repeated(builder, floor)), _WORD)

    return types.int64(_lanes, types.float32), _code(build)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), _code(
        lambda builder, bits: builder.cttz(bits, cgutils.true_bit)
    )


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), _code(lambda builder, bits: builder.ctpop(bits))


@intrinsic
def bits_of(_: Any, value: Any) -> Any:
    """The 32 bits of a float, as an integer."""
    return types.int32(types.float32), _code(lambda builder, value: builder.bitcast(value, _INT))


@intrinsic
def float_of(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), _code(
        lambda builder, bits: builder.bitcast(bits, ir.FloatType())
    )
