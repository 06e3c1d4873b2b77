"""A 64-byte SIMD vector of floats for numba kernels. LLVM maps it onto the registers that the CPU has.

A row of tags is too short for LLVM's loop vectorizer, whose setup costs more than the loop. Vectors support `+`,
`-`, `*` and `/`. Arrays are two-dimensional and C-ordered, and their rows are padded to a multiple of the vector
size.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import models, overload, register_model

from seqtag.kernels.jit import Floats, compile_inline, compile_kernel

VECTOR_BYTES = 64

_CONFIGURED_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
CPU_FEATURES = (codegen.get_host_cpu_features() if _CONFIGURED_FEATURES is None else _CONFIGURED_FEATURES).split(",")
"""The features of the CPU that numba compiles for, such as `+avx2`."""

# The declared type of an intrinsic keeps its first parameter, which only numba passes.
intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        self.count = VECTOR_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}, {self.count})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(
            manager, vector_type, ir.VectorType(manager[vector_type.dtype].get_value_type(), vector_type.count)
        )


def _emit_vector_pointer(context: Any, builder: Any, signature: Any, args: Any, vector_type: Any) -> Any:
    array_type = signature.args[0]
    array = context.make_array(array_type)(context, builder, args[0])
    element = cgutils.get_item_pointer(context, builder, array_type, array, args[1:3])
    return builder.bitcast(element, context.get_value_type(vector_type).as_pointer())


def _emit_shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order))


def emit_broadcast(builder: Any, value: Any, count: int) -> Any:
    """Emit a vector that has `value` in every lane.

    Args:
        builder: LLVM's instruction builder.
        value: A scalar.
        count: The number of lanes.
    """
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, count), None), value, ir.IntType(32)(0))
    return _emit_shuffle(builder, first, [0] * count)


def _emit_maximum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _emit_minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def load_vector(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Return the vector that starts at `array[row, column]`.

    Args:
        array: Shape (rows, padded columns).
        row: The row index in `array`.
        column: The column index of the vector's first lane.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_emit_vector_pointer(context, builder, signature, args, signature.return_type), align=1)

    return _VectorType(array.dtype)(array, types.intp, types.intp), generate_code


@intrinsic
def broadcast_scalar(_: Any, value: Any) -> Any:
    """Return a vector with `value` in every lane.

    Args:
        value: A float32 or float64 scalar.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit_broadcast(builder, args[0], signature.return_type.count)

    return _VectorType(value)(value), generate_code


@intrinsic
def _load_partial_vector(_: Any, array: Any, row: Any, column: Any, count: Any, fill_vector: Any) -> Any:
    """Load the first `count` lanes from `array[row, column]`, and take the other lanes from `fill_vector`."""

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lane_count = fill_vector.count
        int32 = ir.IntType(32)
        lane_indices = ir.Constant(ir.VectorType(int32, lane_count), list(range(lane_count)))
        lane_mask = builder.icmp_signed(
            "<", lane_indices, emit_broadcast(builder, builder.trunc(args[3], int32), lane_count)
        )
        operands = [_emit_vector_pointer(context, builder, signature, args, fill_vector), int32(1), lane_mask, args[4]]
        function_type = ir.FunctionType(args[4].type, [operand.type for operand in operands])
        name = f"llvm.masked.load.v{lane_count}f{fill_vector.dtype.bitwidth}.p0"
        return builder.call(cgutils.get_or_insert_function(builder.module, function_type, name), operands)

    return fill_vector(array, types.intp, types.intp, types.intp, fill_vector), generate_code


@intrinsic
def store_vector(_: Any, array: Any, row: Any, column: Any, vector: Any) -> Any:
    """Write `vector` to the elements that start at `array[row, column]`.

    Args:
        array: Shape (rows, padded columns).
        row: The row index in `array`.
        column: The column index of the vector's first lane.
        vector: A vector with the dtype of `array`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _emit_vector_pointer(context, builder, signature, args, vector), align=1)

    return types.void(array, types.intp, types.intp, _VectorType(array.dtype)), generate_code


def _define_elementwise_op(combine: Any) -> Any:
    def infer_signature(_: Any, a: Any, b: Any) -> Any:
        return a(a, a), lambda context, builder, signature, args: combine(builder, *args)

    return intrinsic(infer_signature)


def _define_reduction(combine: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (count := vector.type.count) > 1:
            halves = [list(range(count // 2)), list(range(count // 2, count))]
            vector = combine(builder, *(_emit_shuffle(builder, vector, half) for half in halves))
        return builder.extract_element(vector, ir.IntType(32)(0))

    return intrinsic(lambda _, vector: (vector.dtype(vector), generate_code))


def _overload_operator(python_operator: Any, combine: Any) -> None:
    elementwise_op = _define_elementwise_op(combine)
    overload(python_operator)(lambda a, b: (lambda a, b: elementwise_op(a, b)) if isinstance(a, _VectorType) else None)


_overload_operator(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=["contract"]))
_overload_operator(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=["contract"]))
_overload_operator(operator.sub, ir.IRBuilder.fsub)
_overload_operator(operator.truediv, ir.IRBuilder.fdiv)
maximum = _define_elementwise_op(_emit_maximum)
minimum = _define_elementwise_op(_emit_minimum)
reduce_max = _define_reduction(_emit_maximum)
reduce_min = _define_reduction(_emit_minimum)
reduce_sum = _define_reduction(ir.IRBuilder.fadd)


@compile_kernel
def allocate_padded_rows(row_count: int, column_count: int, like: Floats) -> Floats:
    """Return an uninitialized matrix whose rows are padded to a multiple of the vector size and aligned to cache lines.

    Args:
        row_count: The number of rows.
        column_count: The number of columns before padding.
        like: An array whose dtype the result takes.
    """
    lane_count = VECTOR_BYTES // like.itemsize
    width = (column_count + lane_count - 1) // lane_count * lane_count
    storage = np.empty(row_count * width + lane_count, like.dtype)
    alignment_offset = (VECTOR_BYTES - np.int64(storage.ctypes.data) % VECTOR_BYTES) // like.itemsize
    return storage[alignment_offset : alignment_offset + row_count * width].reshape((row_count, width))


@compile_inline
def copy_row(source: Floats, source_row: int, array: Floats, row: int, fill_value: float) -> None:
    """Copy an unpadded row of `source` into a padded row of `array`.

    Args:
        source: Shape (rows, columns), with the dtype of `array`.
        source_row: The row index in `source`.
        array: Shape (rows, padded columns).
        row: The row index in `array`.
        fill_value: The value to write to the padding.
    """
    lane_count = VECTOR_BYTES // array.itemsize
    column_count = source.shape[1]
    for column in range(0, column_count, lane_count):
        store_vector(
            array,
            row,
            column,
            _load_partial_vector(
                source, source_row, column, column_count - column, broadcast_scalar(array.dtype.type(fill_value))
            ),
        )


@compile_inline
def subtract_row_max(array: Floats, row: int) -> Any:
    """Subtract a padded row's maximum from the row in place, and return the maximum.

    Args:
        array: Shape (rows, padded columns).
        row: The row index in `array`.
    """
    lane_count = VECTOR_BYTES // array.itemsize
    lane_maxima = load_vector(array, row, 0)
    for column in range(lane_count, array.shape[1], lane_count):
        lane_maxima = maximum(lane_maxima, load_vector(array, row, column))
    row_max = reduce_max(lane_maxima)
    for column in range(0, array.shape[1], lane_count):
        store_vector(array, row, column, load_vector(array, row, column) - broadcast_scalar(row_max))
    return row_max
