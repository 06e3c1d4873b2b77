"""The auxiliary head that scores the casing of each token."""

from collections.abc import Mapping, Sequence

import numpy as np
from torch import Tensor
from torch.nn import functional
from typing_extensions import override

from seqtag.core.records import Sentence
from seqtag.features.batches import Arrays
from seqtag.models.heads.protocol import AuxiliaryHead
from seqtag.nn.dense import Dense
from seqtag.text.casing import CASINGS, classify_casing

IGNORED_CASING = -100


class CasingHead(AuxiliaryHead):
    """A linear classifier over `CASINGS`. Its output has shape (tokens, casings).

    Args:
        input_dim: The size of a token state.
    """

    def __init__(self, input_dim: int) -> None:
        super().__init__()
        self.projection = Dense(input_dim, len(CASINGS))

    @override
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        logits: Tensor = self.projection(states)
        return logits

    @override
    def compute_loss(self, output: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        targets = batch["casings"]
        return functional.cross_entropy(output.float(), targets, ignore_index=IGNORED_CASING, reduction="sum")


def build_casing_targets(sentences: Sequence[Sentence]) -> Arrays:
    """Return `casings`, shape (tokens,). The loss ignores a token whose form is unknown, mixed or without case.

    Args:
        sentences: The sentences of a batch.
    """
    casings = (classify_casing(form) for sentence in sentences for form in sentence.get_written_forms())
    return {"casings": np.array([IGNORED_CASING if casing is None else casing for casing in casings], np.int64)}
