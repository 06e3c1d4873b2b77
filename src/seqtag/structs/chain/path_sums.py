"""Sums over all paths for a batch: log Z, the loss, their gradients and span probabilities."""

import math

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.structs.chain.counts import add_expected_counts, allocate_block_counts, flush_block_counts
from seqtag.structs.chain.forward_backward import get_transition_marginal, run_backward_pass, run_forward_pass
from seqtag.structs.chain.tags import FIRST, INSIDE, LAST, SINGLE
from seqtag.structs.chain.trellis import Trellis, allocate_trellis


@compile_kernel
def compute_log_partitions(
    emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, marginals: Floats, counts: Floats
) -> Floats:
    """Return log Z of each sentence, shape (sentences,), in float64, and optionally compute its gradients.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        marginals: Shape (tokens, tags), zeroed. Receives the gradient of `emissions`. Pass no rows to skip the
            gradients.
        counts: Shape (sentences, tags + 1, tags + 1), zeroed. Receives the gradient of `chain`, and requires
            `marginals`. With a first dimension of 1 it receives the sum over sentences; with 0 it is skipped.
    """
    trellis = allocate_trellis(chain, lengths)
    log_z = np.zeros(len(lengths))
    no_counts = np.empty((0, 0), counts.dtype)
    block_counts = allocate_block_counts(trellis, len(counts) > 0)
    for sentence, length in enumerate(lengths):
        if length == 0:
            continue
        offset = offsets[sentence]
        log_z[sentence] = run_forward_pass(trellis, emissions[offset : offset + length])
        if len(marginals) == 0 or not math.isfinite(log_z[sentence]):
            continue
        run_backward_pass(trellis, length, counts[sentence % len(counts)] if len(counts) else no_counts)
        for t in range(length):
            for j in range(emissions.shape[1]):
                marginals[offset + t, j] = trellis.marginals[t, j]
        if len(counts):
            add_expected_counts(trellis, length, block_counts, counts[sentence % len(counts)])
        if len(counts) > 1:
            flush_block_counts(trellis, block_counts, counts[sentence])
    if len(counts) == 1:
        flush_block_counts(trellis, block_counts, counts[0])
    return log_z


@compile_kernel
def subtract_paths(
    emissions: Floats,
    offsets: Ints,
    lengths: Ints,
    chain: Floats,
    allowed: NDArray[np.bool_],
    tags: Ints,
    log_z: Floats,
    marginals: Floats,
    counts: Floats,
) -> int:
    """Convert the results of `compute_log_partitions` into the loss of `tags` and its gradients, in place.

    Returns the row of the first tag that is out of range or violates `allowed`, or -1.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
            boundary.
        tags: Shape (tokens,). The gold tag ids.
        log_z: Shape (sentences,). The gold path's score is subtracted from it.
        marginals: As filled by `compute_log_partitions`.
        counts: As filled by `compute_log_partitions`.
    """
    boundary = len(chain) - 1
    for sentence, length in enumerate(lengths):
        previous = boundary
        for t in range(length + 1 if length else 0):
            row = offsets[sentence] + min(t, length - 1)
            tag = tags[row] if t < length else boundary
            if (t < length and not 0 <= tag < boundary) or not allowed[previous, tag]:
                return int(row)
            log_z[sentence] -= chain[previous, tag]
            if t < length:
                log_z[sentence] -= emissions[row, tag]
                if len(marginals):
                    marginals[row, tag] -= 1.0
            if len(counts):
                counts[sentence % len(counts), previous, tag] -= 1.0
            previous = tag
    return -1


@compile_inline
def _get_predecessor_probability(trellis: Trellis, t: int, previous: int, tag: int) -> float:
    """Return the probability of `previous` at `t - 1`, conditional on `tag` at `t`."""
    joint_probability = get_transition_marginal(trellis, t, previous, tag)
    return joint_probability / trellis.marginals[t, tag] if joint_probability else 0.0


@compile_inline
def _get_end_probability(trellis: Trellis, length: int, t: int, tag: int, role: Ints) -> float:
    """Return the probability that the tag at `t` is `tag` and that the span ends there."""
    if tag < 0:
        return 0.0
    probability = float(trellis.marginals[t, tag])
    # In BIO only the next tag shows that a mention has ended.
    if role[LAST] == role[INSIDE] != role[FIRST] and role[LAST] >= 0 and t + 1 < length:
        probability -= get_transition_marginal(trellis, t + 1, tag, role[LAST])
    return max(probability, 0.0)


@compile_kernel
def compute_span_probabilities(
    emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, roles: Ints, spans: Ints
) -> Floats:
    """Return the probability of each span, shape (span_count,). It is NaN in a sentence whose log Z is not finite.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        roles: Shape (labels, 4). See `ChainTags.roles`.
        spans: Shape (span_count, 4), as (sentence, start, end, label). Sorting by sentence avoids repeated passes.
    """
    trellis = allocate_trellis(chain, lengths)
    no_counts = np.empty((0, 0), emissions.dtype)
    probabilities = np.full(len(spans), np.nan)
    current_sentence = -1
    log_z = 0.0
    for index in range(len(spans)):
        sentence = spans[index, 0]
        start = spans[index, 1]
        end = spans[index, 2]
        role = roles[spans[index, 3]]
        if sentence != current_sentence:
            current_sentence = sentence
            log_z = run_forward_pass(trellis, emissions[offsets[sentence] : offsets[sentence] + lengths[sentence]])
            if math.isfinite(log_z):
                run_backward_pass(trellis, lengths[sentence], no_counts)
        if not math.isfinite(log_z):
            continue
        tag = role[SINGLE] if end - start == 1 else role[LAST]
        probability = _get_end_probability(trellis, lengths[sentence], end - 1, tag, role)
        for t in range(end - 1, start, -1):
            previous = role[FIRST] if t - 1 == start else role[INSIDE]
            probability *= _get_predecessor_probability(trellis, t, previous, tag)
            tag = previous
        probabilities[index] = min(probability, 1.0)
    return probabilities


@compile_kernel
def find_likely_spans(
    emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, roles: Ints, min_probability: float
) -> tuple[Ints, Floats]:
    """Return the spans (span_count, 4) whose probability is at least `min_probability`, and their probabilities.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        roles: Shape (labels, 4). See `ChainTags.roles`.
        min_probability: The threshold, which must be greater than 0.
    """
    trellis = allocate_trellis(chain, lengths)
    no_counts = np.empty((0, 0), emissions.dtype)
    matches = []
    for sentence, length in enumerate(lengths):
        if length == 0 or not math.isfinite(
            run_forward_pass(trellis, emissions[offsets[sentence] : offsets[sentence] + length])
        ):
            continue
        run_backward_pass(trellis, length, no_counts)
        for last in range(length):
            for label, role in enumerate(roles):
                probability = _get_end_probability(trellis, length, last, role[SINGLE], role)
                if probability >= min_probability:
                    matches.append((sentence, last, last + 1, label, probability))
                # A suffix's probability only decreases as it extends left. Per-token labels have no suffix.
                t = last
                tag = role[LAST]
                suffix_probability = (
                    _get_end_probability(trellis, length, last, tag, role) if role[FIRST] != role[INSIDE] else 0.0
                )
                while t > 0 and suffix_probability >= min_probability:
                    probability = suffix_probability * _get_predecessor_probability(trellis, t, role[FIRST], tag)
                    if probability >= min_probability:
                        matches.append((sentence, t - 1, last + 1, label, probability))
                    suffix_probability = suffix_probability * _get_predecessor_probability(
                        trellis, t, role[INSIDE], tag
                    )
                    t = t - 1
                    tag = role[INSIDE]
    spans = np.empty((len(matches), 4), np.int64)
    probabilities = np.empty(len(matches))
    for index, row in enumerate(matches):
        spans[index, 0], spans[index, 1], spans[index, 2], spans[index, 3], probabilities[index] = row
    return spans, probabilities
