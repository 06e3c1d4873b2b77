"""Matrix products on a CPU. A row's result never depends on the other rows of its batch.

On x86 the operands are int16, which has twice the throughput of float32 and a relative error of about 0.0002.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtag.core.threads import get_thread_count, run_jobs
from seqtag.kernels.jit import Floats, compile_inline, compile_kernel, compile_reduction, compile_subroutine
from seqtag.kernels.simd import VECTOR_BYTES
from seqtag.kernels.tiles import HAS_INTEGER_TILES, TILE_COLUMNS, TILE_ROWS, define_tile_product

OPERAND_DTYPE: type[np.generic] = np.int16 if HAS_INTEGER_TILES else np.float32
MIN_WORK_PER_THREAD = 20_000_000
"""The number of multiply-adds that repay starting a thread."""
# Each row and column is scaled to this Euclidean norm. An element then fits in int16, and a dot product in int32.
_NORM = 32_000.0
_BLOCK_ROWS = 16 * TILE_ROWS  # Their inputs stay in the CPU cache while every panel reads them.
_TRANSPOSE_ROWS = 8

_multiply_tile = define_tile_product(TILE_ROWS)
_multiply_row = define_tile_product(1)


class PackedMatrix(NamedTuple):
    """A matrix in the layout that the tiles read.

    Attributes:
        panels: Shape (panel_count, step_count, values per step). A panel has `TILE_COLUMNS` columns, and a step has
            32 bits of consecutive inputs for each of them. Padding has a scale of zero.
        column_values: Shape (2, padded column count): the scale and the bias of each column.
        column_count: The number of columns before padding.
    """

    panels: NDArray[Any]
    column_values: Floats
    column_count: int

    @classmethod
    def from_weights(
        cls, weight: Floats, bias: Floats | None = None, dtype: type[np.generic] = OPERAND_DTYPE
    ) -> "PackedMatrix":
        """Quantize and pack the weights of a linear layer.

        Args:
            weight: Shape (output_dim, input_dim), as in torch.
            bias: Shape (output_dim,), or None.
            dtype: The type of the operands: `OPERAND_DTYPE`, or float32.
        """
        step_size = 4 // np.dtype(dtype).itemsize
        shape = -(-len(weight) // TILE_COLUMNS), -(-weight.shape[1] // step_size), TILE_COLUMNS * step_size
        panels = allocate_aligned(shape, dtype)
        column_values = np.zeros((2, len(panels) * TILE_COLUMNS), np.float32)
        column_values[1, : len(weight)] = 0 if bias is None else bias
        _pack_rows(np.ascontiguousarray(weight, np.float32), panels, panels.view(np.int32), column_values[0])
        return cls(panels, column_values, len(weight))

    def multiply_rows(self, inputs: Floats, out: Floats | None = None) -> Floats:
        """Return `inputs @ weight.T + bias`, shape (rows, output_dim).

        Args:
            inputs: Shape (rows, input_dim), float32 and C-contiguous.
            out: Shape (rows, the padded column count): where to write the product. By default, a new array.
        """
        out = np.empty((len(inputs), self.column_values.shape[1]), np.float32) if out is None else out
        if (max_part_count := len(inputs) * self.panels.size // MIN_WORK_PER_THREAD) < 2:
            multiply_floats(out, inputs, self.panels, self.column_values)
        else:
            part_count = min(get_thread_count(), max_part_count)
            parts = zip(np.array_split(out, part_count), np.array_split(inputs, part_count), strict=True)
            run_jobs([partial(multiply_floats, *part, self.panels, self.column_values) for part in parts])
        return out if out.shape[1] == self.column_count else out[:, : self.column_count].copy()


def allocate_aligned(shape: tuple[int, ...], dtype: type[np.generic]) -> NDArray[Any]:
    """Return an uninitialized array that starts at a cache line, so that no vector load reads two lines.

    Args:
        shape: The shape of the array.
        dtype: Its dtype.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    storage = np.empty(byte_count + VECTOR_BYTES, np.uint8)
    return storage[-storage.ctypes.data % VECTOR_BYTES :][:byte_count].view(dtype).reshape(shape)


@compile_kernel
def _pack_rows(weight: Floats, panels: NDArray[Any], panel_bits: NDArray[np.int32], scales: Floats) -> None:
    operands, _ = allocate_operands(TILE_COLUMNS, panels)
    operand_bits = operands.view(np.int32)
    for panel_index in range(len(panels)):
        for column in range(min(TILE_COLUMNS, len(weight) - panel_index * TILE_COLUMNS)):
            row = panel_index * TILE_COLUMNS + column
            scales[row] = quantize_row(weight[row], operands[column])
        for step in range(panels.shape[1]):
            for column in range(TILE_COLUMNS):
                panel_bits[panel_index, step, column] = operand_bits[column, step]


@compile_kernel
def transpose_matrix(matrix: Floats) -> Floats:
    """Return a C-contiguous copy of `matrix.T`. It is several times faster than NumPy's, which misses the CPU cache.

    Args:
        matrix: Shape (rows, columns).
    """
    row_count, column_count = matrix.shape
    out = np.empty((column_count, row_count), matrix.dtype)
    blocks_end = row_count - row_count % _TRANSPOSE_ROWS
    for start in range(0, blocks_end, _TRANSPOSE_ROWS):
        block = matrix[start:]
        for column in range(column_count):
            values = out[column, start:]
            for row in range(_TRANSPOSE_ROWS):
                values[row] = block[row, column]
    for row in range(blocks_end, row_count):
        for column in range(column_count):
            out[column, row] = matrix[row, column]
    return out


@compile_kernel
def multiply_panels(
    out: Floats, inputs: NDArray[Any], row_scales: Floats, panels: NDArray[Any], column_values: Floats
) -> None:
    """Set `out` to the product of `inputs` and a packed matrix, times the scales, plus the bias.

    Args:
        out: Shape (rows, at least the padded column count).
        inputs: Shape (at least rows, the padded input_dim). uint8 for int8 panels, and otherwise their dtype.
        row_scales: Shape (at least rows,).
        panels: As in `PackedMatrix`.
        column_values: As in `PackedMatrix`.
    """
    for block_start in range(0, len(out), _BLOCK_ROWS):
        block_end = min(block_start + _BLOCK_ROWS, len(out))
        tiles_end = block_end - (block_end - block_start) % TILE_ROWS
        for panel_index in range(len(panels)):
            for row in range(block_start, tiles_end, TILE_ROWS):
                _multiply_tile(out, inputs, row_scales, panels, column_values, row, panel_index)
            for row in range(tiles_end, block_end):
                _multiply_row(out, inputs, row_scales, panels, column_values, row, panel_index)


@compile_reduction
def sum_squares(values: Floats) -> np.float32:
    """Return the sum of the squares of `values`.

    Args:
        values: Shape (count,), float32.
    """
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index] * values[index]
    return total


@compile_inline
def quantize_row(values: Floats, out: NDArray[Any]) -> np.float32:
    """Write `values` to `out` with the norm `_NORM`, and return the scale that restores them.

    Args:
        values: Shape (count,), float32.
        out: Shape (at least count,), int16 or float32.
    """
    scale = np.float32(math.sqrt(sum_squares(values)) / _NORM + 1e-30)
    factor = np.float32(1) / scale
    for index in range(len(values)):
        scaled = values[index] * factor
        out[index] = np.int32(np.rint(scaled)) if out.itemsize == 2 else scaled
    return scale


@compile_subroutine
def allocate_operands(row_count: int, panels: NDArray[Any]) -> tuple[NDArray[Any], Floats]:
    """Return zeroed arrays for the `inputs` and the `row_scales` of `multiply_panels`.

    Args:
        row_count: The number of rows.
        panels: The matrix that they will multiply.
    """
    return np.zeros((row_count, panels.shape[1] * 4 // panels.itemsize), panels.dtype), np.zeros(row_count, np.float32)


@compile_kernel
def multiply_floats(out: Floats, inputs: Floats, panels: NDArray[Any], column_values: Floats) -> None:
    """Quantize `inputs`, and apply `multiply_panels`.

    Args:
        out: Shape (rows, the padded column count).
        inputs: Shape (rows, input_dim), float32.
        panels: From `PackedMatrix.from_weights`.
        column_values: From `PackedMatrix.from_weights`.
    """
    operands, row_scales = allocate_operands(min(len(inputs), _BLOCK_ROWS), panels)
    for start in range(0, len(inputs), _BLOCK_ROWS):
        row_count = min(_BLOCK_ROWS, len(inputs) - start)
        for row in range(row_count):
            row_scales[row] = quantize_row(inputs[start + row], operands[row])
        multiply_panels(out[start : start + row_count], operands, row_scales, panels, column_values)
