"""Attention within each sentence. Every layer maps (tokens, input_dim) and lengths to (tokens, output_dim)."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqtag.features.batches import build_length_batches
from seqtag.nn.additive_scores import compute_additive_scores
from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices, get_segment_starts, is_exporting
from seqtag.nn.recurrent import Recurrent
from seqtag.structs.ops import move_to_device

_MAX_PADDED_TOKENS = 2048

_Attend = Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]


def apply_within_sentences(attend: _Attend, projections: Sequence[Tensor], lengths: Tensor) -> Tensor:
    """Apply an attention function to each sentence, and return shape (tokens, value_dim).

    Sentences are grouped by length to limit padding. They are processed in float32, because oneDNN would compile a
    bf16 kernel for each new length.

    Args:
        attend: Takes padded queries, keys and values (batch, time, dim), and a key mask (batch, 1, time).
        projections: The queries, keys and values, each of shape (tokens, dim).
        lengths: Shape (sentences,). The number of tokens in each sentence.
    """
    if is_exporting():
        return _attend_in_one_batch(attend, projections, lengths)
    device = projections[0].device
    if len(lengths) == 1:  # It needs no padding, whose indices would take longer than its attention.
        queries, keys, values = (projection.float()[None] for projection in projections)
        with torch.autocast(device.type, enabled=False):
            context = attend(queries, keys, values, queries.new_ones(1, 1, keys.shape[1], dtype=torch.bool))
        return context[0].to(projections[2].dtype)
    lengths = lengths.cpu()
    starts = get_segment_starts(lengths)
    results = []
    groups = [
        _get_padded_indices(starts[group], lengths[group])
        for group in build_length_batches(lengths.tolist(), _MAX_PADDED_TOKENS)
    ]
    # One gather for all groups: the gradient of each separate one would be as large as the whole batch.
    rows = torch.cat([rows.flatten() for rows, _ in groups])
    counts = [token_mask.numel() for _, token_mask in groups]
    device_rows = move_to_device(rows, device)
    padded = [projection.index_select(0, device_rows).float().split(counts) for projection in projections]
    with torch.autocast(device.type, enabled=False):
        for (_, token_mask), *group_projections in zip(groups, *padded, strict=True):
            queries, keys, values = (projection.unflatten(0, token_mask.shape) for projection in group_projections)
            results.append(attend(queries, keys, values, move_to_device(token_mask, device)[:, None]).flatten(0, 1))
    token_indices = torch.cat([token_mask.flatten() for _, token_mask in groups]).nonzero()[:, 0]
    output_indices = torch.empty_like(token_indices).index_copy_(0, rows[token_indices], token_indices)
    return torch.cat(results).index_select(0, move_to_device(output_indices, device)).to(projections[2].dtype)


def _attend_in_one_batch(attend: _Attend, projections: Sequence[Tensor], lengths: Tensor) -> Tensor:
    rows, token_mask = _get_padded_indices(get_segment_starts(lengths), lengths)
    queries, keys, values = (projection[rows] for projection in projections)
    return (
        attend(queries, keys, values, token_mask[:, None])
        .flatten(0, 1)
        .index_select(0, token_mask.flatten().nonzero()[:, 0])
    )


def _get_padded_indices(starts: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
    """Return the row index for each padded position, and the mask of non-padding positions, both (batch, time)."""
    steps = torch.arange(lengths.max(), device=lengths.device)  # type: ignore[call-overload]
    token_mask = steps < lengths[:, None]
    return starts[:, None] + steps * token_mask, token_mask


class SelfAttention(nn.Module):
    """Multi-head attention, with a residual connection and layer normalisation.

    Args:
        input_dim: The size of each input vector.
        dim: The total size of the queries, keys and values over all heads.
        heads: The number of attention heads.
    """

    def __init__(self, *, input_dim: int, dim: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.output_dim = input_dim
        self.inward = Dense(input_dim, 3 * dim)
        self.outward = Dense(dim, input_dim)
        self.norm = nn.LayerNorm(input_dim)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the updated states, shape (tokens, input_dim).

        Args:
            states: Shape (tokens, input_dim).
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        context = apply_within_sentences(self._compute_attention, self.inward(states).chunk(3, dim=1), lengths)
        outputs: Tensor = self.norm((states + self.outward(context)).float())
        return outputs

    def _compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor, token_mask: Tensor) -> Tensor:
        head_shape = *queries.shape[:2], self.heads, -1
        queries, keys, values = (x.reshape(head_shape).transpose(1, 2) for x in (queries, keys, values))
        context = functional.scaled_dot_product_attention(queries, keys, values, token_mask[:, None])
        return context.transpose(1, 2).flatten(2)


class AttentionContext(nn.Module):
    """For each query, an attention-weighted mean of the projected states of its sentence.

    Args:
        query_dim: The size of each input query.
        state_dim: The size of each input state.
        dim: The size of the queries and keys.
        output_dim: The size of the values, and of the result.
        additive: Whether to use additive (Bahdanau) scores instead of scaled dot products (Luong).
    """

    def __init__(self, *, query_dim: int, state_dim: int, dim: int, output_dim: int, additive: bool) -> None:
        super().__init__()
        self.sizes = [dim, output_dim]
        self.queries = Dense(query_dim, dim)
        self.keys_and_values = Dense(state_dim, dim + output_dim)
        self.weights = nn.Parameter(torch.randn(dim) / dim**0.5) if additive else None

    def forward(self, queries: Tensor, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the context vectors, shape (tokens, output_dim).

        Args:
            queries: Shape (tokens, query_dim).
            states: Shape (tokens, state_dim).
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        keys, values = self.keys_and_values(states).split(self.sizes, dim=1)
        return apply_within_sentences(self._compute_attention, (self.queries(queries), keys, values), lengths)

    def _compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor, token_mask: Tensor) -> Tensor:
        if self.weights is None:
            scores = queries @ keys.transpose(1, 2) / self.sizes[0] ** 0.5
        else:
            scores = compute_additive_scores(queries, keys, self.weights)
        context: Tensor = scores.masked_fill(~token_mask, -torch.inf).softmax(2) @ values
        return context


class ContextAttention(nn.Module):
    """Concatenates each state with its attention context.

    Args:
        input_dim: The size of each input vector.
        dim: The size of the queries, keys and values.
        additive: Whether to use additive (Bahdanau) scores instead of scaled dot products (Luong).
    """

    def __init__(self, *, input_dim: int, dim: int, additive: bool) -> None:
        super().__init__()
        self.context = AttentionContext(
            query_dim=input_dim, state_dim=input_dim, dim=dim, output_dim=dim, additive=additive
        )
        self.output_dim = input_dim + dim

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the states with their contexts, shape (tokens, input_dim + dim).

        Args:
            states: Shape (tokens, input_dim).
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        return torch.cat([states, self.context(states, states, lengths)], dim=1)


class LateFusion(nn.Module):
    """A forward RNN whose output is combined with an attention context through a gate (Tilk and Alumäe 2016).

    The RNN's previous state is the query. The context is not fed back, so all positions are computed in parallel.

    Args:
        input_dim: The size of each input vector.
        dim: The size of the queries and keys.
        reader: A unidirectional layer whose input size is `input_dim`.
    """

    def __init__(self, *, input_dim: int, dim: int, reader: Recurrent) -> None:
        super().__init__()
        self.reader = reader
        self.output_dim = reader.output_dim
        size = reader.output_dim
        self.context = AttentionContext(query_dim=size, state_dim=input_dim, dim=dim, output_dim=size, additive=True)
        self.gate = Dense(2 * size, size)

    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the fused states, shape (tokens, output_dim).

        Args:
            states: Shape (tokens, input_dim).
            lengths: Shape (sentences,). The number of tokens in each sentence.
        """
        rnn_states: Tensor = self.reader(states, get_row_indices(states), lengths)
        starts = move_to_device(get_segment_starts(lengths), states.device)
        has_previous = states.new_ones(states.shape[0]).scatter_(0, starts, 0)
        previous = torch.cat([rnn_states[:1], rnn_states[:-1]]) * has_previous[:, None].to(rnn_states.dtype)
        context: Tensor = self.context(previous, states, lengths)
        return rnn_states + context * torch.sigmoid(self.gate(torch.cat([context, rnn_states], dim=1)))
