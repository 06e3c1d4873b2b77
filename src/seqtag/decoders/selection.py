"""`select_spans`: the span selection algorithms, for any scored candidates."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.span.graph import find_best_mean_path, find_best_path, link_spans
from seqtag.structs.span.greedy import select_greedily

STRATEGIES = ("greedy", "global", "global_mean", "nested")
MAX_PATHS = 100_000
_MAX_EXACT_INTEGERS = {"bfloat16": 2**8, "float16": 2**11, "float32": 2**24}


def select_spans(
    candidates: ArrayLike, strategy: str | Callable[[Sequence[float]], float] = "global", *, max_paths: int = MAX_PATHS
) -> list[int]:
    """Select among scored spans, and return the indices of the selected ones in text order.

    Args:
        candidates: Shape (spans, 3): the start, the exclusive end and the score of each span.
        strategy: "greedy" takes spans by descending score and skips overlaps; "nested" skips only crossing spans.
            The others compare the maximal sets of non-overlapping spans: "global" by the sum of their scores,
            "global_mean" by the mean, and a function by its value for a set's scores in text order.
        max_paths: The maximum number of sets to call a function for. More sets raise an error.
    """
    if not callable(strategy) and strategy not in STRATEGIES:
        raise SeqtagError(f"There is no strategy {strategy!r}. {suggest_choice(str(strategy), STRATEGIES)}")
    starts, ends, scores = _validate_candidates(candidates)
    order = np.lexsort((-ends, starts))
    starts = starts[order]
    ends = ends[order]
    scores = scores[order]
    selected: Ints
    if callable(strategy):
        values = scores.tolist()
        best_path = search_paths(starts, ends, lambda path: strategy([values[index] for index in path]), max_paths)
        if best_path is None:
            raise SeqtagError(
                f"These candidates form more than {max_paths:,} paths, too many to score one by one. "
                "Raise max_paths, pass fewer candidates, or use global or global_mean."
            )
        selected = np.array(best_path, np.int64)
    elif strategy == "global":
        selected = find_best_path(*link_spans(starts, ends), np.zeros_like(starts), scores, np.zeros((1, 1)))
    elif strategy == "global_mean":
        selected = find_best_mean_path(*link_spans(starts, ends), scores)
    else:
        ranks = np.unique([starts, ends], return_inverse=True)[1].reshape(2, -1)
        selected = select_greedily(ranks[0], ranks[1], np.argsort(-scores, kind="stable"), strategy == "nested")
    indices: list[int] = order[selected].tolist()
    return indices


def _validate_candidates(candidates: ArrayLike) -> tuple[Ints, Ints, Floats]:
    try:
        table = _convert_to_array(candidates)
    except (ValueError, TypeError, RuntimeError, OverflowError):
        raise SeqtagError("Candidates must be a list of (start, end, score), all numbers.") from None
    if table.shape != (0,) and table.shape[1:] != (3,):
        raise SeqtagError(f"Candidates must be a list of (start, end, score), not of shape {table.shape}.")
    starts, ends, scores = table.reshape(-1, 3).T
    is_index = (starts == starts.round()) & (ends == ends.round()) & (starts >= 0) & (ends <= 2**53)
    is_valid = is_index & (starts < ends) & np.isfinite(scores)
    if not is_valid.all():
        raise SeqtagError(
            f"Candidate {is_valid.argmin()} is {tuple(table[is_valid.argmin()].tolist())}, "
            "but needs whole numbers with 0 <= start < end, and a finite score."
        )
    dtype_name = str(getattr(candidates, "dtype", "")).removeprefix("torch.")
    if len(ends) and ends.max() > _MAX_EXACT_INTEGERS.get(dtype_name, np.inf):
        raise SeqtagError(
            f"Candidates are {dtype_name}, which rounds offsets above {_MAX_EXACT_INTEGERS[dtype_name]:,}, and one "
            f"ends at {ends.max():,.0f}. Convert the scores to float64 before stacking them with the offsets."
        )
    return starts.astype(np.int64), ends.astype(np.int64), scores


def _convert_to_array(candidates: Any) -> Floats:
    """Return `candidates` as float64. They may be a tensor, or hold tensors, of any real dtype and on any device."""
    try:
        return np.asarray(candidates).astype(np.float64, casting="same_kind")
    except (TypeError, RuntimeError):  # numpy cannot read a tensor that is bfloat16, has a gradient or is on a GPU.
        rows = [[_convert_to_python(value) for value in row] for row in _convert_to_python(candidates)]
        return np.array(rows, np.float64)


def _convert_to_python(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def search_paths(
    starts: Ints, ends: Ints, score_path: Callable[[tuple[int, ...]], float], max_paths: int
) -> tuple[int, ...] | None:
    """Return the best path, a maximal set of non-overlapping spans, or None if there are more than `max_paths`.

    Args:
        starts: Shape (spans,), in ascending order.
        ends: Shape (spans,).
        score_path: Maps the span indices of a path to its score.
        max_paths: The maximum number of paths to enumerate.
    """
    # After span k, a path continues with one of the spans next_states[k] to limits[next_states[k]], exclusive.
    next_states, limits = (array.tolist() for array in link_spans(starts, ends))
    if _count_paths(next_states, limits, max_paths + 1) > max_paths:
        return None
    return max(_iterate_paths(next_states, limits), key=score_path, default=())


def _count_paths(next_states: list[int], limits: list[int], max_count: int) -> int:
    path_counts = [0] * len(next_states) + [1]  # From each state, saturating at max_count.
    suffix_sums = [0] * (len(next_states) + 1)  # The paths through this span or any later one.
    for index in reversed(range(len(next_states))):
        suffix_sums[index] = suffix_sums[index + 1] + path_counts[next_states[index]]
        path_counts[index] = min(suffix_sums[index] - suffix_sums[limits[index]], max_count)
    return path_counts[0]


def _iterate_paths(next_states: list[int], limits: list[int]) -> Iterator[tuple[int, ...]]:
    path: list[int] = []
    stack = [iter(range(limits[0]))]
    while stack:
        index = next(stack[-1], None)
        del path[len(stack) - 1 :]
        if index is None:
            stack.pop()
            continue
        path.append(index)
        state = next_states[index]
        if state == len(next_states):
            yield tuple(path)
        else:
            stack.append(iter(range(state, limits[state])))
