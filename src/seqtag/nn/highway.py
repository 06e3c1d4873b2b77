"""The highway layer."""

import torch
from torch import Tensor, nn

from seqtag.nn.dense import Dense


class Highway(nn.Module):
    """A gated interpolation between the input and a transform of it. The initial gate favours the input.

    Args:
        dim: The size of each input and output vector.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.projection = Dense(dim, 2 * dim)
        nn.init.constant_(self.projection.bias[dim:], -1.0)

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the layer's output, shape (rows, dim).

        Args:
            inputs: Shape (rows, dim).
        """
        transformed, gate = self.projection(inputs).chunk(2, dim=1)
        return torch.lerp(inputs.to(gate.dtype), transformed.relu(), gate.sigmoid())
