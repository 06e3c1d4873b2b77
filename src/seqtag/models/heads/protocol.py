"""The interface between a model and its head."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from seqtag.features.batches import Arrays
from seqtag.nn.memory import average_repeated_words


class Head(nn.Module, ABC):
    """Turns token states into scores, and scores into a loss. Batches are packed, without padding."""

    @abstractmethod
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the scores, shape (tokens, ...).

        Args:
            states: Shape (tokens, input_dim).
            lengths: Shape (sentences,).
        """

    def score_with_memory(self, states: Tensor, lengths: Tensor, repeats: Tensor) -> Tensor:
        """Return the scores of the states concatenated with the document memory, in evaluation mode.

        Args:
            states: Shape (tokens, input_dim / 2).
            lengths: Shape (sentences,).
            repeats: Shape (tokens,): an id that all occurrences of a word in a passage share.
        """
        scores: Tensor = self(append_memory(states, repeats), lengths)
        return scores

    @abstractmethod
    def compute_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the loss, summed over the batch.

        Args:
            scores: The result of `forward`.
            batch: The annotated batch; see `Model.loss`.
        """

    @abstractmethod
    def get_decoder_parameters(self) -> Arrays:
        """Return the parameters that decoding needs, such as the transition scores, as arrays."""

    @abstractmethod
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        """Return what each index stands for, for each axis of a weight whose size can depend on the labels.

        A warm start uses this to move trained values to their new indices. A new entry copies index 0.

        Args:
            weight_key: A key of `state_dict()`.
        """


class AuxiliaryHead(nn.Module, ABC):
    """Computes a further named output from the encoder's states. Its loss is added to the main head's."""

    @abstractmethod
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        """Return the output: shape (tokens, ...), or (sentences, ...) if its name is in `SENTENCE_OUTPUTS`.

        Args:
            states: Shape (tokens, input_dim), without the document memory.
            lengths: Shape (sentences,).
        """

    @abstractmethod
    def compute_loss(self, output: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the loss, summed over the batch.

        Args:
            output: The result of `forward`.
            batch: The annotated batch; see `Model.compute_loss`.
        """

    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        """Return what `Head.get_axis_entries` does. The default suits a head whose size is independent of the data.

        Args:
            weight_key: A key of `state_dict()`.
        """
        return []


def append_memory(states: Tensor, repeats: Tensor) -> Tensor:
    """Concatenate each state with the mean state of its word in the passage: shape (tokens, 2 * dim).

    Args:
        states: Shape (tokens, dim).
        repeats: Shape (tokens,): an id that all occurrences of a word in a passage share.
    """
    return torch.cat([states, average_repeated_words(states, repeats)], dim=1)
