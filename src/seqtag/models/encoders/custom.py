"""The adapter for a user's registered encoder."""

from torch import Tensor, nn
from typing_extensions import override

from seqtag.models.encoders.protocol import Encoder, WordStates
from seqtag.models.padding import check_module, get_output_dim, run_padded
from seqtag.nn.blocks import PackedBlock
from seqtag.nn.dropout import LockedDropout


class CustomEncoder(Encoder):
    """Applies input dropout, pads the batch with zeros, runs the user's module, and removes the padding.

    Args:
        module: Maps `(states, lengths)`, of shapes (batch, time, input_dim) and (batch,), to (batch, time, output_dim).
        input_dropout: The dropout rate on the embeddings.
    """

    def __init__(self, module: nn.Module, input_dropout: float) -> None:
        super().__init__()
        self.module = check_module(module)
        self.output_dim = get_output_dim(module)
        self.input_dropout = LockedDropout(input_dropout)
        self.layers = nn.ModuleList()

    @override
    def forward(
        self,
        words: WordStates,
        word_indices: Tensor,
        lengths: Tensor,
        layer_outputs: list[Tensor] | None = None,
        block: PackedBlock | None = None,
    ) -> Tensor:
        states = self.input_dropout(words.table.index_select(0, word_indices), lengths)
        return run_padded(self.module, states, lengths, self.output_dim, is_training=self.training)
