"""The head that classifies a whole utterance."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from seqtag.models.heads.protocol import AuxiliaryHead
from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices
from seqtag.nn.pooling import pool_segments

UNKNOWN_INTENT_ID = -100
"""The target of a sentence whose intent is not annotated."""
# An utterance has one intent and about ten tags. These were selected on ATIS's dev set.
_LOSS_WEIGHT = 4
_LABEL_SMOOTHING = 0.02


class IntentHead(AuxiliaryHead):
    """Max-pools each sentence's states, and projects them to one logit per intent.

    Args:
        input_dim: The size of a token state.
        intents: The names of the intents, in the order of their ids.
    """

    def __init__(self, input_dim: int, intents: Sequence[str]) -> None:
        super().__init__()
        self.intents = intents
        self.projection = Dense(input_dim, len(intents))

    @override
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.projection(pool_segments(states.float(), get_row_indices(states), lengths, "max"))
        return logits

    @override
    def compute_loss(self, output: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        return _LOSS_WEIGHT * functional.cross_entropy(
            output.float(),
            batch["intents"],
            ignore_index=UNKNOWN_INTENT_ID,
            reduction="sum",
            label_smoothing=_LABEL_SMOOTHING,
        )

    @override
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        return [self.intents]
