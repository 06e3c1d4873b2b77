"""The transition weights of a linear chain, and the working memory of the forward-backward algorithm.

`chain[from, to]` holds the transition scores; its last tag index is the sentence boundary. In a batch, a sentence
occupies `lengths[sentence]` rows of `emissions`, starting at `offsets[sentence]`.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel, compile_subroutine
from seqtag.kernels.simd import (
    VECTOR_BYTES,
    allocate_padded_rows,
    broadcast_scalar,
    load_vector,
    store_vector,
)
from seqtag.structs.chain.pattern import Pattern, find_pattern, pack_panels

LANE_COUNT = VECTOR_BYTES // 8
_TAYLOR_COEFFICIENTS = tuple(1 / math.factorial(power) for power in range(17, -1, -1))


class Trellis(NamedTuple):
    """The transition weights, and the working memory for one sentence.

    Rows are padded to a multiple of the vector size.
    """

    chain: Floats
    pattern: Pattern
    column_max: Floats  # the maximum transition score into each tag
    forward_weights: Floats  # exp(chain - column_max) over the pattern's block, in panels
    backward_weights: Floats  # its transpose, in panels
    pair_weights: Floats  # the same for the pattern's pairs
    buffer: Floats  # two rows: a gathered operand, and a product before it is scattered
    token_max: Floats  # the maximum score at each token
    weights: Floats  # exp(score - token_max)
    alpha: Floats  # each row sums to 1
    incoming: Floats  # alpha[t - 1] @ forward_weights; the backward pass stores marginals / incoming here
    is_log_step: NDArray[np.bool_]  # whether each token's step was computed in log space
    log_alpha: Floats  # filled for those tokens and the ones before them
    marginals: Floats


@compile_kernel
def join_scores(transitions: Floats, start: Floats, end: Floats, allowed: NDArray[np.bool_]) -> Floats:
    """Return the `chain` matrix (tags + 1, padded tags + 1), in which forbidden transitions and padding are -inf.

    Args:
        transitions: Shape (tags, tags), indexed [from, to].
        start: Shape (tags,). The score of starting with each tag.
        end: Shape (tags,). The score of ending with each tag.
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
            boundary.
    """
    tag_count = len(start)
    chain = allocate_padded_rows(tag_count + 1, tag_count + 1, transitions)
    forbidden = chain.dtype.type(-np.inf)
    for i in range(tag_count):
        for j in range(tag_count):
            score = transitions[i, j]
            chain[i, j] = score if allowed[i, j] else forbidden
        chain[tag_count, i] = start[i] if allowed[tag_count, i] else forbidden
        chain[i, tag_count] = end[i] if allowed[i, tag_count] else forbidden
    chain[tag_count, tag_count] = 0.0
    chain[:, tag_count + 1 :] = forbidden
    return chain


@compile_inline
def exponentiate_values(values: Floats) -> None:
    """Exponentiate `values` in place, to 13 digits. The loop has no library call, so it is vectorized.

    Args:
        values: Shape (count,). Non-positive float64 values.
    """
    for index in range(len(values)):
        value = values[index]
        reduced = (-512.0 if value < -512.0 else value) / 512.0
        result = 0.0
        for coefficient in _TAYLOR_COEFFICIENTS:
            result = result * reduced + coefficient
        for _ in range(9):
            result *= result
        values[index] = 0.0 if value == -np.inf else result


@compile_subroutine
def allocate_trellis(chain: Floats, lengths: Ints) -> Trellis:
    """Return a trellis with the transition weights filled in, and enough rows for the longest sentence.

    Args:
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        lengths: Shape (sentences,). The number of tokens in each sentence.
    """
    tag_count = len(chain) - 1
    max_length = lengths.max() if len(lengths) else 0
    column_max = np.full(tag_count, -1e300)
    for i in range(tag_count):
        for j in range(tag_count):
            column_max[j] = chain[i, j] if chain[i, j] > column_max[j] else column_max[j]
    for j in range(tag_count):
        column_max[j] = 0.0 if column_max[j] == -1e300 else column_max[j]
    pattern = find_pattern(chain)
    forward_weights, backward_weights = _build_block_weights(chain, column_max, pattern.sources, pattern.targets)
    pair_weights = np.empty(len(pattern.pair_sources))
    for pair, target in enumerate(pattern.pair_targets):
        pair_weights[pair] = chain[pattern.pair_sources[pair], target] - column_max[target]
    exponentiate_values(pair_weights)
    storage = allocate_padded_rows(2 + 5 * max_length, tag_count, column_max)
    rows = storage[2:].reshape((5, max_length, storage.shape[1]))
    token_max = np.empty(max_length)
    is_log_step = np.empty(max_length, np.bool_)
    return Trellis(
        chain,
        pattern,
        column_max,
        forward_weights,
        backward_weights,
        pair_weights,
        storage[:2],
        token_max,
        rows[0],
        rows[1],
        rows[2],
        is_log_step,
        rows[3],
        rows[4],
    )


@compile_subroutine
def _build_block_weights(chain: Floats, column_max: Floats, sources: Ints, targets: Ints) -> tuple[Floats, Floats]:
    """Return `Trellis.forward_weights` and `Trellis.backward_weights`."""
    forward_weights = allocate_padded_rows(
        (len(targets) + LANE_COUNT - 1) // LANE_COUNT * len(sources), LANE_COUNT, column_max
    )
    backward_weights = allocate_padded_rows(
        (len(sources) + LANE_COUNT - 1) // LANE_COUNT * len(targets), LANE_COUNT, column_max
    )
    panel_max = allocate_padded_rows(1, LANE_COUNT, column_max)
    pack_panels(chain, sources, targets, forward_weights)
    for panel in range((len(targets) + LANE_COUNT - 1) // LANE_COUNT):
        for lane in range(LANE_COUNT):
            panel_max[0, lane] = column_max[targets[min(panel * LANE_COUNT + lane, len(targets) - 1)]]
        for row in range(panel * len(sources), (panel + 1) * len(sources)):
            store_vector(forward_weights, row, 0, load_vector(forward_weights, row, 0) - load_vector(panel_max, 0, 0))
    exponentiate_values(forward_weights.reshape(-1))
    for row in range(len(backward_weights)):
        store_vector(backward_weights, row, 0, broadcast_scalar(0.0))
    for j in range(len(targets)):
        for i in range(len(sources)):
            backward_weights[i // LANE_COUNT * len(targets) + j, i % LANE_COUNT] = forward_weights[
                j // LANE_COUNT * len(sources) + i, j % LANE_COUNT
            ]
    return forward_weights, backward_weights


@compile_inline
def sum_weighted_rows(weights: Floats, rows: Floats, first_row: int, row_count: int, column: int) -> Any:
    """Return one vector of the product of `weights` and consecutive `rows`. Four accumulators hide instruction latency.

    Args:
        weights: Shape (at least row_count,).
        rows: A matrix with padded rows.
        first_row: The index of the row that `weights[0]` multiplies.
        row_count: The number of rows to sum.
        column: The column index of the vector's first lane.
    """
    row_count = max(row_count, 0)  # Lets the compiler remove the checks for negative indices.
    sum_0 = broadcast_scalar(0.0)
    sum_1 = sum_0
    sum_2 = sum_0
    sum_3 = sum_0
    for i in range(row_count % 4):
        sum_0 = sum_0 + broadcast_scalar(weights[i]) * load_vector(rows, first_row + i, column)
    for i in range(row_count % 4, row_count, 4):
        sum_0 = sum_0 + broadcast_scalar(weights[i]) * load_vector(rows, first_row + i, column)
        sum_1 = sum_1 + broadcast_scalar(weights[i + 1]) * load_vector(rows, first_row + i + 1, column)
        sum_2 = sum_2 + broadcast_scalar(weights[i + 2]) * load_vector(rows, first_row + i + 2, column)
        sum_3 = sum_3 + broadcast_scalar(weights[i + 3]) * load_vector(rows, first_row + i + 3, column)
    return (sum_0 + sum_1) + (sum_2 + sum_3)


@compile_inline
def multiply_transitions(trellis: Trellis, vector: Floats, out: Floats, row: int, transposed: bool) -> None:
    """Set `out[row]` to `vector` times the matrix of transition weights.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        vector: Shape (padded tags,).
        out: Shape (tokens, padded tags).
        row: The row index in `out`.
        transposed: Whether to use the transposed matrix, as the backward pass does.
    """
    pattern = trellis.pattern
    buffer = trellis.buffer
    panels = trellis.backward_weights if transposed else trellis.forward_weights
    inputs = pattern.targets if transposed else pattern.sources
    outputs = pattern.sources if transposed else pattern.targets
    tag_count = len(trellis.column_max)
    if len(inputs) == tag_count and len(outputs) == tag_count:
        for panel in range(out.shape[1] // LANE_COUNT):
            store_vector(
                out, row, panel * LANE_COUNT, sum_weighted_rows(vector, panels, panel * tag_count, tag_count, 0)
            )
        return
    for i in range(len(inputs)):
        buffer[0, i] = vector[inputs[i]]
    panel_count = (len(outputs) + LANE_COUNT - 1) // LANE_COUNT
    for index in range(panel_count):
        # Alternate rows start with the panels that were read last, which are still in the CPU cache.
        panel = index if row % 2 else panel_count - 1 - index
        store_vector(
            buffer, 1, panel * LANE_COUNT, sum_weighted_rows(buffer[0], panels, panel * len(inputs), len(inputs), 0)
        )
    for j in range(out.shape[1]):
        out[row, j] = 0.0
    for j in range(len(outputs)):
        out[row, outputs[j]] = buffer[1, j]
    pair_inputs = pattern.pair_targets if transposed else pattern.pair_sources
    pair_outputs = pattern.pair_sources if transposed else pattern.pair_targets
    for pair in range(len(pair_inputs)):
        out[row, pair_outputs[pair]] += vector[pair_inputs[pair]] * trellis.pair_weights[pair]
