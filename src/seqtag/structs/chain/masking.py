"""Arbitrary masks for the CRF, whose kernels take only lengths.

The unmasked positions of each sentence are moved to its front, in order. The masked positions become padding, which
no kernel reads, and the results are moved back to the original positions.
"""

import torch
from torch import Tensor

from seqtag.core.errors import SeqtagError
from seqtag.structs.chain.crf_inputs import TensorLike, convert_to_tensor
from seqtag.structs.ops import register_custom_op


def convert_mask(mask: TensorLike, emissions: Tensor) -> Tensor:
    """Return `mask` as a boolean tensor on the device of `emissions`.

    Floats are refused, because in an additive attention mask 0 means "keep".

    Args:
        mask: Shape (batch, time). Booleans, or the integers 0 and 1.
        emissions: Shape (batch, time, tags).
    """
    mask = convert_to_tensor(mask, "mask")
    if mask.shape != emissions.shape[:2] or (mask.is_floating_point() and mask.numel()):
        raise SeqtagError(
            f"mask must be booleans or 0/1 integers of shape {tuple(emissions.shape[:2])}, "
            f"not {mask.dtype} of shape {tuple(mask.shape)}."
        )
    if mask.dtype is not torch.bool:
        mask = _convert_integer_mask(mask)
    return mask.to(emissions.device)


@register_custom_op(lambda mask: mask.new_empty(mask.shape, dtype=torch.bool))
def _convert_integer_mask(mask: Tensor) -> Tensor:
    """Validate the values in a custom op, because `torch.compile` cannot branch on them."""
    boolean_mask = mask.bool().contiguous()
    invalid_values = mask[mask != boolean_mask.to(mask.dtype)]
    if len(invalid_values):
        raise SeqtagError(f"An integer mask must contain only 0 and 1, but mask contains {int(invalid_values[0])}.")
    return boolean_mask


def sort_positions(mask: Tensor) -> Tensor:
    """Return a permutation (batch, time) of each sentence's positions, with the unmasked positions first and in order.

    Args:
        mask: Shape (batch, time), boolean.
    """
    return (~mask).to(torch.uint8).argsort(dim=1, stable=True)


def gather_positions(values: Tensor, positions: Tensor | None) -> Tensor:
    """Return `values` with each sentence's unmasked positions first.

    Args:
        values: Shape (batch, time) or (batch, time, features).
        positions: Shape (batch, time), from `sort_positions`. None leaves `values` unchanged.
    """
    if positions is None:
        return values
    return values.gather(1, _expand_positions(positions, values))


def scatter_positions(values: Tensor, positions: Tensor | None) -> Tensor:
    """Return `values` in the original order of positions. This is the inverse of `gather_positions`.

    Args:
        values: Shape (batch, time) or (batch, time, features).
        positions: Shape (batch, time), from `sort_positions`. None leaves `values` unchanged.
    """
    if positions is None:
        return values
    return torch.zeros_like(values).scatter(1, _expand_positions(positions, values), values)


def _expand_positions(positions: Tensor, values: Tensor) -> Tensor:
    positions = positions.to(values.device)
    return positions if values.dim() == 2 else positions[:, :, None].expand_as(values)
