"""The linear-chain CRF layer."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.structs.chain import torch_ops
from seqtag.structs.chain.crf_inputs import TagNames, TensorLike, convert_to_tensor, encode_spans, list_tag_names
from seqtag.structs.chain.deferred_init import ConstrainedModule
from seqtag.structs.chain.masking import convert_mask, gather_positions, scatter_positions, sort_positions
from seqtag.structs.chain.tags import ChainTags


class BestPaths(NamedTuple):
    """The result of `CRF.topk`.

    Attributes:
        paths: Tag ids, shape (batch, k, time), from the most probable path to the least probable.
        log_probabilities: Shape (batch, k). A sentence with fewer than k valid paths has -inf for the rest.
    """

    paths: Tensor
    log_probabilities: Tensor


class _Batch(NamedTuple):
    """Validated inputs, in which each sentence's tokens precede its padding."""

    emissions: Tensor
    lengths: Tensor
    positions: Tensor | None  # (batch, time): each token's position before masking, or None without a mask


class CRF(ConstrainedModule):
    """A linear-chain conditional random field over any model's scores.

    The score of a path is `start[first] + emissions + transitions[from, to] + end[last]`. Each method takes either
    `lengths` or `mask`, and uses every position by default. Padding and masked positions are skipped: their emissions
    and tags affect no result, and the tokens on either side of a masked position are adjacent.

    Results are float32, or float64 for float64 emissions. If a sentence has no path with a finite score, its loss is
    not finite and has NaN gradients, and the methods that return paths or probabilities raise `SeqtagError`.

    Args:
        num_tags: The size of the emissions' last dimension.
    """

    def __init__(self, num_tags: int) -> None:
        if not isinstance(num_tags, int | np.integer) or num_tags < 1:
            raise SeqtagError(f"num_tags must be an integer of at least 1, not {num_tags!r}.")
        super().__init__(num_tags + 1)
        self.num_tags = int(num_tags)
        self.transitions = nn.Parameter(torch.zeros(num_tags, num_tags))
        self.start = nn.Parameter(torch.zeros(num_tags))
        self.end = nn.Parameter(torch.zeros(num_tags))
        self.tags: ChainTags | None = None

    @classmethod
    def from_tags(cls, tags: TagNames | ChainTags) -> "CRF":
        """Return a CRF whose paths are all well formed in the scheme of `tags`: BIO, BIOES, BILOU or BMES.

        Args:
            tags: Tag names in the order of the emissions' last dimension, or a mapping from name to id or from id
                to name.
        """
        chain_tags = tags if isinstance(tags, ChainTags) else ChainTags.from_names(list_tag_names(tags))
        crf = cls(len(chain_tags.names))
        crf.tags = chain_tags
        crf.allowed.copy_(torch.from_numpy(chain_tags.allowed))
        return crf

    def nll(
        self,
        emissions: TensorLike,
        tags: TensorLike,
        lengths: TensorLike | None = None,
        *,
        mask: TensorLike | None = None,
    ) -> Tensor:
        """Return the negative log likelihood of `tags`, shape (batch,). It is 0 for a sentence with no tokens.

        Args:
            emissions: Shape (batch, time, tags).
            tags: The gold tag ids, shape (batch, time).
            lengths: Shape (batch,). The number of tokens in each sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        batch = self._convert_batch(emissions, lengths, mask)
        tags = convert_to_tensor(tags, "tags")
        expected_shape = batch.emissions.shape[:2]
        if tags.shape != expected_shape or (tags.is_floating_point() and tags.numel()):
            raise SeqtagError(
                f"tags must be integers of shape {tuple(expected_shape)}, "
                f"not {tags.dtype} of shape {tuple(tags.shape)}."
            )
        return self._sum_paths(batch, gather_positions(tags, batch.positions))

    forward = nll

    def log_partition(
        self, emissions: TensorLike, lengths: TensorLike | None = None, *, mask: TensorLike | None = None
    ) -> Tensor:
        """Return log Z, the log-sum-exp of the scores of all paths, shape (batch,).

        Args:
            emissions: Shape (batch, time, tags).
            lengths: Shape (batch,). The number of tokens in each sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        return self._sum_paths(self._convert_batch(emissions, lengths, mask), None)

    def marginals(
        self, emissions: TensorLike, lengths: TensorLike | None = None, *, mask: TensorLike | None = None
    ) -> Tensor:
        """Return each tag's probability, shape (batch, time, tags), with no gradient. It is 0 at skipped positions.

        Args:
            emissions: Shape (batch, time, tags).
            lengths: Shape (batch,). The number of tokens in each sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        with torch.no_grad():
            batch = self._convert_batch(emissions, lengths, mask)
            marginals = torch_ops.compute_chain_marginals(batch.emissions, batch.lengths, self._get_weights())
        return scatter_positions(marginals, batch.positions)

    def decode(
        self, emissions: TensorLike, lengths: TensorLike | None = None, *, mask: TensorLike | None = None
    ) -> Tensor:
        """Return the tag ids of the best path, shape (batch, time). They are 0 at skipped positions.

        Args:
            emissions: Shape (batch, time, tags).
            lengths: Shape (batch,). The number of tokens in each sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        batch = self._convert_batch(emissions, lengths, mask)
        paths = torch_ops.decode_best_paths(batch.emissions, batch.lengths, self._get_weights())
        return scatter_positions(paths, batch.positions)

    def topk(
        self, emissions: TensorLike, lengths: TensorLike | None = None, k: int = 5, *, mask: TensorLike | None = None
    ) -> BestPaths:
        """Return the `k` best paths and their log probabilities, with no gradient. Tags are 0 at skipped positions.

        Args:
            emissions: Shape (batch, time, tags).
            lengths: Shape (batch,). The number of tokens in each sentence.
            k: The number of paths per sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        if not isinstance(k, int | np.integer) or k < 1:
            raise SeqtagError(f"k must be an integer of at least 1, not {k!r}.")
        with torch.no_grad():
            batch = self._convert_batch(emissions, lengths, mask)
            paths, log_probabilities = torch_ops.decode_top_paths(
                batch.emissions, batch.lengths, self._get_weights(), int(k)
            )
        paths = scatter_positions(paths.transpose(1, 2), batch.positions).transpose(1, 2)
        return BestPaths(paths.contiguous(), log_probabilities)

    def span_probabilities(
        self,
        emissions: TensorLike,
        spans: Iterable[tuple[int, int, int, str]],
        lengths: TensorLike | None = None,
        *,
        mask: TensorLike | None = None,
    ) -> Tensor:
        """Return the probability that the path contains exactly each span, shape (span_count,), with no gradient.

        Args:
            emissions: Shape (batch, time, tags).
            spans: (sentence, start, end, label) tuples, with half-open positions in `emissions`. With `mask`, a span
                consists of the unmasked positions in its range, and must have at least one.
            lengths: Shape (batch,). The number of tokens in each sentence.
            mask: Shape (batch, time). True or 1 at the positions to use. An alternative to `lengths`.
        """
        if self.tags is None:
            raise SeqtagError("span_probabilities requires tag names. Create the layer with CRF.from_tags.")
        span_table = encode_spans(spans, list(self.tags.labels))
        roles = torch.as_tensor(self.tags.roles)
        with torch.no_grad():
            batch = self._convert_batch(emissions, lengths, mask)
            return torch_ops.compute_span_probabilities(
                batch.emissions, batch.lengths, self._get_weights(), roles, span_table, batch.positions
            )

    @override
    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def _get_weights(self) -> list[Tensor]:
        return [self.transitions, self.start, self.end, self.allowed]

    def _sum_paths(self, batch: _Batch, tags: Tensor | None) -> Tensor:
        if not torch.is_grad_enabled():
            return torch_ops.sum_paths(batch.emissions, batch.lengths, self._get_weights(), tags, 0, batch.positions)[0]
        total: Tensor = torch_ops.ChainSum.apply(
            batch.emissions, *self._get_weights(), batch.lengths, tags, batch.positions
        )
        return total

    def _convert_batch(self, emissions: TensorLike, lengths: TensorLike | None, mask: TensorLike | None) -> _Batch:
        """Convert the arguments to tensors, check that their shapes agree, and reduce `mask` to lengths."""
        emissions = convert_to_tensor(emissions, "emissions")
        shape = emissions.shape
        if len(shape) != 3 or shape[2] != self.num_tags:
            raise SeqtagError(f"emissions must be (batch, time, {self.num_tags}), not {tuple(shape)}.")
        if mask is not None:
            if lengths is not None:
                raise SeqtagError("Pass either lengths or mask, not both. Set mask to False in the padding.")
            mask = convert_mask(mask, emissions)
            positions = sort_positions(mask)
            return _Batch(gather_positions(emissions, positions), mask.sum(1), positions)
        if lengths is None:
            return _Batch(emissions, torch.full(shape[:1], shape[1]), None)
        lengths = convert_to_tensor(lengths, "lengths")
        if lengths.shape != shape[:1] or (lengths.is_floating_point() and shape[0]):
            raise SeqtagError(
                f"lengths must be {shape[0]} integers, not {lengths.dtype} of shape {tuple(lengths.shape)}. "
                "Pass a mask by keyword, as mask=."
            )
        return _Batch(emissions, lengths, None)
