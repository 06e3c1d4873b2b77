"""Batching sentences of similar length, to minimize padding."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

Arrays = dict[str, NDArray[Any]]

_Item = TypeVar("_Item")


def build_length_batches(
    lengths: Sequence[int], max_tokens: int, generator: np.random.Generator | None = None
) -> list[list[int]]:
    """Return the indices of `lengths`, grouped into batches of similar length.

    Args:
        lengths: The length of each sentence.
        max_tokens: The maximum number of tokens in a batch, padding included. A longer sentence is a batch of its own.
        generator: If set, shuffles the sentences of equal length and the order of the batches. The number of batches
            and their sizes do not change.
    """
    tie_breakers = np.arange(len(lengths)) if generator is None else generator.permutation(len(lengths))
    batches: list[list[int]] = []
    for index in np.lexsort((tie_breakers, np.asarray(lengths))).tolist():
        if not batches or (len(batches[-1]) + 1) * lengths[index] > max_tokens:
            batches.append([])
        batches[-1].append(index)
    if generator is not None:
        generator.shuffle(batches)
    return batches


def group_consecutive_items(items: Iterable[_Item], sizes: Iterable[int], max_size: int) -> Iterator[list[_Item]]:
    """Yield groups of consecutive items whose sizes sum to at most `max_size`.

    Args:
        items: The items, in order.
        sizes: The size of each item.
        max_size: The maximum total size of a group. A larger item is a group of its own.
    """
    group: list[_Item] = []
    group_size = 0
    for item, size in zip(items, sizes, strict=True):
        if group and group_size + size > max_size:
            yield group
            group = []
            group_size = 0
        group.append(item)
        group_size += size
    if group:
        yield group


def compute_offsets(lengths: NDArray[np.integer[Any]]) -> NDArray[np.integer[Any]]:
    """Return the start offset of each sequence in their concatenation, with shape (sequence_count,).

    Args:
        lengths: Shape (sequence_count,).
    """
    offsets: NDArray[np.integer[Any]] = lengths.cumsum() - lengths
    return offsets
