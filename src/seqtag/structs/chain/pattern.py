"""The sparsity pattern of a chain's transition matrix, so that kernels skip forbidden transitions.

Under a tag scheme, any tag that can end a mention may precede any tag that can start one, and each other tag has two
predecessors. The pattern is therefore one dense block and a short list of pairs. It is read from the matrix, and so
holds for any constraints and any order of tags.
"""

from typing import NamedTuple

import numba
import numpy as np

from seqtag.kernels.jit import Floats, Ints, compile_subroutine

# Up to this many tags, gathering a block's rows costs more than multiplying the whole matrix.
_MAX_DENSE_TAGS = 48
# A pair costs about as much as this many entries of the block.
_PAIR_COST = 16


class Pattern(NamedTuple):
    """Every allowed transition is in the block `sources` x `targets`, or is one of the pairs.

    Indices ascend, and are unsigned so that numba does not test them for negative values.
    """

    sources: Ints
    targets: Ints
    pair_sources: Ints
    pair_targets: Ints  # none of them is in `targets`
    predecessors: Ints  # every tag, then `sources`, then `pair_sources`
    predecessor_ranges: Ints  # (tags + 1, 2): the slice of `predecessors` for each tag, and for the sentence's end


@compile_subroutine
def find_pattern(chain: Floats) -> Pattern:
    """Return the pattern of the entries of `chain` that are not -inf.

    Args:
        chain: Shape (tags + 1, at least tags + 1). The transition scores, from `join_scores`.
    """
    tag_count = len(chain) - 1
    column_counts = np.zeros(tag_count, np.int32)
    is_target = np.empty(tag_count, np.bool_)
    is_dense = tag_count <= _MAX_DENSE_TAGS
    if not is_dense:
        for i in range(tag_count):
            for j in range(tag_count):
                column_counts[j] += chain[i, j] != -np.inf
    targets = np.empty(tag_count, np.uint32)
    target_count = 0
    pair_count = 0
    for j in range(tag_count):
        is_target[j] = is_dense or _PAIR_COST * column_counts[j] > tag_count
        if is_target[j]:
            targets[target_count] = j
            target_count += 1
        else:
            pair_count += column_counts[j]

    # Each tag's pairs are consecutive. Its range starts empty, and grows as the rows are read.
    predecessors = np.empty(2 * tag_count + pair_count, np.uint32)
    pair_targets = np.empty(pair_count, np.uint32)
    ranges = np.empty((tag_count + 1, 2), np.int64)
    next_index = 2 * tag_count
    for j in range(tag_count):
        ranges[j, 0] = next_index
        ranges[j, 1] = next_index
        next_index += 0 if is_target[j] else column_counts[j]
    source_end = tag_count
    for i in range(tag_count):
        predecessors[i] = i
        is_source = is_dense
        for j in range(0 if is_dense else tag_count):
            if chain[i, j] == -np.inf:
                continue
            if is_target[j]:
                is_source = True
            else:
                predecessors[ranges[j, 1]] = i
                pair_targets[ranges[j, 1] - 2 * tag_count] = j
                ranges[j, 1] += 1
        if is_source:
            predecessors[source_end] = i
            source_end += 1
    for j in targets[:target_count]:
        ranges[j, 0] = tag_count
        ranges[j, 1] = source_end
    ranges[tag_count, 0] = 0
    ranges[tag_count, 1] = tag_count
    sources = predecessors[tag_count:source_end]
    return Pattern(sources, targets[:target_count], predecessors[2 * tag_count :], pair_targets, predecessors, ranges)


@numba.njit(inline="always")  # A `compile_inline` function cannot return an array.
def get_predecessors(pattern: Pattern, tag: int) -> Ints:
    """Return a superset of the tags that may precede `tag`, in ascending order.

    Args:
        pattern: The result of `find_pattern`.
        tag: A tag id, or the tag count for the end of the sentence.
    """
    return pattern.predecessors[pattern.predecessor_ranges[tag, 0] : pattern.predecessor_ranges[tag, 1]]


@compile_subroutine
def pack_panels(matrix: Floats, rows: Ints, columns: Ints, panels: Floats) -> None:
    """Copy `matrix[rows][:, columns]` into `panels`, padded with -inf.

    A panel is one vector wide and `len(rows)` long, so that a product reads memory in order.

    Args:
        matrix: The source matrix.
        rows: The row indices to copy.
        columns: The column indices to copy.
        panels: Output, shape (panel_count * len(rows), lane_count).
    """
    lane_count = panels.shape[1]
    for panel in range((len(columns) + lane_count - 1) // lane_count):
        panel_columns = columns[panel * lane_count : (panel + 1) * lane_count]
        for i in range(len(rows)):
            for lane in range(lane_count):
                is_padding = lane >= len(panel_columns)
                panels[panel * len(rows) + i, lane] = -np.inf if is_padding else matrix[rows[i], panel_columns[lane]]
