"""Dropout with one mask for a whole sentence."""

import torch
from torch import Tensor, nn

from seqtag.nn.packed_sequences import get_segment_ids
from seqtag.structs.ops import move_to_device


class LockedDropout(nn.Module):
    """Drops the same features at every token of a sentence.

    This regularizes an RNN better and needs fewer random numbers.

    Args:
        rate: The probability of dropping a feature.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return `states` with dropout applied in training mode, and unchanged otherwise.

        Args:
            states: Shape (tokens, input_dim).
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        if not self.training or not self.rate:
            return states
        keep_mask = torch.rand(len(lengths), states.shape[1], device=states.device) >= self.rate
        scales = keep_mask.to(states.dtype).div_(1 - self.rate)
        return states * scales.index_select(0, move_to_device(get_segment_ids(lengths, states), states.device))
