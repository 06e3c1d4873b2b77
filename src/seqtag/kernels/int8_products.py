"""Products of 8-bit activations and 7-bit weights, for a CPU that has AVX2 and no instruction for them.

The usual method widens each pair of products to int32, which takes as long as the multiplication. Here 32 products are
first summed in int16. Intermediate sums may wrap around. The final one cannot, because `quantize_rows` limits the norm
of those 32 activations, which bounds their dot product with any weights. The result is therefore exact.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.jit import Floats, compile_inline, compile_kernel, compile_reduction
from seqtag.kernels.products import PackedMatrix, allocate_aligned, multiply_panels
from seqtag.kernels.simd import VECTOR_BYTES, broadcast_scalar, load_vector, maximum, reduce_max, reduce_sum
from seqtag.kernels.tiles import BLOCK_STEPS, TILE_COLUMNS

BLOCK_SIZE = 4 * BLOCK_STEPS
"""The input size must be a multiple of this. A block has two int16 sums, over alternate pairs of its inputs."""

_LANE_COUNT = VECTOR_BYTES // 4
_SUM_MASKS = np.array([np.arange(_LANE_COUNT) % 4 < 2, np.arange(_LANE_COUNT) % 4 >= 2], np.float32)
_MAX_ROUNDING_NORM = 0.5 * math.sqrt(BLOCK_SIZE / 2) + 0.1


class Int8Product:
    """Multiplies the results of `quantize_rows` with a matrix.

    Args:
        weight: Shape (input_dim, output_dim), from -63 to 63. `input_dim` is a multiple of `BLOCK_SIZE`.
        scales: Shape (output_dim,).
        zero_point: The integer that stands for an input of zero.
    """

    def __init__(self, weight: NDArray[np.int8], scales: Floats, zero_point: int) -> None:
        padding = (0, 0), (0, -len(scales) % TILE_COLUMNS)
        blocks = np.pad(weight, padding).reshape(len(weight) // BLOCK_SIZE, BLOCK_STEPS, 4, -1, TILE_COLUMNS)
        panel_count = blocks.shape[3]
        panels = allocate_aligned((panel_count, len(blocks), 1 + BLOCK_STEPS, TILE_COLUMNS, 4), np.int8)
        panels[:, :, 1:] = blocks.transpose(3, 0, 1, 4, 2)
        sums = panels[:, :, 1:].sum(2, np.int16)
        panels[:, :, 0] = ((sums[..., ::2] + sums[..., 1::2]) * np.int16(-zero_point)).view(np.int8)
        column_values = np.pad(np.stack([scales, np.zeros_like(scales)]), padding)
        self.matrix = PackedMatrix(panels.reshape(panel_count, -1, 4 * TILE_COLUMNS), column_values, len(scales))

    def __call__(self, inputs: NDArray[np.uint8], row_scales: Floats) -> Floats:
        """Return the product, shape (rows, output_dim)."""
        panels, column_values, column_count = self.matrix
        out = np.empty((len(inputs), column_values.shape[1]), np.float32)
        multiply_panels(out, inputs, row_scales, panels, column_values)
        return np.ascontiguousarray(out[:, :column_count])


@compile_kernel
def compute_norm_limit(weight: NDArray[np.int8]) -> float:
    """Return the largest norm that the activations of one int16 sum may have before they are rounded.

    Args:
        weight: Shape (input_dim, output_dim). `input_dim` is a multiple of `BLOCK_SIZE`.
    """
    max_square = 1
    for start in range(0, len(weight), BLOCK_SIZE):
        squares = np.zeros((2, weight.shape[1]), np.int32)
        for row in range(start, start + BLOCK_SIZE):
            sums = squares[row // 2 % 2]
            for column in range(weight.shape[1]):
                sums[column] += np.int32(weight[row, column]) * np.int32(weight[row, column])
        max_square = max(max_square, squares.max())
    return np.iinfo(np.int16).max / math.sqrt(max_square) - _MAX_ROUNDING_NORM


@compile_inline
def _measure_row(values: Floats, masks: Floats, negative_weight: np.float32) -> Any:
    """Return the largest magnitude of `values[0]`, with negative ones weighted, and the largest norm of a sum."""
    magnitudes = broadcast_scalar(np.float32(0))
    max_square = np.float32(0)
    for start in range(0, values.shape[1], BLOCK_SIZE):
        squares = broadcast_scalar(np.float32(0))
        for column in range(start, start + BLOCK_SIZE, _LANE_COUNT):
            vector = load_vector(values, 0, column)
            magnitudes = maximum(magnitudes, maximum(vector, vector * broadcast_scalar(-negative_weight)))
            squares = squares + vector * vector
        for mask in range(2):
            max_square = max(max_square, reduce_sum(squares * load_vector(masks, mask, 0)))
    return reduce_max(magnitudes), np.sqrt(max_square)


@compile_reduction
def _round_row(values: Floats, factor: np.float32, zero_point: int, out: NDArray[np.uint8]) -> None:
    offset = np.float32(zero_point + 0.5)
    for index in range(len(out)):
        out[index] = np.int32(values[index] * factor + offset)


@compile_kernel
def quantize_rows(
    inputs: Floats, gain: Floats, shift: Floats, zero_point: int, norm_limit: float
) -> tuple[NDArray[np.uint8], Floats]:
    """Return `inputs * gain + shift` as uint8, padded to a multiple of `BLOCK_SIZE`, and the scale of each row.

    Args:
        inputs: Shape (rows, input_dim), float32.
        gain: Shape (input_dim,).
        shift: Shape (input_dim,).
        zero_point: The integer that stands for zero, from 2 to 128.
        norm_limit: The result of `compute_norm_limit`.
    """
    values = np.zeros((1, (len(gain) + BLOCK_SIZE - 1) // BLOCK_SIZE * BLOCK_SIZE), np.float32)
    out = np.empty((len(inputs), values.shape[1]), np.uint8)
    scales = np.empty(len(inputs), np.float32)
    for row in range(len(inputs)):
        for column in range(len(gain)):
            values[0, column] = inputs[row, column] * gain[column] + shift[column]
        magnitude, norm = _measure_row(values, _SUM_MASKS, np.float32((255 - zero_point) / (zero_point - 1)))
        scales[row] = max(magnitude / (255 - zero_point), norm / norm_limit, 1e-8)
        _round_row(values[0], np.float32(1) / scales[row], zero_point, out[row])
    return out, scales
