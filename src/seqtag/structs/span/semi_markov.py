"""The semi-Markov CRF over all segmentations of a sentence.

A segment's state is 0 for the null segment, which is one token wide, or `label + 1` for a labelled span.
"""

import math

import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.structs.span.graph import compute_log_sum

# Terms underflow below 1e-308, so a larger sum is accurate. A smaller sum is recomputed in log space.
_UNDERFLOW_THRESHOLD = 1e-200


@compile_inline
def _multiply_matrix(vector: Floats, matrix: Floats, out: Floats) -> None:
    """Set `out` to `vector @ matrix`."""
    out[:] = 0.0
    for i in range(len(vector)):
        factor = vector[i]
        for j in range(len(out)):
            out[j] += factor * matrix[i, j]


@compile_kernel
def compute_log_partitions(
    scores: Floats, offsets: Ints, lengths: Ints, transitions: Floats, marginals: Floats, counts: Floats
) -> Floats:
    """Return log Z of each sentence, shape (sentences,), and compute its gradients.

    Sums over transitions are products of probabilities, which avoids one exponential per token and pair of states.

    Args:
        scores: Shape (tokens, max_width, states). The score of each segment, by first token, width - 1 and state.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (states, states), indexed [from, to].
        marginals: Shaped as `scores`. Each segment's probability is added to it.
        counts: Shape (states, states). The expected transition counts are added to it. Pass no rows to skip them.
    """
    _, max_width, state_count = scores.shape
    log_z = np.zeros(len(lengths))
    zeros = np.zeros(state_count)
    segment_scores = np.empty(max_width)
    row_max = np.empty(state_count)
    weights = np.empty((state_count, state_count))  # exp(transitions - row_max)
    transposed_weights = np.empty((state_count, state_count))
    for previous in range(state_count):
        row_max[previous] = transitions[previous].max()
        for state in range(state_count):
            weights[previous, state] = math.exp(transitions[previous, state] - row_max[previous])
            transposed_weights[state, previous] = weights[previous, state]
    ratios = np.empty(state_count)
    start_marginals = np.empty(state_count)
    for sentence, length in enumerate(lengths):
        if length == 0:
            continue
        offset = offsets[sentence]
        # The log-sum-exp of all suffixes from a position, by the state of the next and of the previous segment.
        start_scores = np.empty((length + 1, state_count))
        end_scores = np.zeros((length + 1, state_count))
        start_weights = np.empty((length, state_count))  # exp(start_scores), scaled to a row maximum of 1
        sums = np.empty((length, state_count))  # weights @ start_weights[t]
        for t in range(length - 1, -1, -1):
            for state in range(state_count):
                width_count = min(max_width if state else 1, length - t)
                for index in range(width_count):
                    segment_scores[index] = scores[offset + t, index, state]
                start_scores[t, state] = compute_log_sum(segment_scores[:width_count], end_scores[t + 1 :, state])
            max_score = start_scores[t].max()
            for state in range(state_count):
                start_weights[t, state] = math.exp(start_scores[t, state] - max_score)
            _multiply_matrix(start_weights[t], transposed_weights, sums[t])
            for state in range(state_count):
                if sums[t, state] > _UNDERFLOW_THRESHOLD:
                    end_scores[t, state] = math.log(sums[t, state]) + max_score + row_max[state]
                else:
                    end_scores[t, state] = compute_log_sum(start_scores[t], transitions[state])
        log_z[sentence] = compute_log_sum(start_scores[0], zeros)
        end_marginals = np.zeros((length + 1, state_count))
        for t in range(length):
            for previous in range(state_count):
                ratios[previous] = (
                    end_marginals[t, previous] / sums[t, previous] if sums[t, previous] > _UNDERFLOW_THRESHOLD else 0.0
                )
            _multiply_matrix(ratios, weights, start_marginals)
            for state in range(state_count):
                start_marginals[state] = (
                    start_marginals[state] * start_weights[t, state]
                    if t
                    else math.exp(start_scores[0, state] - log_z[sentence])
                )
            for previous in range(state_count if t else 0):
                if sums[t, previous] > _UNDERFLOW_THRESHOLD:
                    ratio = ratios[previous]
                    for state in range(state_count if len(counts) else 0):
                        counts[previous, state] += ratio * weights[previous, state] * start_weights[t, state]
                    continue
                for state in range(state_count):
                    score = transitions[previous, state] + start_scores[t, state] - end_scores[t, previous]
                    probability = end_marginals[t, previous] * math.exp(score)
                    start_marginals[state] += probability
                    if len(counts):
                        counts[previous, state] += probability
            for state in range(state_count):
                for index in range(min(max_width if state else 1, length - t) if start_marginals[state] else 0):
                    score = scores[offset + t, index, state] + end_scores[t + index + 1, state] - start_scores[t, state]
                    probability = start_marginals[state] * math.exp(score)
                    marginals[offset + t, index, state] += probability
                    end_marginals[t + index + 1, state] += probability
    return log_z


def sum_log_partitions(
    scores: Floats, offsets: Ints, lengths: Ints, transitions: Floats, _: Ints, gradient: Floats, counts: Floats
) -> float:
    """Return the sum of log Z over sentences, as a kernel for `KernelLoss` that ignores the gold spans.

    Args:
        scores: Shape (tokens, max_width, states). The score of each segment, by first token, width - 1 and state.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (states, states), indexed [from, to].
        gradient: The gradient of `scores` is added to it.
        counts: The gradient of `transitions` is added to it.
    """
    return float(compute_log_partitions(scores, offsets, lengths, transitions, gradient, counts).sum())


@compile_kernel
def compute_loss(
    scores: Floats, offsets: Ints, lengths: Ints, transitions: Floats, gold: Ints, gradient: Floats, counts: Floats
) -> float:
    """Return the negative log likelihood of `gold`, summed over sentences.

    Args:
        scores: Shape (tokens, max_width, states). The score of each segment, by first token, width - 1 and state.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (states, states), indexed [from, to].
        gold: Shape (span_count, 4), as (sentence, start, end, label).
        gradient: The gradient of `scores` is added to it.
        counts: The gradient of `transitions` is added to it.
    """
    total: float = compute_log_partitions(scores, offsets, lengths, transitions, gradient, counts).sum()
    widths = np.ones(len(scores), np.int64)
    states = np.zeros(len(scores), np.int64)
    for sentence, start, end, label in gold:
        widths[offsets[sentence] + start] = end - start
        states[offsets[sentence] + start] = label + 1
    for sentence, length in enumerate(lengths):
        row = offsets[sentence]
        previous = -1
        while row < offsets[sentence] + length:
            total -= scores[row, widths[row] - 1, states[row]]
            gradient[row, widths[row] - 1, states[row]] -= 1.0
            if previous >= 0:
                total -= transitions[previous, states[row]]
                counts[previous, states[row]] -= 1.0
            previous = states[row]
            row = row + widths[row]
    return total


@compile_kernel
def find_best_segments(scores: Floats, offsets: Ints, lengths: Ints, transitions: Floats) -> Ints:
    """Return the labelled spans of the best segmentations, shape (span_count, 4), as (sentence, start, end, label).

    Args:
        scores: Shape (tokens, max_width, states). The score of each segment, by first token, width - 1 and state.
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (states, states), indexed [from, to].
    """
    _, max_width, state_count = scores.shape
    spans = np.empty((lengths.sum(), 4), np.int64)
    span_count = 0
    transposed = np.ascontiguousarray(transitions.T)
    for sentence, length in enumerate(lengths):
        start_scores = np.full((length + 1, state_count), -np.inf)
        end_scores = np.zeros((length + 1, state_count))
        widths = np.ones((length + 1, state_count), np.int32)
        for t in range(length - 1, -1, -1):
            for state in range(state_count):
                for width in range(1, min(max_width if state else 1, length - t) + 1):
                    score = scores[offsets[sentence] + t, width - 1, state] + end_scores[t + width, state]
                    if score > start_scores[t, state]:
                        start_scores[t, state] = score
                        widths[t, state] = width
            best_scores = end_scores[t]
            best_scores[:] = -np.inf
            for state in range(state_count):
                suffix_score = start_scores[t, state]
                for previous in range(state_count):
                    score = transposed[state, previous] + suffix_score
                    best_scores[previous] = score if score > best_scores[previous] else best_scores[previous]
        t = 0
        state = int(start_scores[0].argmax())
        while t < length:
            end = t + widths[t, state]
            if state:
                spans[span_count, 0] = sentence
                spans[span_count, 1] = t
                spans[span_count, 2] = end
                spans[span_count, 3] = state - 1
                span_count += 1
            # Only the best segmentation needs back-pointers, so they are recomputed here.
            t = end
            state = int((transitions[state] + start_scores[end]).argmax())
    return spans[:span_count].copy()
