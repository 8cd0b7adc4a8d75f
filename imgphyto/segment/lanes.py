"""Sixteen complex64 numbers that numba kernels treat as one value.

LLVM maps them to the vector registers of whatever processor it compiles for. Its automatic
vectoriser cannot do that for an FFT, because it cannot prove that the passes do not overlap.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import models, overload, register_model

from imgphyto.records.kernels import intrinsic

LANES, ROWS = 16, 4
_FLOATS = 2 * LANES
_VECTOR, _ROW = (ir.VectorType(ir.FloatType(), size) for size in (_FLOATS, _FLOATS // ROWS))
_STARTS = types.UniTuple(types.intp, ROWS)
# With real and imaginary parts in separate registers, multiplying by i moves nothing.
_REALS_FIRST = [*range(0, _FLOATS, 2), *range(1, _FLOATS, 2)]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("imgphyto.Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _emits(result: Any, argument_types: tuple[Any, ...], emit: Callable[..., Any]) -> Any:
    """Describe an intrinsic to numba. `emit` gets the builder, and arrays as their data."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        emitted = emit(builder, *values)
        return context.get_dummy_value() if result is types.void else emitted

    return result(*argument_types), generate


def _address(builder: Any, data: Any, index: Any, vector: Any) -> Any:
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [index], source_etype=vector)


def _load(builder: Any, data: Any, index: Any, vector: Any = _VECTOR) -> Any:
    return builder.load(_address(builder, data, index, vector), align=4, typ=vector)


def _store(builder: Any, data: Any, index: Any, value: Any) -> None:
    builder.store(value, _address(builder, data, index, value.type), align=4)


def _pick(builder: Any, first: Any, second: Any, positions: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(positions)), list(positions))
    return builder.shuffle_vector(first, second, mask)


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """Read a row of a contiguous array of `LANES` complex64 a row, as `store` left it."""
    return _emits(_lanes, (array, types.intp), _load)


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    return _emits(types.void, (array, types.intp, _lanes), _store)


@intrinsic
def gather(_: Any, array: Any, starts: Any, offset: Any) -> Any:
    """Read the rows at `starts + offset` of a contiguous array of 4 complex64 a row."""

    def emit(builder: Any, data: Any, starts: Any, offset: Any) -> Any:
        a, b, c, d = (_load(builder, data, row, _ROW) for row in _rows(builder, starts, offset))
        low, high = (_pick(builder, *pair, range(LANES)) for pair in ((a, b), (c, d)))
        return _pick(builder, low, high, _REALS_FIRST)

    return _emits(_lanes, (array, _STARTS, types.intp), emit)


@intrinsic
def scatter(_: Any, array: Any, starts: Any, offset: Any, value: Any) -> Any:
    def emit(builder: Any, data: Any, starts: Any, offset: Any, value: Any) -> None:
        places = np.argsort(_REALS_FIRST).reshape(ROWS, -1).tolist()
        for row, floats in zip(_rows(builder, starts, offset), places, strict=True):
            _store(builder, data, row, _pick(builder, value, value, floats))

    return _emits(types.void, (array, _STARTS, types.intp, _lanes), emit)


def _rows(builder: Any, starts: Any, offset: Any) -> list[Any]:
    return [builder.add(builder.extract_value(starts, row), offset) for row in range(ROWS)]


@intrinsic
def times_i(_: Any, value: Any) -> Any:
    def emit(builder: Any, value: Any) -> Any:
        negated = builder.fneg(value, flags=["fast"])
        return _pick(builder, negated, value, range(LANES, _FLOATS + LANES))

    return _emits(_lanes, (_lanes,), emit)


def _define(symbol: Any, instruction: str) -> None:
    """Give lanes an operator. A plain number on its right stands for itself in every float."""

    def emit(builder: Any, left: Any, right: Any) -> Any:
        if right.type != _VECTOR:
            right = builder.insert_element(_VECTOR(None), right, ir.IntType(32)(0))
            right = _pick(builder, right, right, [0] * _FLOATS)
        return getattr(builder, instruction)(left, right, flags=["fast"])

    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        return _emits(_lanes, (_lanes, _lanes if right == _lanes else types.float32), emit)

    @overload(symbol, strict=False)
    def implement(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == _lanes else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
