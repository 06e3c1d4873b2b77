"""Greedy span selection: spans are visited in priority order, and one that conflicts with a selected span is
skipped.
"""

import numpy as np

from seqtag.kernels.jit import Ints, compile_inline, compile_kernel


@compile_inline
def _update_max(tree: Ints, position: int, value: int) -> None:
    """Set the value at `position` in a segment tree to the maximum of its current value and `value`."""
    node = len(tree) // 2 + position
    while node:
        tree[node] = max(tree[node], value)
        node //= 2


@compile_inline
def _query_max(tree: Ints, low: int, high: int) -> int:
    """Return the maximum over the positions [low, high) of a segment tree, or 0 for an empty range."""
    low = low + len(tree) // 2
    high = high + len(tree) // 2
    max_value = 0
    while low < high:
        if low % 2:
            max_value = max(max_value, tree[low])
        if high % 2:
            max_value = max(max_value, tree[high - 1])
        low = (low + 1) // 2
        high = high // 2
    return max_value


@compile_kernel
def select_greedily(starts: Ints, ends: Ints, order: Ints, nested: bool) -> Ints:
    """Return the indices of the selected spans, in ascending order.

    Args:
        starts: Shape (span_count,).
        ends: Shape (span_count,), exclusive.
        order: The span indices, from the highest priority to the lowest.
        nested: If True, only crossing spans conflict. Otherwise any overlapping spans conflict.
    """
    position_count = ends.max() + 1 if len(ends) else 1
    end_by_start = np.zeros(2 * position_count, np.int64)
    negated_start_by_end = np.zeros(2 * position_count, np.int64)
    is_selected = np.zeros(len(starts), np.bool_)
    for span in order:
        start = starts[span]
        end = ends[span]
        if nested:
            crosses_right = _query_max(end_by_start, start + 1, end) > end
            has_conflict = crosses_right or _query_max(negated_start_by_end, start + 1, end) > position_count - start
        else:
            has_conflict = _query_max(end_by_start, 0, end) > start
        if not has_conflict:
            is_selected[span] = True
            _update_max(end_by_start, start, end)
            _update_max(negated_start_by_end, end, position_count - start)
    return np.flatnonzero(is_selected)
