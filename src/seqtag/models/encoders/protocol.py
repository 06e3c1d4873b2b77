"""The interface between a model and its encoder."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from torch import Tensor, nn

from seqtag.nn.blocks import PackedBlock


class WordStates(NamedTuple):
    """The part of an encoder's computation that depends only on the word, with one row per word.

    Attributes:
        table: Shape (words, dim). It has no columns if the encoder needs only `gates`.
        gates: The input gates of the first recurrent layer if the CPU kernel runs that layer; else no columns.
    """

    table: Tensor
    gates: Tensor


class Encoder(nn.Module, ABC):
    """Gives each token a state that depends on its sentence. Batches are packed, without padding.

    Attributes:
        output_dim: The size of a state.
        layers: The bidirectional recurrent layers, if any. The word prediction loss reads the first one's output.
    """

    output_dim: int
    layers: nn.ModuleList

    @property
    def first_layer_output_dim(self) -> int:
        """The output size of the first of `layers`."""
        return int(self.layers[0].output_dim)  # type: ignore[arg-type]

    def encode_words(self, table: Tensor) -> WordStates:
        """Compute what depends only on the word, which tagging caches.

        Args:
            table: Shape (words, input_dim).
        """
        return WordStates(table, table[:, :0])

    @abstractmethod
    def forward(
        self,
        words: WordStates,
        word_indices: Tensor,
        lengths: Tensor,
        layer_outputs: list[Tensor] | None = None,
        block: PackedBlock | None = None,
    ) -> Tensor:
        """Return the token states, shape (tokens, output_dim).

        Args:
            words: The result of `encode_words`.
            word_indices: Shape (tokens,): each token's row in `words`.
            lengths: Shape (sentences,).
            layer_outputs: If given, the output of each of `layers` is appended to it.
            block: The packing of the sentences for recurrent layers, if it is already computed.
        """
