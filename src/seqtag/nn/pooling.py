"""Pooling of packed sequences into one vector per segment."""

from torch import Tensor
from torch.nn import functional

from seqtag.nn.packed_sequences import get_segment_ids, get_segment_starts, is_exporting
from seqtag.structs.ops import move_to_device

_MAX_POOL_INITIAL_VALUE = -1e30


def pool_segments(table: Tensor, row_indices: Tensor, counts: Tensor, mode: str) -> Tensor:
    """Return the mean or maximum of each segment of `table[row_indices]`, shape (segments, dim).

    An empty segment gives zeros.

    Args:
        table: Shape (table_size, dim).
        row_indices: Shape (sum of counts,).
        counts: Shape (segments,). The number of indices in each segment.
        mode: "mean" or "max".
    """
    counts = move_to_device(counts, table.device)
    if table.is_cpu and not is_exporting():  # On CUDA, its maximum has no deterministic gradient.
        return functional.embedding_bag(row_indices, table, get_segment_starts(counts), mode=mode)
    entries = table.index_select(0, row_indices).float()
    segment_ids = get_segment_ids(counts, row_indices)[:, None].expand_as(entries)
    zeros = entries.new_zeros(counts.shape[0], table.shape[1])
    if mode == "mean":
        return zeros.scatter_add(0, segment_ids, entries) / counts.clamp(min=1)[:, None]
    return (zeros + _MAX_POOL_INITIAL_VALUE).scatter_reduce(0, segment_ids, entries, "amax") * (counts > 0)[:, None]
