"""The summed chain loss of concatenated sentences, as a kernel for `KernelLoss`.

All sentences add to one matrix of counts. With hundreds of tags and short sentences, one matrix per sentence would
cost more than the forward-backward algorithm.
"""

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.chain.path_sums import compute_log_partitions, subtract_paths
from seqtag.structs.chain.trellis import join_scores

UNKNOWN_TAG_ID = -1


def compute_chain_loss(
    allowed: NDArray[np.bool_],
    emissions: Floats,
    offsets: Ints,
    lengths: Ints,
    joined_transitions: Floats,
    tags: Ints,
    gradient: Floats,
    counts: Floats,
) -> float:
    """Return log Z minus the log-sum-exp of the paths that match the known `tags`, summed over sentences.

    Args:
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
            boundary.
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        joined_transitions: Shape (tags + 1, tags + 1). The transition scores; the last index is the sentence
            boundary.
        tags: Shape (tokens,). The gold tag ids, with `UNKNOWN_TAG_ID` for an unannotated token.
        gradient: Shape (tokens, tags), zeroed. Receives the gradient of `emissions`.
        counts: Shape (tags + 1, tags + 1). The gradient of `joined_transitions` is added to it.
    """
    parts = joined_transitions[:-1, :-1], joined_transitions[-1, :-1], joined_transitions[:-1, -1]
    transitions, start, end = (np.ascontiguousarray(part, emissions.dtype) for part in parts)
    chain = join_scores(transitions, start, end, allowed)
    expected_counts = np.zeros((1, *counts.shape), emissions.dtype)
    log_z = compute_log_partitions(emissions, offsets, lengths, chain, gradient, expected_counts)
    if (tags != UNKNOWN_TAG_ID).all():
        subtract_paths(emissions, offsets, lengths, chain, allowed, tags, log_z, gradient, expected_counts)
    else:
        is_compatible = (tags[:, None] == UNKNOWN_TAG_ID) | (tags[:, None] == np.arange(emissions.shape[1]))
        marginals = np.zeros_like(gradient)
        observed_counts = np.zeros_like(expected_counts)
        log_z -= compute_log_partitions(
            np.where(is_compatible, emissions, -np.inf), offsets, lengths, chain, marginals, observed_counts
        )
        gradient -= marginals
        expected_counts -= observed_counts
    counts += expected_counts[0]
    return float(log_z.sum())
