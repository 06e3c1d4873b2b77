# mypy: allow-untyped-decorators, allow-untyped-defs, allow-incomplete-defs
"""The forward-backward algorithm over paths of spans as a Triton kernel, with one program per sentence.

It serves the semi-Markov CRF and the filtered models. They differ in which spans have a score above -inf, and in the
rows at which a span's successor may start. All sums are in log space and in float64.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from seqtag.structs.chain.triton_kernels import compute_log_sum


@triton.jit
def _run_forward_backward(
    scores,
    offsets,
    lengths,
    transitions,
    windows,
    log_z,
    marginals,
    counts,
    start_sums,  # [row, state]: over the suffixes whose first span starts at this row and has this state
    window_sums,  # the same for a first span that starts anywhere in this row's window
    end_sums,  # [row, state]: over the suffixes after a span that has this state and ends before this row
    start_marginals,
    end_marginals,
    max_width,
    state_count,
    padded_width: tl.constexpr,
    padded_state_count: tl.constexpr,
):
    sentence = tl.program_id(0).to(tl.int64)
    first_row = tl.load(offsets + sentence)
    end_row = first_row + tl.load(lengths + sentence)
    if end_row > first_row:
        negative_infinity = -float("inf")
        states = tl.arange(0, padded_state_count)
        is_state = states < state_count
        steps = tl.arange(0, padded_width)[:, None]
        # A tile is the spans that start at one row, or `max_width` consecutive rows of a [row, state] array.
        tile = steps * state_count + states[None, :]
        is_in_tile = (steps < max_width) & is_state[None, :]
        pairs = states[:, None] + states[None, :] * state_count  # Indexed [to, from].
        is_pair = is_state[:, None] & is_state[None, :]
        pair_scores = tl.load(transitions + pairs, is_pair, negative_infinity)

        # Each barrier separates a store from the loads of other threads.
        row = end_row
        while row > first_row:
            row -= 1
            cells = row * state_count + states
            suffixes = _load_suffixes(scores, end_sums, row, end_row, steps, tile, is_in_tile, max_width, state_count)
            tl.store(start_sums + cells, compute_log_sum(suffixes, 0.0), is_state)
            tl.debug_barrier()
            window_row, is_in_window = _load_window(windows, row, end_row, steps, is_in_tile)
            starts = tl.load(start_sums + window_row * state_count + tile, is_in_window, negative_infinity)
            window_sum = compute_log_sum(starts, 0.0)
            tl.store(window_sums + cells, window_sum, is_state)
            end_sum = compute_log_sum(pair_scores + window_sum[:, None], 0.0)
            tl.store(end_sums + cells, tl.where(window_row < end_row, end_sum, 0.0), is_state)
            tl.debug_barrier()

        total = compute_log_sum(tl.load(window_sums + row * state_count + states, is_state, negative_infinity), 0.0)
        total = tl.where(row + tl.load(windows + 2 * row) < end_row, total, 0.0)
        tl.store(log_z + sentence, total)

        expected_counts = tl.zeros([padded_state_count, padded_state_count], tl.float64)
        while row < end_row:
            cells = row * state_count + states
            window_sum = tl.load(window_sums + cells, is_state, negative_infinity)
            pair_marginals = _distribute_probability(
                tl.load(end_marginals + cells, is_state, 0.0),
                pair_scores + window_sum[:, None],
                tl.load(end_sums + cells, is_state, 0.0),
            )
            expected_counts += pair_marginals
            window_marginals = tl.where(row == first_row, tl.exp(window_sum - total), tl.sum(pair_marginals, 1))
            window_row, is_in_window = _load_window(windows, row, end_row, steps, is_in_tile)
            starts = tl.load(start_sums + window_row * state_count + tile, is_in_window, negative_infinity)
            _add_tile(
                start_marginals + window_row * state_count + tile,
                _distribute_probability(window_marginals, starts, window_sum),
                is_in_window,
            )
            span_marginals = _distribute_probability(
                tl.load(start_marginals + cells, is_state, 0.0),
                _load_suffixes(scores, end_sums, row, end_row, steps, tile, is_in_tile, max_width, state_count),
                tl.load(start_sums + cells, is_state, 0.0),
            )
            tl.store(marginals + row * max_width * state_count + tile, span_marginals, is_in_tile)
            row += 1
            _add_tile(end_marginals + row * state_count + tile, span_marginals, is_in_tile & (row + steps < end_row))
        tl.store(counts + sentence * state_count * state_count + pairs, expected_counts, is_pair)


@triton.jit
def _load_suffixes(scores, end_sums, row, end_row, steps, tile, is_in_tile, max_width, state_count):
    """Return the log-sum-exp of the suffixes that begin with each span of `row`."""
    is_inside = is_in_tile & (row + steps < end_row)
    span_scores = tl.load(scores + row * max_width * state_count + tile, is_inside, -float("inf"))
    return span_scores + tl.load(
        end_sums + (row + 1) * state_count + tile, is_inside & (row + steps + 1 < end_row), 0.0
    )


@triton.jit
def _load_window(windows, row, end_row, steps, is_in_tile):
    """Return the first row of the window of `row`, and the mask of its tile."""
    window_row = row + tl.load(windows + 2 * row)
    return window_row, is_in_tile & (steps < tl.load(windows + 2 * row + 1)) & (window_row + steps < end_row)


@triton.jit
def _distribute_probability(probabilities, terms, log_sums):
    """Divide each column's probability among its `terms`, whose log-sum-exp is `log_sums`."""
    return tl.where(probabilities[None, :] > 0, probabilities[None, :] * tl.exp(terms - log_sums[None, :]), 0.0)


@triton.jit
def _add_tile(pointers, values, mask):
    sums = tl.load(pointers, mask, 0.0) + values
    tl.debug_barrier()
    tl.store(pointers, sums, mask)
    tl.debug_barrier()


def compute_log_partitions(
    scores: Tensor, offsets: Tensor, lengths: Tensor, transitions: Tensor, *, windows: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return log Z (sentences,), the marginals (shaped as `scores`) and the counts (sentences, states, states).

    Args:
        scores: Shape (tokens, max_width, states), by first token, width - 1 and state. -inf excludes a span.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (states, states), indexed [from, to].
        windows: Shape (tokens, 2). A path that has reached a row continues with a span that starts in that row's
            window. The columns are the distance to the window, and its row count, which is at most `max_width`.
            The path ends if the window is beyond the sentence.
    """
    scores = scores.double().contiguous()
    token_count, max_width, state_count = scores.shape
    log_z = scores.new_zeros(len(lengths))
    marginals = torch.zeros_like(scores)
    counts = scores.new_zeros(len(lengths), state_count, state_count)
    # Separate allocations have a constant alignment, on which Triton specializes a kernel.
    buffers = [scores.new_zeros(token_count, state_count) for _ in range(5)]
    inputs = scores, offsets, lengths, transitions.double().contiguous(), windows.contiguous()
    _launch_kernel(*inputs, log_z, marginals, counts, *buffers, max_width=max_width, state_count=state_count)
    return log_z, marginals, counts


def _launch_kernel(scores: Tensor, offsets: Tensor, *tensors: Tensor, max_width: int, state_count: int) -> None:
    padded_width, padded_state_count = (max(triton.next_power_of_2(size), 2) for size in (max_width, state_count))
    warp_count = min(max(max(padded_width, padded_state_count) * padded_state_count // 256, 1), 16)
    with torch.cuda.device_of(scores):
        _run_forward_backward[(len(offsets),)](
            scores, offsets, *tensors, max_width, state_count, padded_width, padded_state_count, num_warps=warp_count
        )
