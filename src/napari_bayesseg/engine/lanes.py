"""Eight float32 values that a kernel holds and computes with as one, in a processor's register.

LLVM vectorises only an innermost loop. With these, a loop over pixels can be the outer one, and
keep its sums over the classes in registers. LLVM suits them to whichever processor it runs on.

numba's cache does not follow this file: after changing it, delete the `__pycache__` beside it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

intrinsic: Callable[[Callable], Callable] = extending.intrinsic  # callers omit the first argument
WIDTH = 8
Lanes = Any
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> tuple[Any, Any]:
    """The address of `WIDTH` elements of a flat array, and their type."""
    parts = context.make_array(kind)(context, builder, array)
    if context.enable_boundscheck:
        for end in (index, builder.add(index, index.type(WIDTH - 1))):
            cgutils.do_boundscheck(context, builder, end, parts.nitems)
    vector = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    return builder.bitcast(builder.gep(parts.data, [index]), vector.as_pointer()), vector


@intrinsic
def load(_: Any, array: Any, start: Any) -> Any:
    """The elements from `start` of a flat, contiguous array of float32, uint8 or bool."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        pointer, vector = _pointer(context, builder, array, *values)
        found = builder.load(pointer, align=1, typ=vector)
        return found if vector == _FLOATS else builder.uitofp(found, _FLOATS)

    return _LANES(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, start: Any, lanes: Any) -> Any:
    """The reverse of `load`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> None:
        pointer, vector = _pointer(context, builder, array, *values[:2])
        value = values[2] if vector == _FLOATS else builder.fptoui(values[2], vector)
        builder.store(value, pointer, align=1)

    return types.none(array, types.intp, _LANES), emit


@intrinsic
def filled(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        first = builder.insert_element(_FLOATS(None), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _LANES(types.float32), emit


@intrinsic
def if_greater(_: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """In each lane, ``then if one > other else otherwise``."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *values[:2]), *values[2:])

    return _LANES(*[_LANES] * 4), emit


def _define(operators: tuple[Callable, ...], instruction: str) -> None:
    @intrinsic
    def compute(_: Any, one: Any, other: Any) -> Any:
        def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values)

        return _LANES(_LANES, _LANES), emit

    def choose(one, other):  # type: ignore[no-untyped-def]  # numba compares the two signatures
        return (lambda one, other: compute(one, other)) if one == other == _LANES else None

    for each in operators:
        overload(each)(choose)


_define((operator.add, operator.iadd), "fadd")
_define((operator.mul, operator.imul), "fmul")
_define((operator.truediv,), "fdiv")
