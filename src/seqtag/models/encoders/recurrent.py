"""The built-in encoder: highway layers, recurrent layers and attention."""

from collections.abc import Iterable
from functools import partial
from typing import Literal, cast

import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.models.encoders.protocol import Encoder, WordStates
from seqtag.nn.attention import ContextAttention, LateFusion, SelfAttention
from seqtag.nn.blocks import PackedBlock
from seqtag.nn.dense import Dense
from seqtag.nn.dropout import LockedDropout
from seqtag.nn.highway import Highway
from seqtag.nn.packed_sequences import get_row_indices
from seqtag.nn.recurrent import Recurrent


class RecurrentEncoder(Encoder):
    """Highway layers, recurrent layers and attention, in that order. Each is optional.

    The keyword arguments are the `model` keys of the same names; see docs/configuration.md.

    Args:
        input_dim: The size of an embedding.
        spelling_columns: The columns of an embedding that come from characters, which `streams` reads separately.
        frozen_dim: The number of an embedding's final columns that need no gradient.
    """

    def __init__(
        self,
        input_dim: int,
        spelling_columns: slice | None,
        frozen_dim: int,
        *,
        layers: int,
        hidden_size: int,
        inner_size: int | None,
        cell: Literal["lstm", "gru"],
        stacking: str,
        residual: bool,
        layer_norm: bool,
        highway: int,
        streams: bool,
        dropout: float,
        input_dropout: float,
        recurrent_dropout: float,
        attention: str,
        attention_dim: int,
        attention_heads: int,
    ) -> None:
        super().__init__()
        self.is_dense = stacking == "dense"
        self.dropout = LockedDropout(dropout)
        self.input_dropout = LockedDropout(input_dropout)
        self.highways = nn.Sequential(*(Highway(input_dim) for _ in range(highway)))
        self.streams = None
        if streams and spelling_columns is not None:
            self.streams = StreamProjection(input_dim, spelling_columns, hidden_size)
            input_dim = hidden_size

        build_layer = partial(Recurrent, cell=cell, weight_dropout=recurrent_dropout)
        is_separate = stacking == "separate"
        self.layers = nn.ModuleList()
        self.shortcuts = nn.ModuleList()
        self.norms = nn.ModuleList()
        state_dim = input_dim
        for depth in range(1, layers + 1):
            layer_size = hidden_size if depth == layers else inner_size or hidden_size
            reads_embeddings = depth == 1 and not highway and self.streams is None
            layer = build_layer(
                input_dim=input_dim,
                hidden_size=layer_size,
                separate=is_separate and depth > 1,
                frozen_dim=frozen_dim if reads_embeddings else 0,
            )
            state_dim = layer.output_dim
            self.layers.append(layer)
            if residual:
                shortcut = nn.Identity() if input_dim == state_dim else Dense(input_dim, state_dim, bias=False)
                self.shortcuts.append(shortcut)
            if layer_norm:
                self.norms.append(nn.GroupNorm(2, state_dim) if is_separate else nn.LayerNorm(state_dim))
            input_dim = input_dim + state_dim if self.is_dense else state_dim
        self.joined_norm = None if self.streams is None else nn.LayerNorm(state_dim)

        self.attention: SelfAttention | ContextAttention | LateFusion | None = None
        if attention == "self":
            self.attention = SelfAttention(input_dim=state_dim, dim=attention_dim, heads=attention_heads)
        elif attention == "late_fusion":
            reader = build_layer(input_dim=state_dim, hidden_size=hidden_size, bidirectional=False)
            self.attention = LateFusion(input_dim=state_dim, dim=attention_dim, reader=reader)
        elif attention != "none":
            self.attention = ContextAttention(input_dim=state_dim, dim=attention_dim, additive=attention == "additive")
        self.output_dim = state_dim if self.attention is None else self.attention.output_dim

    @override
    def encode_words(self, table: Tensor) -> WordStates:
        table = self.highways(table)
        if self.streams is not None:
            table = self.streams(table)
        if not self.layers or not (first_layer := cast(Recurrent, self.layers[0])).uses_kernel:
            return WordStates(table, table[:, :0])
        stream_count = 1 if self.streams is None else 2
        gates = first_layer.compute_gates(table.reshape(len(table) * stream_count, -1)).view(len(table), -1)
        return WordStates(table if self.shortcuts or self.is_dense else table[:, :0], gates)

    @override
    def forward(
        self,
        words: WordStates,
        word_indices: Tensor,
        lengths: Tensor,
        layer_outputs: list[Tensor] | None = None,
        block: PackedBlock | None = None,
    ) -> Tensor:
        if self.joined_norm is None:
            states = self._run_layers(words, word_indices, lengths, layer_outputs, block)
        else:
            # The two streams run through the same layers, as one batch of twice the size.
            streams = WordStates(*(part.reshape(2 * part.shape[0], part.shape[1] // 2) for part in words))
            stream_indices = torch.cat([2 * word_indices, 2 * word_indices + 1])
            stream_states = self._run_layers(streams, stream_indices, lengths.repeat(2), layer_outputs, None)
            token_count = word_indices.shape[0]
            states = self.joined_norm((stream_states[:token_count] + stream_states[token_count:]).float())
        if self.attention is not None:
            states = self.attention(self.dropout(states, lengths), lengths)
        return states

    def _run_layers(
        self,
        words: WordStates,
        word_indices: Tensor,
        lengths: Tensor,
        layer_outputs: list[Tensor] | None,
        block: PackedBlock | None,
    ) -> Tensor:
        inputs = words.table.index_select(0, word_indices)
        states = inputs
        for depth, layer in enumerate(cast(Iterable[Recurrent], self.layers)):
            if depth == 0 and layer.uses_kernel:
                states = layer.run_from_gates(words.gates, word_indices, lengths)
            else:
                dropped = (self.dropout if depth else self.input_dropout)(states, lengths)
                inputs = torch.cat([inputs, dropped], dim=1) if depth and self.is_dense else dropped
                states = layer(inputs, get_row_indices(word_indices), lengths, block)
            if layer_outputs is not None:
                layer_outputs.append(states)
            if self.shortcuts:
                states = states + self.shortcuts[depth](inputs)
            if self.norms:
                states = self.norms[depth](states.float()).to(states.dtype)
        return states


class StreamProjection(nn.Module):
    """Projects an embedding's character columns and its other columns to one size, for the same layers to read.

    Args:
        input_dim: The size of an embedding.
        spelling_columns: The columns that come from characters.
        dim: The size of each projection.
    """

    def __init__(self, input_dim: int, spelling_columns: slice, dim: int) -> None:
        super().__init__()
        self.columns = spelling_columns
        spelling_dim = spelling_columns.stop - spelling_columns.start
        self.words = Dense(input_dim - spelling_dim, dim)
        self.spellings = Dense(spelling_dim, dim)

    @override
    def forward(self, table: Tensor) -> Tensor:
        """Map shape (words, input_dim) to (words, 2 * dim)."""
        word_part = torch.cat([table[:, : self.columns.start], table[:, self.columns.stop :]], dim=1)
        return torch.cat([self.words(word_part), self.spellings(table[:, self.columns])], dim=1)
