"""The heads that score one tag per token."""

from collections.abc import Mapping, Sequence
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.features.batches import Arrays, compute_offsets
from seqtag.models.heads.protocol import Head
from seqtag.models.padding import check_module, run_padded
from seqtag.nn.dense import Dense
from seqtag.nn.memory import project_with_memory
from seqtag.structs.chain.best_paths import encode_span_tags
from seqtag.structs.chain.crf import CRF
from seqtag.structs.chain.device_ops import compute_device_loss, join_transitions, uses_triton
from seqtag.structs.chain.loss import UNKNOWN_TAG_ID, compute_chain_loss
from seqtag.structs.chain.tags import ChainTags
from seqtag.structs.kernel_loss import KernelLoss
from seqtag.structs.ops import move_to_device


class TagHead(Head):
    """Trains tag scores of shape (tokens, tags) with a CRF loss or a per-token loss.

    With a per-token loss the transition scores stay zero, and only forbid invalid tag sequences in decoding.

    Args:
        tags: The tag set.
        has_token_loss: Whether to train with `compute_token_loss` instead of the CRF.
    """

    def __init__(self, tags: ChainTags, *, has_token_loss: bool) -> None:
        super().__init__()
        self.tags = tags
        self.has_token_loss = has_token_loss
        self.crf = CRF.from_tags(tags).requires_grad_(not has_token_loss)

    @override
    def compute_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        tag_ids = batch["tags"] if "tags" in batch else self.encode_tags(batch)
        if self.has_token_loss:
            return self.compute_token_loss(scores.float(), tag_ids)
        return compute_summed_loss(self.crf, scores, batch["lengths"], tag_ids)

    def encode_tags(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the gold tag ids on the host, shape (tokens,), with `UNKNOWN_TAG_ID` for unannotated tokens.

        Args:
            batch: The annotated batch; see `Model.compute_loss`.
        """
        lengths, gold, unknown_rows = (batch[name].numpy(force=True) for name in ("lengths", "gold", "unknown"))
        tag_ids = encode_span_tags(gold, self.tags.roles, compute_offsets(lengths), int(lengths.sum()))
        tag_ids[unknown_rows] = UNKNOWN_TAG_ID
        return torch.from_numpy(tag_ids)

    def compute_token_loss(self, scores: Tensor, tag_ids: Tensor) -> Tensor:
        """Return the summed cross entropy.

        Args:
            scores: Shape (tokens, tags).
            tag_ids: Shape (tokens,), on any device, with `UNKNOWN_TAG_ID` for unannotated tokens.
        """
        tag_ids = move_to_device(tag_ids, scores.device)
        return functional.cross_entropy(scores, tag_ids, ignore_index=UNKNOWN_TAG_ID, reduction="sum")

    @override
    def get_decoder_parameters(self) -> Arrays:
        return {name: weight.float().numpy(force=True).copy() for name, weight in self.crf.named_parameters()}

    @override
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        return [self.tags.names]


class ChainHead(TagHead):
    """The built-in token head: a linear projection to the tag scores.

    Args:
        input_dim: The size of a token state.
        tags: The tag set.
        output: "crf" or "softmax".
    """

    def __init__(self, input_dim: int, tags: ChainTags, *, output: str) -> None:
        super().__init__(tags, has_token_loss=output == "softmax")
        self.projection = Dense(input_dim, len(tags.names))

    @override
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        emissions: Tensor = self.projection(states)
        return emissions

    @override
    def score_with_memory(self, states: Tensor, lengths: Tensor, repeats: Tensor) -> Tensor:
        return project_with_memory(self.projection, states, repeats)


class CustomHead(TagHead):
    """The adapter for a user's registered head.

    Args:
        module: Maps `(states, lengths)`, of shapes (batch, time, input_dim) and (batch,), to (batch, time, tags).
            Its optional `compute_loss(scores, tag_ids)` replaces the built-in loss.
        tags: The tag set.
        output: The built-in loss: "crf" or "softmax".
    """

    def __init__(self, module: nn.Module, tags: ChainTags, *, output: str) -> None:
        super().__init__(tags, has_token_loss=output == "softmax" or hasattr(module, "compute_loss"))
        self.module = check_module(module)

    @override
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        return run_padded(self.module, states, lengths, len(self.tags.names), is_training=self.training)

    @override
    def compute_token_loss(self, scores: Tensor, tag_ids: Tensor) -> Tensor:
        compute_loss = getattr(self.module, "compute_loss", None)
        if compute_loss is None:
            return super().compute_token_loss(scores, tag_ids)
        rows = (tag_ids != UNKNOWN_TAG_ID).nonzero()[:, 0]
        annotated_scores = scores.index_select(0, move_to_device(rows, scores.device))
        loss = compute_loss(annotated_scores, move_to_device(tag_ids[rows], scores.device))
        if not isinstance(loss, Tensor) or loss.ndim:
            raise SeqtagError(f"{type(self.module).__name__}.compute_loss must return a scalar: the sum over tokens.")
        return loss


def compute_summed_loss(crf: CRF, emissions: Tensor, lengths: Tensor, tags: Tensor) -> Tensor:
    """Return the summed negative log-likelihood of a packed batch.

    Args:
        crf: The transition scores and constraints.
        emissions: Shape (tokens, tags).
        lengths: Shape (sentences,).
        tags: Shape (tokens,): the gold tag ids, with `UNKNOWN_TAG_ID` for unannotated tokens.
    """
    transitions = join_transitions(crf.transitions, crf.start, crf.end)
    if uses_triton(emissions):
        return compute_device_loss(emissions, transitions, crf.allowed, lengths, tags)
    kernel = partial(compute_chain_loss, crf.allowed.numpy(force=True))
    loss: Tensor = KernelLoss.apply(kernel, emissions, transitions, lengths, tags)
    return loss
