"""The expected count of each transition, which is the gradient of log Z, from a filled `Trellis`.

Counts in the pattern's block are summed over sentences in `block_counts`, laid out as `Trellis.forward_weights`.
The transition's weight is a common factor, which `flush_block_counts` applies once.
"""

from seqtag.kernels.jit import Floats, compile_inline, compile_subroutine
from seqtag.kernels.simd import allocate_padded_rows, broadcast_scalar, load_vector, store_vector
from seqtag.structs.chain.trellis import LANE_COUNT, Trellis, sum_weighted_rows

_TOKENS_PER_BLOCK = 128  # so that a long sentence's rows stay in the CPU cache


@compile_subroutine
def allocate_block_counts(trellis: Trellis, is_needed: bool) -> Floats:
    """Return zeroed `block_counts`, with no rows unless `is_needed`.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        is_needed: Whether the caller computes transition counts.
    """
    block_counts = allocate_padded_rows(
        len(trellis.forward_weights) if is_needed else 0, LANE_COUNT, trellis.column_max
    )
    for row in range(len(block_counts)):
        store_vector(block_counts, row, 0, broadcast_scalar(0.0))
    return block_counts


@compile_subroutine
def add_expected_counts(trellis: Trellis, length: int, block_counts: Floats, counts: Floats) -> None:
    """Add one sentence's counts after the backward pass: the block's to `block_counts`, and the others to `counts`.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        length: The number of tokens in the sentence.
        block_counts: The accumulator from `allocate_block_counts`.
        counts: Shape (tags + 1, tags + 1). The expected transition counts, updated in place.
    """
    pattern = trellis.pattern
    alpha = trellis.alpha
    tag_count = len(trellis.column_max)
    ratios = trellis.incoming
    if len(pattern.targets) < tag_count:
        ratios = trellis.weights  # Reused as a buffer: both passes have finished.
        for t in range(1, length):
            for j, target in enumerate(pattern.targets):
                ratios[t, j] = trellis.incoming[t, target]
    for first in range(1, length, _TOKENS_PER_BLOCK):
        last = min(first + _TOKENS_PER_BLOCK, length)
        _add_block_products(trellis, alpha[first - 1 : last - 1], ratios[first:last], block_counts)
    for pair, source in enumerate(pattern.pair_sources):
        target = pattern.pair_targets[pair]
        product = 0.0
        for t in range(1, length):
            product += alpha[t - 1, source] * trellis.incoming[t, target]
        counts[source, target] += product * trellis.pair_weights[pair]
    for i in range(tag_count):
        counts[tag_count, i] += trellis.marginals[0, i]
        counts[i, tag_count] += trellis.marginals[length - 1, i]


@compile_inline
def _add_block_products(trellis: Trellis, alpha: Floats, ratios: Floats, block_counts: Floats) -> None:
    """Add `alpha[:, sources].T @ ratios` to `block_counts`."""
    sources = trellis.pattern.sources
    for column in range(0, len(trellis.pattern.targets), LANE_COUNT):
        first_row = column // LANE_COUNT * len(sources)
        for i in range(len(sources)):
            product = sum_weighted_rows(alpha[:, sources[i]], ratios, 0, len(ratios), column)
            store_vector(block_counts, first_row + i, 0, load_vector(block_counts, first_row + i, 0) + product)


@compile_subroutine
def flush_block_counts(trellis: Trellis, block_counts: Floats, counts: Floats) -> None:
    """Move `block_counts`, times the transitions' weights, into `counts`.

    Args:
        trellis: The working memory, from `allocate_trellis`.
        block_counts: The accumulator from `allocate_block_counts`.
        counts: Shape (tags + 1, tags + 1). The expected transition counts, updated in place.
    """
    sources = trellis.pattern.sources
    targets = trellis.pattern.targets
    for i, source in enumerate(sources):
        for j, target in enumerate(targets):
            row = j // LANE_COUNT * len(sources) + i
            counts[source, target] += block_counts[row, j % LANE_COUNT] * trellis.forward_weights[row, j % LANE_COUNT]
            block_counts[row, j % LANE_COUNT] = 0.0
