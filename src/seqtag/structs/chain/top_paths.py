"""k-best decoding for a linear chain."""

import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_kernel, compile_subroutine
from seqtag.structs.chain.pattern import find_pattern, get_predecessors


@compile_subroutine
def _merge_top_scores(
    scores: Floats, transitions: Floats, predecessors: Ints, out: Floats, back_pointers: Ints
) -> None:
    """Fill `out` with the top values of `scores[i, rank] + transitions[i]`, and `back_pointers` with their (i, rank).

    Each row of `scores` must be sorted in descending order.
    """
    next_ranks = np.zeros(len(scores), np.int64)
    for path_rank in range(len(out)):
        max_score = -np.inf
        best_tag = 0
        for i in predecessors:
            score = scores[i, next_ranks[i]] + transitions[i]
            if score > max_score:
                max_score = score
                best_tag = i
        out[path_rank] = max_score
        back_pointers[path_rank, 0] = best_tag
        back_pointers[path_rank, 1] = next_ranks[best_tag]
        next_ranks[best_tag] += 1


@compile_kernel
def find_top_paths(emissions: Floats, offsets: Ints, lengths: Ints, chain: Floats, k: int) -> tuple[Ints, Floats]:
    """Return the tags (k, tokens) and scores (sentences, k) of the `k` best paths.

    A path that does not exist scores -inf.

    Args:
        emissions: Shape (tokens, tags).
        offsets: Shape (sentences,). The first row of each sentence.
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
        k: The number of paths per sentence.
    """
    tag_count = emissions.shape[1]
    pattern = find_pattern(chain)
    tags = np.zeros((k, len(emissions)), np.int64)
    path_scores = np.full((len(lengths), k), -np.inf)
    for sentence, length in enumerate(lengths):
        if length == 0:
            path_scores[sentence, 0] = 0.0
            continue
        offset = offsets[sentence]
        scores = np.full((tag_count, k), -np.inf)
        next_scores = np.empty((tag_count, k))
        back_pointers = np.zeros((length + 1, tag_count, k, 2), np.int32)
        for j in range(tag_count):
            scores[j, 0] = np.float64(chain[tag_count, j]) + emissions[offset, j]
        for t in range(1, length):
            for j in range(tag_count):
                _merge_top_scores(
                    scores, chain[:tag_count, j], get_predecessors(pattern, j), next_scores[j], back_pointers[t, j]
                )
                next_scores[j] += emissions[offset + t, j]
            scores, next_scores = next_scores, scores
        _merge_top_scores(
            scores,
            chain[:tag_count, tag_count],
            get_predecessors(pattern, tag_count),
            path_scores[sentence],
            back_pointers[length, 0],
        )
        for path_rank in range(k):
            if path_scores[sentence, path_rank] > -np.inf:
                tag = 0
                rank = path_rank
                for t in range(length, 0, -1):
                    tag, rank = back_pointers[t, tag, rank, 0], back_pointers[t, tag, rank, 1]
                    tags[path_rank, offset + t - 1] = tag
    return tags, path_scores
