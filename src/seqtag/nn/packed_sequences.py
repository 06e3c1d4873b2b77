"""Index helpers for packed sequences, which are concatenated along the first dimension with no padding.

An export traces the layers once, and the trace must be valid for all sizes. Layers therefore read sizes from `shape`
and not from `len`, and use simpler operations while `is_exporting` is True.

Lengths may be on the host while the states are on a GPU. In training they are, so that no layer reads from the device.
"""

import torch
from torch import Tensor


def is_exporting() -> bool:
    """Return whether the model is being traced for export."""
    return bool(torch.jit.is_tracing())  # type: ignore[attr-defined]


def get_row_indices(tensor: Tensor) -> Tensor:
    """Return the indices of the first dimension of `tensor`, on its device.

    Args:
        tensor: Shape (row_count, ...).
    """
    return torch.arange(tensor.shape[0], device=tensor.device)


def get_segment_starts(counts: Tensor) -> Tensor:
    """Return the index of each segment's first row, shape (segments,).

    Args:
        counts: Shape (segments,). The number of rows in each segment.
    """
    return counts.cumsum(0) - counts


def get_segment_ids(counts: Tensor, items: Tensor) -> Tensor:
    """Return the index of the segment that each row of `items` belongs to, shape (row_count,), on `counts.device`.

    Args:
        counts: Shape (segments,). The number of rows in each segment.
        items: Shape (row_count, ...), where row_count is the sum of `counts`.
    """
    if not is_exporting():
        return torch.repeat_interleave(counts, output_size=len(items))
    ends = counts.new_zeros(items.shape[0] + 1).scatter_add(0, counts.cumsum(0), torch.ones_like(counts))
    return ends.cumsum(0)[:-1]
