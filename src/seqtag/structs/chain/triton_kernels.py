"""The chain's forward-backward and Viterbi algorithms as Triton kernels, with one program per sentence.

Emissions have shape (tokens, tags). The last row and column of `chain[from, to]` are the sentence boundary, and
forbidden transitions are -inf. Scores are in log space, shifted at each token so that the maximum is 0. Triton
interprets a kernel's annotations as its own types, so only constants are annotated.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _get_safe_max(scores, axis: tl.constexpr):
    """Return the maximum along `axis`, or 0 where every score is -inf, so that it is safe to subtract."""
    max_score = tl.max(scores, axis)
    return tl.where(max_score == -float("inf"), 0.0, max_score)


@triton.jit
def compute_log_sum(scores, addend):
    """Return the log-sum-exp over axis 0, plus `addend`. The large terms are added first, to limit rounding error.

    Args:
        scores: A block with one or two axes.
        addend: A scalar, or one value per column.
    """
    max_score = _get_safe_max(scores, 0)
    return (max_score + addend) + tl.log(tl.sum(tl.exp(scores - tl.expand_dims(max_score, 0)), 0))


@triton.jit
def _load_transitions(chain, tag_count, width: tl.constexpr):
    tags = tl.arange(0, width)
    negative_infinity = -float("inf")
    is_tag = tags < tag_count
    transitions = tl.load(
        chain + tags[:, None] * (tag_count + 1) + tags[None, :], is_tag[:, None] & is_tag[None, :], negative_infinity
    )
    start = tl.load(chain + tag_count * (tag_count + 1) + tags, is_tag, negative_infinity)
    return (
        tags,
        is_tag,
        transitions,
        start,
        tl.load(chain + tags * (tag_count + 1) + tag_count, is_tag, negative_infinity),
    )


@triton.jit
def _run_forward_backward(
    emissions,
    offsets,
    lengths,
    chain,
    log_z,
    marginals,
    counts,
    tag_count,
    width: tl.constexpr,
    gradient_level: tl.constexpr,
):
    sentence = tl.program_id(0).to(tl.int64)
    length = tl.load(lengths + sentence)
    if length > 0:
        tags, is_tag, transitions, start, end = _load_transitions(chain, tag_count, width)
        offset = tl.load(offsets + sentence) * tag_count
        last_offset = (tl.load(offsets + sentence) + length - 1) * tag_count
        first_offset = offset
        negative_infinity = -float("inf")
        total = tl.zeros([], tl.float64)
        alpha = start + tl.load(emissions + offset + tags, is_tag, negative_infinity)
        while offset < last_offset:
            total += _get_safe_max(alpha, 0).to(tl.float64)
            alpha -= _get_safe_max(alpha, 0)
            if gradient_level > 0:  # The marginals' rows hold the forward scores until the backward pass replaces them.
                tl.store(marginals + offset + tags, alpha, is_tag)
            offset += tag_count
            alpha = compute_log_sum(
                alpha[:, None] + transitions, tl.load(emissions + offset + tags, is_tag, negative_infinity)
            )
        alpha += end
        total += _get_safe_max(alpha, 0).to(tl.float64)
        alpha -= _get_safe_max(alpha, 0)
        final_log_sum = compute_log_sum(alpha, 0.0)
        tl.store(log_z + sentence, total + final_log_sum.to(tl.float64))
        if gradient_level > 0:
            tl.debug_barrier()
            is_finite = tl.abs(final_log_sum) < float("inf")
            tag_marginals = tl.where(is_finite, tl.exp(alpha - final_log_sum), 0.0)
            sentence_counts = counts + sentence * (tag_count + 1) * (tag_count + 1)
            if gradient_level > 1:
                tl.store(sentence_counts + tags * (tag_count + 1) + tag_count, tag_marginals, is_tag)
            expected_counts = tl.zeros([width, width], transitions.dtype)
            while offset > first_offset:
                tl.store(marginals + offset + tags, tag_marginals, is_tag)
                offset -= tag_count
                # Given the tag at one token, the one before depends only on the forward scores.
                incoming = tl.load(marginals + offset + tags, is_tag, negative_infinity)[:, None] + transitions
                weights = tl.exp(incoming - _get_safe_max(incoming, 0)[None, :])
                pair_marginals = tl.where(
                    tag_marginals[None, :] > 0, weights * (tag_marginals / tl.sum(weights, 0))[None, :], 0.0
                )
                expected_counts += pair_marginals
                tag_marginals = tl.sum(pair_marginals, 1)
                tl.debug_barrier()
            tl.store(marginals + offset + tags, tag_marginals, is_tag)
            if gradient_level > 1:
                tl.store(sentence_counts + tag_count * (tag_count + 1) + tags, tag_marginals, is_tag)
                tl.store(
                    sentence_counts + tags[:, None] * (tag_count + 1) + tags[None, :],
                    expected_counts,
                    is_tag[:, None] & is_tag[None, :],
                )


@triton.jit
def _find_best_paths(emissions, offsets, lengths, chain, back_pointers, paths, tag_count, width: tl.constexpr):
    sentence = tl.program_id(0)
    length = tl.load(lengths + sentence)
    if length > 0:
        tags, is_tag, transitions, start, end = _load_transitions(chain, tag_count, width)
        first_row = tl.load(offsets + sentence)
        negative_infinity = -float("inf")
        row = first_row
        best_scores = start + tl.load(emissions + first_row * tag_count + tags, is_tag, negative_infinity)
        while row < first_row + length - 1:
            row += 1
            incoming = (best_scores - _get_safe_max(best_scores, 0))[:, None] + transitions
            tl.store(back_pointers + row * tag_count + tags, tl.argmax(incoming, 0), is_tag)
            best_scores = tl.max(incoming, 0) + tl.load(emissions + row * tag_count + tags, is_tag, negative_infinity)
        tl.debug_barrier()
        # With NaN scores, argmax could return a padding index.
        tag = tl.minimum(tl.argmax(best_scores + end, 0), tag_count - 1).to(tl.int64)
        while row > first_row:
            tl.store(paths + row, tag)
            tag = tl.minimum(tl.load(back_pointers + row * tag_count + tag), tag_count - 1).to(tl.int64)
            row -= 1
        tl.store(paths + row, tag)


def compute_log_partitions(
    emission_rows: Tensor, offsets: Tensor, lengths: Tensor, chain: Tensor, gradient_level: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return log Z (sentences,) in float64, marginals (tokens, tags) and counts (sentences, tags + 1, tags + 1).

    Args:
        emission_rows: Shape (tokens, tags), contiguous.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, tags + 1), contiguous.
        gradient_level: 0 computes log Z only, 1 adds the marginals, and 2 adds the counts. A skipped result has no
            rows.
    """
    log_z = emission_rows.new_zeros(len(lengths), dtype=torch.float64)
    marginals = emission_rows.new_zeros(len(emission_rows) if gradient_level > 0 else 0, emission_rows.shape[1])
    counts = emission_rows.new_zeros(len(lengths) if gradient_level > 1 else 0, *chain.shape)
    _launch_kernel(
        _run_forward_backward,
        emission_rows,
        offsets,
        lengths,
        chain,
        log_z,
        marginals,
        counts,
        gradient_level=gradient_level,
    )
    return log_z, marginals, counts


def run_viterbi(emission_rows: Tensor, offsets: Tensor, lengths: Tensor, chain: Tensor) -> Tensor:
    """Return the tag ids of each sentence's best path, shape (tokens,).

    Args:
        emission_rows: Shape (tokens, tags), contiguous.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, tags + 1), contiguous.
    """
    paths = emission_rows.new_zeros(len(emission_rows), dtype=torch.int64)
    _launch_kernel(
        _find_best_paths,
        emission_rows,
        offsets,
        lengths,
        chain,
        torch.empty_like(emission_rows, dtype=torch.int32),
        paths,
    )
    return paths


def _launch_kernel(kernel: Any, emission_rows: Tensor, offsets: Tensor, *tensors: Tensor, **constants: int) -> None:
    tag_count = emission_rows.shape[1]
    width = max(triton.next_power_of_2(tag_count), 2)
    if emission_rows.numel():
        with torch.cuda.device_of(emission_rows):
            warp_count = min(max(width * width // 1024, 1), 16)
            kernel[(len(offsets),)](
                emission_rows, offsets, *tensors, tag_count, width=width, num_warps=warp_count, **constants
            )
