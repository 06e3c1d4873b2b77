"""The operations of a transformer layer other than its linear layers, on packed sequences in float32."""

import numpy as np

from seqtag.kernels.activations import compute_exponential, compute_gelu
from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel, compile_reduction
from seqtag.kernels.products import multiply_panels, sum_squares
from seqtag.kernels.simd import VECTOR_BYTES, allocate_padded_rows, load_vector, maximum, reduce_max
from seqtag.kernels.tiles import TILE_COLUMNS, TILE_ROWS

_LANE_COUNT = VECTOR_BYTES // 4
_PADDING = max(TILE_COLUMNS, _LANE_COUNT)
_QUERY_BLOCK = 4 * TILE_ROWS  # Their scores stay in the CPU cache.


@compile_kernel
def apply_gelu(states: Floats, bias: Floats) -> None:
    """Add the bias and apply GELU, in place.

    Args:
        states: Shape (rows, size).
        bias: Shape (size,).
    """
    for row in range(len(states)):
        for column in range(len(bias)):
            states[row, column] = compute_gelu(states[row, column] + bias[column])


@compile_reduction
def _sum_values(values: Floats) -> np.float32:
    total = np.float32(0)
    for index in range(len(values)):
        total += values[index]
    return total


@compile_kernel
def apply_layer_norm(
    states: Floats, bias: Floats, residual: Floats, gain: Floats, shift: Floats, epsilon: float
) -> None:
    """Add the bias and the residual, and normalize each row, in place.

    Args:
        states: Shape (rows, size).
        bias: Shape (size,).
        residual: Shape (rows, size).
        gain: Shape (size,).
        shift: Shape (size,).
        epsilon: It is added to the variance.
    """
    size = len(gain)
    for row in range(len(states)):
        values = states[row]
        for column in range(size):
            values[column] += bias[column] + residual[row, column]
        mean = _sum_values(values) / np.float32(size)
        for column in range(size):
            values[column] -= mean
        factor = np.float32(1 / np.sqrt(sum_squares(values) / size + epsilon))
        for column in range(size):
            values[column] = values[column] * factor * gain[column] + shift[column]


@compile_inline
def _pack_keys_and_values(rows: Floats, first_column: int, keys: Floats, values: Floats) -> None:
    """Copy one head's keys and values into panels. The keys are transposed."""
    head_size = keys.shape[1]
    hidden_size = rows.shape[1] // 3
    for token in range(len(rows)):
        key = rows[token, hidden_size + first_column :]
        panel = keys[token // TILE_COLUMNS]
        for index in range(head_size):
            panel[index, token % TILE_COLUMNS] = key[index]
        for panel_index in range(len(values)):
            value = rows[token, 2 * hidden_size + first_column + panel_index * TILE_COLUMNS :]
            for index in range(min(TILE_COLUMNS, head_size - panel_index * TILE_COLUMNS)):
                values[panel_index, token, index] = value[index]


@compile_inline
def _exponentiate_scores(scores: Floats, row: int, length: int) -> np.float32:
    """Replace a row's first `length` scores with the numerators of their softmax, and return its denominator."""
    values = scores[row]
    for index in range(length, len(values)):
        values[index] = -np.inf
    maxima = load_vector(scores, row, 0)
    for column in range(_LANE_COUNT, len(values), _LANE_COUNT):
        maxima = maximum(maxima, load_vector(scores, row, column))
    max_score = reduce_max(maxima)
    for index in range(len(values)):
        values[index] = compute_exponential(values[index] - max_score)
    return _sum_values(values[:length])


@compile_kernel
def compute_attention(projections: Floats, bias: Floats, lengths: Ints, head_count: int) -> Floats:
    """Return the result of multi-head attention within each sequence, shape (rows, hidden_size).

    Args:
        projections: Shape (rows, 3 * hidden_size): the queries, keys and values, without their bias.
        bias: Shape (3 * hidden_size,). That of the keys is not read, because it does not change a softmax.
        lengths: Shape (sequences,): the number of rows in each sequence.
        head_count: The number of heads.
    """
    hidden_size = len(bias) // 3
    head_size = hidden_size // head_count
    value_width = (head_size + _PADDING - 1) // _PADDING * _PADDING
    out = np.empty((len(projections), hidden_size), np.float32)
    queries = np.empty((_QUERY_BLOCK, head_size), np.float32)
    results = allocate_padded_rows(_QUERY_BLOCK, value_width, out)
    query_scales = np.full(_QUERY_BLOCK, head_size**-0.5, np.float32)
    score_scales = np.empty(_QUERY_BLOCK, np.float32)
    column_values = np.zeros((2, lengths.max() + _PADDING + value_width), np.float32)
    column_values[0] = 1
    start = 0
    for length in lengths:
        width = (length + _PADDING - 1) // _PADDING * _PADDING
        scores = allocate_padded_rows(_QUERY_BLOCK, width, out)
        key_storage = allocate_padded_rows(head_size, width, out)
        value_storage = allocate_padded_rows(length, value_width, out)
        key_storage.fill(0)
        value_storage.fill(0)
        keys = key_storage.reshape((-1, head_size, TILE_COLUMNS))
        values = value_storage.reshape((-1, length, TILE_COLUMNS))
        for first_column in range(0, hidden_size, head_size):
            _pack_keys_and_values(projections[start : start + length], first_column, keys, values)
            query_bias = bias[first_column:]
            value_bias = bias[2 * hidden_size + first_column :]
            for first_row in range(start, start + length, _QUERY_BLOCK):
                row_count = min(_QUERY_BLOCK, start + length - first_row)
                for row in range(row_count):
                    _add_vectors(projections[first_row + row, first_column:], query_bias, queries[row])
                multiply_panels(scores[:row_count], queries, query_scales, keys, column_values)
                for row in range(row_count):
                    score_scales[row] = np.float32(1) / _exponentiate_scores(scores, row, length)
                multiply_panels(results[:row_count], scores, score_scales, values, column_values)
                for row in range(row_count):
                    _add_vectors(results[row], value_bias, out[first_row + row, first_column:][:head_size])
        start += length
    return out


@compile_inline
def _add_vectors(first: Floats, second: Floats, out: Floats) -> None:
    for index in range(len(out)):
        out[index] = first[index] + second[index]
