"""The document memory and the span scores, for tagging on a CPU."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.jit import Floats, Ints, compile_kernel
from seqtag.kernels.products import multiply_floats

_BLOCK_TOKENS = 12


@compile_kernel
def add_memory(
    out: Floats, states: Floats, keys: Ints, passage_sizes: Ints, panels: NDArray[Any], column_values: Floats
) -> None:
    """Add the projection of each repeated word's mean state in its passage, less its own state, to `out`.

    Args:
        out: Shape (tokens, at most the padded column count).
        states: Shape (tokens, dim).
        keys: Shape (tokens,): a small id that is equal for all occurrences of a word.
        passage_sizes: Shape (passages,): the number of tokens in each passage.
        panels: The packed weights of the memory.
        column_values: Their scales, with no bias.
    """
    counts = np.zeros(keys.max() + 1, np.int64)
    sum_rows = np.empty(len(counts), np.int64)
    sums = np.empty((passage_sizes.max(), states.shape[1]), np.float32)
    differences = np.empty((len(sums) + 8 * _BLOCK_TOKENS, states.shape[1]), np.float32)
    products = np.empty((len(differences), column_values.shape[1]), np.float32)
    tokens = np.empty(len(differences), np.int64)
    pending_count = 0
    start = 0
    for size in passage_sizes:
        for token in range(start, start + size):
            key = keys[token]
            sum_rows[key] = sum_rows[key] if counts[key] else token - start
            row = sum_rows[key]
            for column in range(states.shape[1]):
                sums[row, column] = states[token, column] + (sums[row, column] if counts[key] else np.float32(0))
            counts[key] += 1
        for token in range(start, start + size):
            if counts[keys[token]] > 1:
                factor = np.float32(1 / counts[keys[token]])
                row = sum_rows[keys[token]]
                for column in range(states.shape[1]):
                    differences[pending_count, column] = factor * sums[row, column] - states[token, column]
                tokens[pending_count] = token
                pending_count += 1
        for token in range(start, start + size):
            counts[keys[token]] = 0
        start += size
        if pending_count > 8 * _BLOCK_TOKENS or start == len(keys):
            multiply_floats(products[:pending_count], differences[:pending_count], panels, column_values)
            for row in range(pending_count):
                token = tokens[row]
                for column in range(out.shape[1]):
                    out[token, column] += products[row, column]
            pending_count = 0


@compile_kernel
def score_endpoints(
    ends: Floats, widths: Floats, panels: NDArray[Any], column_values: Floats, output_count: int
) -> Floats:
    """Return what a span head with `EndpointRepresentation` returns, shape (tokens, max_width, output_count).

    Args:
        ends: Shape (tokens, 2 * dim): each token's projection as a first word, and as a last word.
        widths: Shape (max_width, dim): the width embedding.
        panels: The packed output layer.
        column_values: Its scales and bias.
        output_count: The number of its outputs.
    """
    max_width, dim = widths.shape
    scores = np.empty((len(ends), max_width, output_count), np.float32)
    spans = np.empty((_BLOCK_TOKENS * max_width, dim), np.float32)
    products = np.empty((len(spans), column_values.shape[1]), np.float32)
    for start in range(0, len(ends), _BLOCK_TOKENS):
        row_count = min(_BLOCK_TOKENS, len(ends) - start) * max_width
        for row in range(row_count):
            token, width = divmod(start * max_width + row, max_width)
            first = ends[token]
            last = ends[min(token + width, len(ends) - 1), dim:]
            for column in range(dim):
                value = first[column] + last[column] + widths[width, column]
                spans[row, column] = np.float32(0) if value < 0 else value
        multiply_floats(products[:row_count], spans[:row_count], panels, column_values)
        block = scores[start:].reshape((-1, output_count))
        for row in range(row_count):
            for column in range(output_count):
                block[row, column] = products[row, column]
    return scores
