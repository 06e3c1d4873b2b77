"""The forward-backward algorithm for one sentence of a linear chain.

Each step is a product of probabilities in float64. A step whose result is small enough to have lost precision is
repeated in log space, so no scale of scores underflows.
"""

import math

import numpy as np

from seqtag.kernels.jit import Floats, compile_inline, compile_subroutine
from seqtag.kernels.simd import (
    broadcast_scalar,
    load_vector,
    minimum,
    reduce_min,
    reduce_sum,
    store_vector,
    subtract_row_max,
)
from seqtag.structs.chain.pattern import get_predecessors
from seqtag.structs.chain.trellis import LANE_COUNT, Trellis, exponentiate_values, multiply_transitions

# Terms underflow below 1e-308 and the error of `exponentiate_values` is at most 1e-222, so larger sums are accurate.
_UNDERFLOW_THRESHOLD = 1e-200


@compile_inline
def _compute_log_incoming(trellis: Trellis, t: int, tag: int) -> float:
    """Return the log of the sum over i of `alpha[t - 1, i] * exp(chain[i, tag])`, computed from `log_alpha`."""
    chain = trellis.chain
    log_alpha = trellis.log_alpha
    predecessors = get_predecessors(trellis.pattern, tag)
    max_score = -np.inf
    total = 0.0
    for i in predecessors:
        score = log_alpha[t - 1, i] + chain[i, tag]
        if score > max_score or score != score:
            max_score = score
    if max_score == -np.inf:
        return max_score
    for i in predecessors:
        total += math.exp(log_alpha[t - 1, i] + chain[i, tag] - max_score)
    return max_score + math.log(total)


@compile_inline
def _fill_weights(trellis: Trellis, emissions: Floats) -> None:
    """Store each token's scores, plus the boundary scores and `column_max`, shifted so that each row's maximum is 0."""
    chain = trellis.chain
    weights = trellis.weights
    length, tag_count = emissions.shape
    for t in range(length):
        store_vector(weights, t, weights.shape[1] - LANE_COUNT, broadcast_scalar(-np.inf))
        for j in range(tag_count):
            weights[t, j] = np.float64(emissions[t, j]) + trellis.column_max[j]
    for j in range(tag_count):
        weights[0, j] = np.float64(emissions[0, j]) + chain[tag_count, j]
        weights[length - 1, j] += chain[j, tag_count]
    for t in range(length):
        trellis.token_max[t] = subtract_row_max(weights, t)


@compile_subroutine
def _run_log_step(trellis: Trellis, emissions: Floats, t: int) -> float:
    """Fill row `t` of `log_alpha` and `alpha` in log space, and return the log of the row's normalizer."""
    chain = trellis.chain
    log_alpha = trellis.log_alpha
    length, tag_count = emissions.shape
    if t and not trellis.is_log_step[t - 1]:
        for i in range(tag_count):
            log_alpha[t - 1, i] = np.log(trellis.alpha[t - 1, i])
    max_score = -np.inf
    total = 0.0
    for j in range(tag_count):
        score: float = np.float64(chain[tag_count, j])
        if t and trellis.incoming[t, j] > _UNDERFLOW_THRESHOLD:
            score = math.log(trellis.incoming[t, j]) + trellis.column_max[j]
        elif t:
            score = _compute_log_incoming(trellis, t, j)
        score = score + emissions[t, j] + (chain[j, tag_count] if t == length - 1 else 0.0)
        log_alpha[t, j] = score
        if score > max_score or score != score:
            max_score = score
    for j in range(tag_count):
        trellis.alpha[t, j] = math.exp(log_alpha[t, j] - max_score)
        total += trellis.alpha[t, j]
    for j in range(tag_count):
        trellis.alpha[t, j] /= total
        log_alpha[t, j] = log_alpha[t, j] - max_score - math.log(total)
    trellis.alpha[t, tag_count:] = 0.0
    return max_score + math.log(total) if math.isfinite(max_score) else max_score


@compile_inline
def _run_scaled_step(trellis: Trellis, t: int) -> float:
    """Fill row `t` of `incoming` and `alpha`, and return the row's sum before normalization, or 0 on underflow."""
    alpha = trellis.alpha
    if t:
        multiply_transitions(trellis, alpha[t - 1], trellis.incoming, t, False)
    total = broadcast_scalar(0.0)
    min_value = broadcast_scalar(1.0)
    for column in range(0, alpha.shape[1], LANE_COUNT):
        incoming = load_vector(trellis.incoming, t, column) if t else broadcast_scalar(1.0)
        weights = load_vector(trellis.weights, t, column)
        store_vector(alpha, t, column, incoming * weights)
        total = total + incoming * weights
        # A weight of exactly 0 is a forbidden tag or padding, not an underflow. Any other maps to 1 here.
        is_nonzero = minimum(weights * broadcast_scalar(1e300), broadcast_scalar(1.0))
        min_value = minimum(min_value, incoming * weights + (broadcast_scalar(1.0) - is_nonzero))
    row_sum: float = reduce_sum(total)
    for column in range(0, alpha.shape[1], LANE_COUNT):
        store_vector(alpha, t, column, load_vector(alpha, t, column) * broadcast_scalar(1.0 / row_sum))
    return row_sum if reduce_min(min_value) > _UNDERFLOW_THRESHOLD and row_sum > 0.0 else 0.0


@compile_subroutine
def run_forward_pass(trellis: Trellis, emissions: Floats) -> float:
    """Run the forward algorithm on one non-empty sentence, and return its log Z.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        emissions: Shape (length, tags).
    """
    _fill_weights(trellis, emissions)
    exponentiate_values(trellis.weights[: len(emissions)].reshape(-1))
    log_z = 0.0
    scale = 1.0
    for t in range(len(emissions)):
        row_sum = _run_scaled_step(trellis, t)
        trellis.is_log_step[t] = row_sum == 0.0
        if row_sum == 0.0:
            log_z += _run_log_step(trellis, emissions, t)
            if not math.isfinite(log_z):
                return log_z
        else:
            log_z = log_z + trellis.token_max[t]
            scale = scale * row_sum
            if not 1e-100 < scale < 1e100:
                log_z = log_z + math.log(scale)
                scale = 1.0
    return log_z + math.log(scale)


@compile_inline
def get_transition_marginal(trellis: Trellis, t: int, previous: int, tag: int) -> float:
    """Return the probability of `previous` at `t - 1` and `tag` at `t`. The backward pass must have run.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        t: A token index of at least 1.
        previous: A tag id, or -1 for an absent tag.
        tag: A tag id, or -1 for an absent tag.
    """
    if previous < 0 or tag < 0 or trellis.marginals[t, tag] == 0.0:
        return 0.0
    if trellis.incoming[t, tag] > 0.0:
        weight = math.exp(trellis.chain[previous, tag] - trellis.column_max[tag])
        return float(trellis.alpha[t - 1, previous] * weight * trellis.incoming[t, tag])
    score = trellis.log_alpha[t - 1, previous] + trellis.chain[previous, tag] - _compute_log_incoming(trellis, t, tag)
    return float(trellis.marginals[t, tag] * math.exp(score))


@compile_subroutine
def _run_backward_log_step(trellis: Trellis, t: int, tag: int, counts: Floats) -> None:
    """Distribute the marginal of `tag`, whose `incoming` value underflowed, over its predecessors in log space."""
    incoming = _compute_log_incoming(trellis, t, tag)
    for i in get_predecessors(trellis.pattern, tag):
        probability = trellis.marginals[t, tag] * math.exp(
            trellis.log_alpha[t - 1, i] + trellis.chain[i, tag] - incoming
        )
        trellis.marginals[t - 1, i] += probability
        if len(counts):
            counts[i, tag] += probability


@compile_subroutine
def run_backward_pass(trellis: Trellis, length: int, counts: Floats) -> None:
    """Fill `trellis.marginals`, from the last token to the first. The forward pass must have run.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        length: The number of tokens in the sentence.
        counts: Shape (tags + 1, tags + 1), or no rows to skip it. Receives the expected transition counts of the
            log-space steps.
    """
    alpha = trellis.alpha
    ratio = trellis.incoming
    marginals = trellis.marginals
    tag_count = len(trellis.chain) - 1
    for column in range(0, tag_count, LANE_COUNT):
        store_vector(marginals, length - 1, column, load_vector(alpha, length - 1, column))
    for t in range(length - 1, 0, -1):
        if trellis.is_log_step[t]:
            for j in range(tag_count):
                ratio[t, j] = marginals[t, j] / ratio[t, j] if ratio[t, j] > _UNDERFLOW_THRESHOLD else 0.0
        else:
            for column in range(0, tag_count, LANE_COUNT):
                # The epsilon avoids 0 / 0 for forbidden tags, and is far below _UNDERFLOW_THRESHOLD.
                store_vector(
                    ratio,
                    t,
                    column,
                    load_vector(marginals, t, column) / (load_vector(ratio, t, column) + broadcast_scalar(1e-300)),
                )
        multiply_transitions(trellis, ratio[t], marginals, t - 1, True)
        for column in range(0, tag_count, LANE_COUNT):
            store_vector(
                marginals, t - 1, column, load_vector(alpha, t - 1, column) * load_vector(marginals, t - 1, column)
            )
        for j in range(tag_count if trellis.is_log_step[t] else 0):
            if ratio[t, j] == 0.0 and marginals[t, j] > 0.0:
                _run_backward_log_step(trellis, t, j, counts)
