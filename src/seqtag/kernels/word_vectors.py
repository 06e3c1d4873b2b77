"""The parts of a word's vector that pool a variable number of rows: its characters and its pretrained vectors."""

from typing import Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from seqtag.kernels.activations import compute_tanh
from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.kernels.simd import intrinsic

_EXPONENT_SHIFT = np.float32(2.0**112)  # The difference between the exponent biases of float32 and float16.


@intrinsic
def _reinterpret_as_float(_: Any, bits: Any) -> Any:
    def generate_code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(types.float32))

    return types.float32(types.int32), generate_code


@compile_inline
def _decode_half(bits: np.int16) -> Any:
    """Convert a finite float16, which numba has no type for. Sign extension moves the sign bit into position."""
    return _reinterpret_as_float(np.int32((np.int32(bits) << 13) & -0x70002000)) * _EXPONENT_SHIFT


@compile_kernel
def average_vectors(out: Floats, table: NDArray[np.int16], rows: Ints, counts: Ints, scale: float) -> None:
    """Add `scale` times the mean of each word's rows of `table` to the last columns of `out`.

    Args:
        out: Shape (words, at least dim).
        table: Shape (table_size, dim): a view of float16 values.
        rows: Shape (sum of counts,).
        counts: Shape (words,).
        scale: A factor for every mean.
    """
    start = 0
    for word, count in enumerate(counts):
        total = out[word, out.shape[1] - table.shape[1] :]
        factor = np.float32(scale / max(count, 1))
        for index in range(start, start + count):
            vector = table[rows[index]]
            for column in range(len(vector)):
                total[column] += factor * _decode_half(vector[column])
        start += count


@compile_kernel
def convolve_characters(out: Floats, first_column: int, responses: Floats, characters: Ints, counts: Ints) -> None:
    """Write the result of `CharacterCNN` to some columns of `out`.

    Args:
        out: Shape (words, at least first_column + filters), zeroed.
        first_column: The column of the first filter.
        responses: Shape (width, alphabet_size + 1, filters): what a character adds to each filter at each position
            of the window. The last character is the word boundary.
        characters: Shape (sum of counts,).
        counts: Shape (words,).
    """
    width, character_count, filter_count = responses.shape
    activations = np.empty(filter_count, np.float32)
    start = 0
    for word, count in enumerate(counts):
        maxima = out[word, first_column : first_column + filter_count]
        for center in range(count):
            activations.fill(0)
            for offset in range(width):
                index = center + offset - width // 2
                character = characters[start + index] if 0 <= index < count else character_count - 1
                for column in range(filter_count):
                    activations[column] += responses[offset, character, column]
            for column in range(filter_count):
                is_larger = (center == 0) | (activations[column] > maxima[column])
                maxima[column] = activations[column] if is_larger else maxima[column]
        for column in range(filter_count):
            maxima[column] = compute_tanh(maxima[column])
        start += count
