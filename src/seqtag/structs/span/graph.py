"""Paths through a set of candidate spans. Each path is a maximal set of non-overlapping spans.

Candidates are sorted by start. State `k` means that the next span is candidate `k` or a later one; a path starts in
state 0 and ends in state `len(starts)`. The successors of a state are consecutive candidates, so the graph needs no
edge list.
"""

import math

import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_inline, compile_kernel


@compile_kernel
def _search_sorted_starts(starts: Ints, positions: Ints) -> Ints:
    """Return the index of the first start at or after each position.

    Dense starts, such as tokens, use a lookup table.
    """
    if len(starts) == 0 or starts[-1] - starts[0] > 16 * len(starts):
        return np.searchsorted(starts, positions)
    prefix_counts = np.zeros(starts[-1] - starts[0] + 2, np.int64)
    for start in starts:
        prefix_counts[start - starts[0] + 1] += 1
    prefix_counts = prefix_counts.cumsum()
    indices = np.empty(len(positions), np.int64)
    for index, position in enumerate(positions):
        indices[index] = prefix_counts[min(position - starts[0], len(prefix_counts) - 1)]
    return indices


@compile_kernel
def link_spans(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """Return the graph as `next_states` (span_count,) and `successor_ends` (span_count + 1,).

    `next_states[span]` is the state that follows a span. The successors of state `k` are the spans from `k` to
    `successor_ends[k] - 1`.

    Args:
        starts: Shape (span_count,), sorted.
        ends: Shape (span_count,), exclusive.
    """
    next_states = _search_sorted_starts(starts, ends)
    successor_ends = np.full(len(starts) + 1, len(starts))
    for k in range(len(starts) - 1, -1, -1):
        # A path that skips a span which fits before its next span would not be maximal.
        successor_ends[k] = min(next_states[k], successor_ends[k + 1])
    return next_states, successor_ends


@compile_kernel
def find_best_path(next_states: Ints, successor_ends: Ints, labels: Ints, scores: Floats, transitions: Floats) -> Ints:
    """Return the span indices of the path with the highest score, in time linear in the number of spans.

    Args:
        next_states: Shape (span_count,), from `link_spans`.
        successor_ends: Shape (span_count + 1,), from `link_spans`.
        labels: Shape (span_count,). The label id of each span.
        scores: Shape (span_count,).
        transitions: Shape (labels, labels). The scores between consecutive spans, indexed [from, to].
    """
    span_count = len(scores)
    label_count = len(transitions)
    suffix_scores = np.empty(span_count)
    best_successors = np.full(span_count, -1, np.int32)
    # One monotonic queue per label holds the possible successors. Its head has the highest suffix score.
    queue = np.empty(span_count, np.int32)
    tail = np.bincount(labels, minlength=label_count).cumsum()
    head = tail.copy()
    best_by_label = np.full((span_count + 1, label_count), -1, np.int32)
    for k in range(span_count - 1, -1, -1):
        label = labels[k]
        successor_score = 0.0
        for successor in best_by_label[next_states[k]]:
            if successor >= 0:
                score = transitions[label, labels[successor]] + suffix_scores[successor]
                if best_successors[k] < 0 or score > successor_score:
                    successor_score = score
                    best_successors[k] = successor
        suffix_scores[k] = scores[k] + successor_score
        while tail[label] < head[label] and suffix_scores[queue[tail[label]]] <= suffix_scores[k]:
            tail[label] += 1
        tail[label] -= 1
        queue[tail[label]] = k
        for next_label in range(label_count):
            while tail[next_label] < head[next_label] and queue[head[next_label] - 1] >= successor_ends[k]:
                head[next_label] -= 1
            if tail[next_label] < head[next_label]:
                best_by_label[k, next_label] = queue[head[next_label] - 1]
    path = []
    span = suffix_scores[: successor_ends[0]].argmax() if span_count else -1
    while span >= 0:
        path.append(span)
        span = best_successors[span]
    return np.array(path, np.int64)


@compile_kernel
def find_best_mean_path(next_states: Ints, successor_ends: Ints, scores: Floats) -> Ints:
    """Return the span indices of the path with the highest mean score.

    This is Dinkelbach's algorithm: subtract the best mean so far from each score, and repeat until it does not
    improve.

    Args:
        next_states: Shape (span_count,), from `link_spans`.
        successor_ends: Shape (span_count + 1,), from `link_spans`.
        scores: Shape (span_count,).
    """
    labels = np.zeros(len(scores), np.int64)
    no_transitions = np.zeros((1, 1))
    path = find_best_path(next_states, successor_ends, labels, scores, no_transitions)
    while len(path):
        mean = scores[path].mean()
        candidate_path = find_best_path(next_states, successor_ends, labels, scores - mean, no_transitions)
        if not scores[candidate_path].mean() > mean:
            break
        path = candidate_path
    return path


@compile_kernel
def compute_path_marginals(
    next_states: Ints,
    successor_ends: Ints,
    labels: Ints,
    scores: Floats,
    transitions: Floats,
    marginals: Floats,
    counts: Floats,
) -> float:
    """Return log Z over all paths, and compute its gradients.

    The running time grows with the number of successors per state, which a model's `max_width` bounds.

    Args:
        next_states: Shape (span_count,), from `link_spans`.
        successor_ends: Shape (span_count + 1,), from `link_spans`.
        labels: Shape (span_count,). The label id of each span.
        scores: Shape (span_count,).
        transitions: Shape (labels, labels). The scores between consecutive spans, indexed [from, to].
        marginals: Shape (span_count,), zeroed. Receives each span's probability.
        counts: Shape (labels, labels). The expected transition counts are added to it.
    """
    span_count = len(scores)
    label_count = len(transitions)
    if span_count == 0:
        return 0.0
    is_reachable = np.zeros(span_count + 1, np.bool_)
    is_reachable[0] = True
    is_reachable[next_states] = True
    suffix_scores = np.empty(span_count)
    successor_scores = np.zeros(span_count)
    # The log-sum-exp of the suffixes from each state, by next label.
    log_sums_by_label = np.full((span_count + 1, label_count), -np.inf)
    for k in range(span_count - 1, -1, -1):
        if next_states[k] < span_count:
            successor_scores[k] = compute_log_sum(log_sums_by_label[next_states[k]], transitions[labels[k]])
        suffix_scores[k] = scores[k] + successor_scores[k]
        for span in range(k, successor_ends[k] if is_reachable[k] else k):
            log_sums_by_label[k, labels[span]] = np.logaddexp(log_sums_by_label[k, labels[span]], suffix_scores[span])
    log_z = compute_log_sum(log_sums_by_label[0], np.zeros(label_count))
    state_marginals = np.zeros((span_count + 1, label_count))
    state_marginals[0] = np.exp(log_sums_by_label[0] - log_z)
    for k in range(span_count):
        for span in range(k, successor_ends[k] if is_reachable[k] else k):
            marginals[span] += state_marginals[k, labels[span]] * math.exp(
                suffix_scores[span] - log_sums_by_label[k, labels[span]]
            )
        for label in range(label_count if next_states[k] < span_count else 0):
            probability = marginals[k] * math.exp(
                transitions[labels[k], label] + log_sums_by_label[next_states[k], label] - successor_scores[k]
            )
            state_marginals[next_states[k], label] += probability
            counts[labels[k], label] += probability
    return log_z


@compile_inline
def compute_log_sum(first: Floats, second: Floats) -> float:
    """Return the log-sum-exp of `first + second`.

    Args:
        first: Shape (count,).
        second: Shape (at least count,).
    """
    max_score = -np.inf
    total = 0.0
    for index in range(len(first)):
        score = first[index] + second[index]
        max_score = score if score > max_score or score != score else max_score
    if max_score == -np.inf:
        return max_score
    for index in range(len(first)):
        total += math.exp(first[index] + second[index] - max_score)
    return max_score + math.log(total)
