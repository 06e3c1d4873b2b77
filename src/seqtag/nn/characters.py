"""Word vectors that are computed from characters."""

import torch
from torch import Tensor, nn

from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices, get_segment_ids
from seqtag.nn.pooling import pool_segments
from seqtag.nn.recurrent import Recurrent
from seqtag.structs.ops import move_to_device


class CharacterCNN(nn.Module):
    """A convolution with max pooling. Words are concatenated, so a long word adds no padding to the others.

    Args:
        alphabet_size: The number of character ids.
        dim: The size of each character embedding.
        filters: The number of filters, which is the output size.
        width: The kernel width, in characters.
    """

    def __init__(self, *, alphabet_size: int, dim: int, filters: int, width: int) -> None:
        super().__init__()
        self.output_dim = filters
        self.width = width
        self.boundary = alphabet_size
        self.embedding = nn.Embedding(alphabet_size + 1, dim)
        self.filters = Dense(width * dim, filters)

    def forward(self, characters: Tensor, counts: Tensor) -> Tensor:
        """Return one vector per word, shape (words, output_dim).

        Args:
            characters: Shape (characters,). The character ids of all words, concatenated.
            counts: Shape (words,). The number of characters in each word.
        """
        counts = move_to_device(counts, characters.device)
        margin = self.width // 2
        character_indices = get_row_indices(characters)
        window_starts = character_indices + margin * get_segment_ids(counts, characters)
        padded_characters = characters.new_zeros(characters.shape[0] + margin * (counts.shape[0] + 1)) + self.boundary
        padded_characters = padded_characters.scatter_(0, window_starts + margin, characters)
        windows = padded_characters[window_starts[:, None] + torch.arange(self.width, device=characters.device)]
        activations = self.filters(self.embedding(windows).flatten(1))
        return pool_segments(activations.float(), character_indices, counts, "max").tanh()


class CharacterRNN(nn.Module):
    """The final states of a bidirectional recurrent layer over each word's characters.

    Args:
        alphabet_size: The number of character ids.
        dim: The size of each character embedding.
        reader: A bidirectional layer whose input size is `dim`.
    """

    def __init__(self, *, alphabet_size: int, dim: int, reader: Recurrent) -> None:
        super().__init__()
        self.embedding = nn.Embedding(alphabet_size, dim)
        self.reader = reader
        self.output_dim = reader.output_dim

    def forward(self, characters: Tensor, counts: Tensor) -> Tensor:
        """Return one vector per word, shape (words, output_dim).

        Args:
            characters: Shape (characters,). The character ids of all words, concatenated.
            counts: Shape (words,). The number of characters in each word.
        """
        counts = counts.cpu()
        padded_counts = counts.clamp(min=1)  # An empty word is read as one unknown character.
        shifts = (padded_counts - counts).cumsum(0)[get_segment_ids(counts, characters)]
        positions = get_row_indices(characters) + move_to_device(shifts, characters.device)
        padded_characters = characters.new_zeros(padded_counts.sum()).scatter_(0, positions, characters)  # type: ignore[call-overload]
        states = self.reader(self.embedding.weight, padded_characters, padded_counts)
        forward_states, backward_states = states.chunk(2, dim=1)
        ends = padded_counts.cumsum(0)
        last_rows, first_rows = (move_to_device(rows, states.device) for rows in (ends - 1, ends - padded_counts))
        return torch.cat([forward_states[last_rows], backward_states[first_rows]], dim=1).float()
