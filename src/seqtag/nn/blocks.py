"""Packing of sentences into one dense block for torch's recurrent layers.

A `PackedSequence` cannot use oneDNN's fused kernel, and a padded batch of mixed lengths is mostly padding. Several
sentences therefore share each column of one (time, batch) block, separated by a time step that resets the state.
"""

import heapq
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from seqtag.kernels.jit import Ints
from seqtag.nn.dense import round_up_size
from seqtag.nn.packed_sequences import get_row_indices, get_segment_ids, get_segment_starts, is_exporting
from seqtag.structs.ops import move_to_device

_MIN_TIME_STEPS = 24


class PackedBlock(NamedTuple):
    """The block's size, and each token's flat index in it (tokens,) for the forward and for the backward direction."""

    time: Any
    batch: Any
    positions: tuple[Tensor, Tensor]


def get_collated_block(batch: Mapping[str, Tensor]) -> PackedBlock | None:
    """Return the block of a batch that was packed in advance, or None.

    Args:
        batch: May have "block_positions" (2, tokens), and "block_shape", an empty tensor of shape (time, batch, 0).
    """
    if "block_shape" not in batch:
        return None
    time, column_count, _ = batch["block_shape"].shape
    return PackedBlock(time, column_count, (batch["block_positions"][0], batch["block_positions"][1]))


def pack_sequences(lengths: Tensor, tokens: Tensor) -> PackedBlock:
    """Assign each token a position in a (time, batch) block.

    Args:
        lengths: Shape (sentences,). The number of tokens in each sentence.
        tokens: Shape (tokens, ...). Only its first dimension and device are used.
    """
    lengths = lengths.cpu()
    time, batch, first_positions = _pack_in_order(lengths) if is_exporting() else _pack_tightly(lengths)
    sentence_ids = get_segment_ids(lengths, tokens)
    steps = get_row_indices(sentence_ids) - get_segment_starts(lengths)[sentence_ids]
    first_positions = first_positions[sentence_ids]
    forward_positions = move_to_device(first_positions + batch * steps, tokens.device)
    backward_positions = move_to_device(first_positions + batch * (lengths[sentence_ids] - 1 - steps), tokens.device)
    return PackedBlock(time, batch, (forward_positions, backward_positions))


def _pack_tightly(lengths: Tensor) -> tuple[int, int, Tensor]:
    """Assign the sentences, longest first, to the column that is currently shortest."""
    token_counts = lengths.numpy()
    batch = round_up_size(_count_columns(token_counts))
    columns = [(0, column) for column in range(batch)]
    first_positions = np.empty_like(token_counts)
    order = np.argsort(-token_counts, kind="stable")
    for sentence, token_count in zip(order.tolist(), token_counts[order].tolist(), strict=True):
        column_length, column = columns[0]
        first_positions[sentence] = column_length * batch + column
        heapq.heapreplace(columns, (column_length + token_count + 1, column))
    return round_up_size(max(columns)[0] - 1), batch, torch.from_numpy(first_positions)


def _count_columns(token_counts: Ints) -> int:
    """Return the column count.

    Sentences of similar length get one column each, because sharing would double the height.
    """
    step_count = int(token_counts.sum()) + len(token_counts)
    height = max(int(token_counts.max()) + 1, _MIN_TIME_STEPS)
    return max(step_count // height, int((2 * token_counts > height).sum()), 1)


def _pack_in_order(lengths: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Pack with no loop, for tracing: concatenate the sentences, and assign each to the column in which it starts."""
    starts = get_segment_starts(lengths + 1)
    height = 4 * (lengths.max() + 1)
    columns = starts // height
    steps = starts - columns * height
    batch = columns[-1] + 1
    return (steps + lengths).max(), batch, steps * batch + columns
