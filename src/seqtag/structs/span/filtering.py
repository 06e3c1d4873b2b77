"""The filtered span models over a batch: the filter, the global loss and decoding.

`scores[row, width - 1]` holds the outputs of the span whose first token is at `row`. The outputs are `label_count +
1` local logits, with the null label first, followed by the global scores: none (the best local logit is used), one,
or one per label. Spans are rows of (sentence, start, end, label).
"""

import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel
from seqtag.structs.span.graph import compute_path_marginals, find_best_mean_path, find_best_path, link_spans


@compile_inline
def _find_local_label(scores: Floats, row: int, width: int, label_count: int) -> int:
    """Return the label with the highest local logit, or -1 for the null label."""
    best_output = 0
    max_score = scores[row, width - 1, 0]
    for output in range(1, label_count + 1):
        if scores[row, width - 1, output] > max_score:
            best_output = output
            max_score = scores[row, width - 1, output]
    return best_output - 1


@compile_inline
def _get_score_column(output_count: int, label_count: int, label: int) -> int:
    global_score_count = output_count - label_count - 1
    return 1 + label if global_score_count == 0 else label_count + 1 + (label if global_score_count > 1 else 0)


@compile_kernel
def find_candidates(scores: Floats, offsets: Ints, lengths: Ints, label_count: int) -> tuple[Ints, Floats]:
    """Return the spans (span_count, 4) whose local argmax is not null, in text order, and their scores (span_count,).

    Args:
        scores: Shape (tokens, max_width, outputs).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        label_count: The number of labels, excluding the null label.
    """
    spans = np.empty((lengths.sum() * scores.shape[1], 4), np.int64)
    span_count = 0
    span_scores = np.empty(len(spans))
    for sentence, length in enumerate(lengths):
        for start in range(length):
            for width in range(1, min(scores.shape[1], length - start) + 1):
                label = _find_local_label(scores, offsets[sentence] + start, width, label_count)
                if label >= 0:
                    spans[span_count, 0] = sentence
                    spans[span_count, 1] = start
                    spans[span_count, 2] = start + width
                    spans[span_count, 3] = label
                    span_scores[span_count] = scores[
                        offsets[sentence] + start, width - 1, _get_score_column(scores.shape[2], label_count, label)
                    ]
                    span_count += 1
    return spans[:span_count].copy(), span_scores[:span_count].copy()


@compile_kernel
def decode_graphs(spans: Ints, span_scores: Floats, transitions: Floats, by_mean: bool) -> tuple[Ints, Floats]:
    """Return the indices of the candidates on each sentence's best path, and every candidate's marginal (span_count,).

    Args:
        spans: Shape (span_count, 4), from `find_candidates`.
        span_scores: Shape (span_count,).
        transitions: Shape (labels, labels), indexed [from, to].
        by_mean: Whether to maximize the mean score of a path instead of the sum.
    """
    is_selected = np.zeros(len(spans), np.bool_)
    marginals = np.zeros(len(spans))
    unused_counts = np.zeros(transitions.shape)
    first = 0
    for last in range(1, len(spans) + 1):
        if last < len(spans) and spans[last, 0] == spans[first, 0]:
            continue
        next_states, successor_ends = link_spans(spans[first:last, 1].copy(), spans[first:last, 2].copy())
        labels = spans[first:last, 3].copy()
        scores = span_scores[first:last]
        path = (
            find_best_mean_path(next_states, successor_ends, scores)
            if by_mean
            else find_best_path(next_states, successor_ends, labels, scores, transitions)
        )
        is_selected[first + path] = True
        compute_path_marginals(
            next_states, successor_ends, labels, scores, transitions, marginals[first:last], unused_counts
        )
        first = last
    return np.flatnonzero(is_selected), marginals


@compile_kernel
def compute_global_loss(
    scores: Floats, offsets: Ints, lengths: Ints, transitions: Floats, gold: Ints, gradient: Floats, counts: Floats
) -> float:
    """Return log Z minus the gold path's score, summed over sentences.

    A sentence's graph holds its gold spans and the candidates that overlap one of them.

    Args:
        scores: Shape (tokens, max_width, outputs).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        transitions: Shape (labels, labels), indexed [from, to].
        gold: Shape (span_count, 4). The gold spans, which must not overlap.
        gradient: The gradient of `scores` is added to it.
        counts: The gradient of `transitions` is added to it.
    """
    label_count = len(transitions)
    max_width = scores.shape[1]
    gold_width = np.zeros(len(scores), np.int64)
    gold_label = np.zeros(len(scores), np.int64)
    is_in_gold_span = np.zeros(len(scores), np.bool_)
    for sentence, start, end, label in gold:
        gold_width[offsets[sentence] + start] = end - start
        gold_label[offsets[sentence] + start] = label
        is_in_gold_span[offsets[sentence] + start : offsets[sentence] + end] = True
    capacity = lengths.max() * max_width
    starts = np.empty(capacity, np.int64)
    ends = np.empty(capacity, np.int64)
    labels = np.empty(capacity, np.int64)
    span_scores = np.empty(capacity)
    loss = 0.0
    for sentence, length in enumerate(lengths):
        span_count = 0
        previous = -1
        for row in range(offsets[sentence], offsets[sentence] + length):
            overlaps = False
            for width in range(1, min(max_width, offsets[sentence] + length - row) + 1):
                overlaps |= is_in_gold_span[row + width - 1]
                is_gold = gold_width[row] == width
                label = (
                    gold_label[row]
                    if is_gold
                    else _find_local_label(scores, row, width, label_count)
                    if overlaps
                    else -1
                )
                if label < 0:
                    continue
                column = _get_score_column(scores.shape[2], label_count, label)
                starts[span_count] = row
                ends[span_count] = row + width
                labels[span_count] = label
                span_scores[span_count] = scores[row, width - 1, column]
                if is_gold:
                    loss -= span_scores[span_count]
                    gradient[row, width - 1, column] -= 1.0
                    if previous >= 0:
                        loss -= transitions[previous, label]
                        counts[previous, label] -= 1.0
                    previous = label
                span_count += 1
        next_states, successor_ends = link_spans(starts[:span_count], ends[:span_count])
        marginals = np.zeros(span_count)
        loss += compute_path_marginals(
            next_states, successor_ends, labels[:span_count], span_scores[:span_count], transitions, marginals, counts
        )
        for k in range(span_count):
            column = _get_score_column(scores.shape[2], label_count, labels[k])
            gradient[starts[k], ends[k] - starts[k] - 1, column] += marginals[k]
    return 0.0 if loss < 0.0 else loss  # Rounding can make the loss of a graph with one path slightly negative.
