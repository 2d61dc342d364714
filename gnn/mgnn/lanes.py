"""LANES channels of a state as one value in a kernel, which the processor keeps in registers.

Such values add, subtract and multiply with each other and with numbers. LLVM maps them to the
vector instructions that the machine has. A loop over channels would be several times slower.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, overload, register_model

LANES = 32

_instruction: Any = intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _Lanes(types.Type):
    pass


_LANES = _Lanes(f"lanes{LANES}")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(array: np.ndarray, axes: int = 1) -> np.ndarray:
    """Contiguous, with zeros that make each of the last ``axes`` a multiple of LANES."""
    if axes and array.shape[-1] % LANES:
        more = [(0, -size % LANES) for size in array.shape[-axes:]]
        array = np.pad(array, [(0, 0)] * (array.ndim - axes) + more)
    return np.ascontiguousarray(array)


@_instruction
def load(_: Any, array: Any, *index: Any) -> Any:
    """LANES items of a contiguous float32 array, from this index on."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_pointer(context, builder, signature.args, values), align=4)

    return _LANES(array, types.StarArgTuple(index)), build


@_instruction
def store(_: Any, value: Any, array: Any, *index: Any) -> Any:
    """Write them."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = _pointer(context, builder, signature.args[1:], values[1:])
        builder.store(values[0], place, align=4)

    return types.none(_LANES, array, types.StarArgTuple(index)), build


def _pointer(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    kind, index = kinds[0], zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    assert kind.layout == "C" and kind.dtype == types.float32 and kind.ndim == len(kinds[1])
    array = context.make_array(kind)(context, builder, values[0])
    at = [context.cast(builder, i, integer, types.intp) for i, integer in index]
    item = cgutils.get_item_pointer(context, builder, kind, array, at)
    return builder.bitcast(item, _VECTOR.as_pointer())


def _operation(emit: Callable[..., Any], result: Any = _LANES) -> Any:
    """A function for kernels, from what emits its instructions. A number fills every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        given = zip(cgutils.unpack_tuple(builder, values[0]), signature.args[0], strict=True)
        return emit(builder, *(_spread(context, builder, *one) for one in given))

    return _instruction(lambda _, *kinds: (result(types.StarArgTuple(kinds)), build))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _LANES:
        return value
    number, index = context.cast(builder, value, kind, types.float32), ir.IntType(32)
    first = builder.insert_element(_VECTOR(None), number, index(0))
    return builder.shuffle_vector(first, first, ir.VectorType(index, LANES)(None))


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f32")
    return builder.call(function, values, fastmath=("reassoc",))


spread = _operation(lambda _, x: x)
larger = _operation(lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y))
smaller = _operation(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
floor = _operation(lambda b, x: _call(b, "floor", _VECTOR, x))
# if_less(x, y, z) is z where x < y, and else 0.
if_less = _operation(lambda b, x, y, z: b.select(b.fcmp_ordered("<", x, y), z, _VECTOR(None)))
added_up = _operation(
    lambda b, x: _call(b, "vector.reduce.fadd", ir.FloatType(), ir.FloatType()(0), x), types.float32
)


def _define(symbol: Callable[[Any, Any], Any], instruction: str) -> None:
    apply = _operation(lambda b, x, y: getattr(b, instruction)(x, y, flags=("contract",)))
    overload(symbol)(lambda x, y: (lambda x, y: apply(x, y)) if _LANES in (x, y) else None)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
