"""Viterbi decoding for a linear chain, and the conversion between paths and spans."""

from typing import Any

import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel, compile_subroutine
from seqtag.kernels.simd import (
    VECTOR_BYTES,
    allocate_padded_rows,
    broadcast_scalar,
    copy_row,
    load_vector,
    maximum,
    store_vector,
    subtract_row_max,
)
from seqtag.structs.chain.pattern import Pattern, find_pattern, get_predecessors, pack_panels
from seqtag.structs.chain.tags import FIRST, INSIDE, LAST, SINGLE

# Sentences are decoded in groups of four, which share each load of the transitions and hide instruction latency.
_GROUP_SIZE = 4


@compile_inline
def _compute_group_maxima(best_scores: Floats, row: int, panel: Floats) -> Any:
    """Return the vector max over i of `best_scores[row, i] + panel[i]`, for `row` and each of the next three rows."""
    max_0 = broadcast_scalar(best_scores.dtype.type(-np.inf))
    max_1 = max_0
    max_2 = max_0
    max_3 = max_0
    for i in range(len(panel)):
        transitions = load_vector(panel, i, 0)
        max_0 = maximum(broadcast_scalar(best_scores[row, i]) + transitions, max_0)
        max_1 = maximum(broadcast_scalar(best_scores[row + 1, i]) + transitions, max_1)
        max_2 = maximum(broadcast_scalar(best_scores[row + 2, i]) + transitions, max_2)
        max_3 = maximum(broadcast_scalar(best_scores[row + 3, i]) + transitions, max_3)
    return max_0, max_1, max_2, max_3


@compile_inline
def _compute_row_maxima(best_scores: Floats, row: int, panel: Floats) -> Any:
    """Compute `_compute_group_maxima` for one row. The four accumulators each cover a quarter of the source tags."""
    source_count = len(panel)
    max_0 = broadcast_scalar(best_scores.dtype.type(-np.inf))
    max_1 = max_0
    max_2 = max_0
    max_3 = max_0
    for i in range(source_count % 4):
        max_0 = maximum(broadcast_scalar(best_scores[row, i]) + load_vector(panel, i, 0), max_0)
    for i in range(source_count % 4, source_count, 4):
        max_0 = maximum(broadcast_scalar(best_scores[row, i]) + load_vector(panel, i, 0), max_0)
        max_1 = maximum(broadcast_scalar(best_scores[row, i + 1]) + load_vector(panel, i + 1, 0), max_1)
        max_2 = maximum(broadcast_scalar(best_scores[row, i + 2]) + load_vector(panel, i + 2, 0), max_2)
        max_3 = maximum(broadcast_scalar(best_scores[row, i + 3]) + load_vector(panel, i + 3, 0), max_3)
    return maximum(maximum(max_0, max_1), maximum(max_2, max_3))


@compile_inline
def _add_block_maxima(
    scores: Floats, row: int, panels: Floats, source_count: int, out: Floats, out_row: int, is_single_row: bool
) -> None:
    """Add the maximum incoming scores through the pattern's block, from four rows of `scores` to four rows of `out`."""
    column = 0
    for first in range(0, len(panels), max(source_count, 1)):
        panel = panels[first : first + source_count]
        if is_single_row:
            store_vector(
                out, out_row, column, load_vector(out, out_row, column) + _compute_row_maxima(scores, row, panel)
            )
        else:
            max_0, max_1, max_2, max_3 = _compute_group_maxima(scores, row, panel)
            store_vector(out, out_row, column, load_vector(out, out_row, column) + max_0)
            store_vector(out, out_row + 1, column, load_vector(out, out_row + 1, column) + max_1)
            store_vector(out, out_row + 2, column, load_vector(out, out_row + 2, column) + max_2)
            store_vector(out, out_row + 3, column, load_vector(out, out_row + 3, column) + max_3)
        column += VECTOR_BYTES // out.itemsize


@compile_inline
def _add_incoming_maxima(
    best_scores: Floats, row: int, row_count: int, chain: Floats, pattern: Pattern, panels: Floats, buffer: Floats
) -> None:
    """Add the maximum incoming scores from the previous token to `row_count` rows of `best_scores` that hold emissions.

    `buffer` has four rows of gathered scores, four rows of the block's maxima, and one row of all incoming scores.
    """
    sources = pattern.sources
    targets = pattern.targets
    tag_count = len(chain) - 1
    previous_row = row - _GROUP_SIZE
    if len(sources) == tag_count and len(targets) == tag_count:
        _add_block_maxima(best_scores, previous_row, panels, tag_count, best_scores, row, row_count == 1)
        return
    for k in range(row_count):
        for i in range(len(sources)):
            buffer[k, i] = best_scores[previous_row + k, sources[i]]
        for j in range(len(targets)):
            buffer[_GROUP_SIZE + k, j] = 0.0
    _add_block_maxima(buffer, 0, panels, len(sources), buffer, _GROUP_SIZE, row_count == 1)
    incoming_scores = buffer[2 * _GROUP_SIZE]
    for k in range(row_count):
        for j in range(tag_count):
            incoming_scores[j] = -np.inf
        for j in range(len(targets)):
            incoming_scores[targets[j]] = buffer[_GROUP_SIZE + k, j]
        for pair in range(len(pattern.pair_sources)):
            source = pattern.pair_sources[pair]
            target = pattern.pair_targets[pair]
            incoming_scores[target] = max(
                incoming_scores[target], best_scores[previous_row + k, source] + chain[source, target]
            )
        for j in range(tag_count):
            best_scores[row + k, j] += incoming_scores[j]


@compile_inline
def _find_best_predecessor(best_scores: Floats, row: int, chain: Floats, pattern: Pattern, next_tag: int) -> int:
    max_score = best_scores.dtype.type(-np.inf)
    best_tag = 0
    predecessors = get_predecessors(pattern, next_tag)
    is_dense = len(predecessors) == len(chain) - 1
    for index in range(len(predecessors)):
        i = index if is_dense else predecessors[index]
        score = best_scores[row, i] + chain[i, next_tag]
        best_tag = i if score > max_score else best_tag
        max_score = score if score > max_score else max_score
    return best_tag


@compile_kernel
def run_viterbi(emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, tags: Ints) -> None:
    """Write each sentence's best path into `tags`.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        tags: Output, shape (tokens,).
    """
    tag_count = emissions.shape[1]
    lane_count = VECTOR_BYTES // chain.itemsize
    pattern = find_pattern(chain)
    panels = allocate_padded_rows(
        (len(pattern.targets) + lane_count - 1) // lane_count * len(pattern.sources), 1, chain
    )
    pack_panels(chain, pattern.sources, pattern.targets, panels)
    buffer = allocate_padded_rows(2 * _GROUP_SIZE + 1, tag_count, chain)
    best_scores = allocate_padded_rows(_GROUP_SIZE * (lengths.max() if len(lengths) else 0), tag_count, chain)
    for first in range(0, len(lengths), _GROUP_SIZE):
        group_offsets = offsets[first : first + _GROUP_SIZE]
        group_lengths = lengths[first : first + _GROUP_SIZE]
        for t in range(group_lengths.max()):
            # Row maxima are subtracted, so that large scores and long sentences do not lose precision.
            for k in range(len(group_lengths)):
                if t < group_lengths[k]:
                    copy_row(emissions, group_offsets[k] + t, best_scores, _GROUP_SIZE * t + k, -np.inf)
                    subtract_row_max(best_scores, _GROUP_SIZE * t + k)
            if t:
                _add_incoming_maxima(best_scores, _GROUP_SIZE * t, len(group_lengths), chain, pattern, panels, buffer)
            else:
                for k in range(len(group_lengths)):
                    for column in range(0, tag_count, lane_count):
                        store_vector(
                            best_scores,
                            k,
                            column,
                            load_vector(best_scores, k, column) + load_vector(chain, tag_count, column),
                        )
            for k in range(len(group_lengths) if t % 8 == 0 else 0):
                subtract_row_max(best_scores, _GROUP_SIZE * t + k)
        # Only the best path needs back-pointers, so they are recomputed here.
        for t in range(group_lengths.max() - 1, -1, -1):
            for k in range(len(group_lengths)):
                if t < group_lengths[k]:
                    next_tag = tags[group_offsets[k] + t + 1] if t + 1 < group_lengths[k] else tag_count
                    tags[group_offsets[k] + t] = _find_best_predecessor(
                        best_scores, _GROUP_SIZE * t + k, chain, pattern, next_tag
                    )


@compile_kernel
def find_invalid_path(emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, tags: Ints) -> int:
    """Return the index of the first sentence that has a NaN or +inf score or no valid path, or -1 if there is none.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        tags: Shape (tokens,). The paths from `run_viterbi`, which score -inf in a sentence with no valid path.
    """
    boundary = len(chain) - 1
    is_chain_valid = _is_below_infinity(chain)
    for sentence, length in enumerate(lengths):
        if length == 0:
            continue
        is_valid = is_chain_valid and _is_below_infinity(emissions[offsets[sentence] : offsets[sentence] + length])
        previous = boundary
        for row in range(offsets[sentence], offsets[sentence] + length):
            is_valid &= (chain[previous, tags[row]] > -np.inf) & (emissions[row, tags[row]] > -np.inf)
            previous = tags[row]
        if not is_valid or chain[previous, boundary] == -np.inf:
            return sentence
    return -1


@compile_subroutine
def _is_below_infinity(scores: Floats) -> bool:
    values = scores.reshape(-1)
    valid_count = 0
    for index in range(len(values)):
        valid_count += values[index] < values.dtype.type(np.inf)
    return valid_count == len(values)


@compile_kernel
def extract_spans(tags: Ints, offsets: Ints, lengths: Ints, roles: Ints, tag_count: int) -> Ints:
    """Return the spans that `tags` encodes, shape (span_count, 4), as (sentence, start, end, label).

    Args:
        tags: Shape (tokens,). Paths that satisfy the constraints.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        roles: Shape (labels, 4). See `ChainTags.roles`.
        tag_count: The number of tags.
    """
    tag_labels = np.full(tag_count + 1, -1)
    is_span_start = np.zeros(tag_count + 1, np.bool_)
    for label, role in enumerate(roles):
        tag_labels[role[INSIDE]] = label
        tag_labels[role[LAST]] = label
        tag_labels[role[SINGLE]] = label
        tag_labels[role[FIRST]] = label
        is_span_start[role[SINGLE]] = True
        is_span_start[role[FIRST]] = True
    spans = np.empty((len(tags), 4), np.int64)
    span_count = 0
    for sentence, length in enumerate(lengths):
        for t in range(length):
            tag = tags[offsets[sentence] + t]
            if is_span_start[tag]:
                spans[span_count, 0] = sentence
                spans[span_count, 1] = t
                spans[span_count, 3] = tag_labels[tag]
                span_count += 1
            if span_count and tag_labels[tag] >= 0:
                spans[span_count - 1, 2] = t + 1
    return spans[:span_count].copy()


@compile_kernel
def encode_span_tags(spans: Ints, roles: Ints, offsets: Ints, token_count: int) -> Ints:
    """Return the tag ids (token_count,) that encode `spans`, with tag 0 outside them.

    Args:
        spans: Shape (span_count, 4), as (sentence, start, end, label).
        roles: Shape (labels, 4). See `ChainTags.roles`.
        offsets: Shape (sentences,). The first row of each sentence.
        token_count: The total number of tokens.
    """
    tags = np.zeros(token_count, np.int64)
    for sentence, start, end, label in spans:
        span_tags = tags[offsets[sentence] + start : offsets[sentence] + end]
        span_tags[:] = roles[label, INSIDE]
        span_tags[-1] = roles[label, LAST]
        span_tags[0] = roles[label, FIRST if end - start > 1 else SINGLE]
    return tags
