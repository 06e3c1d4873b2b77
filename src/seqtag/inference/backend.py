"""The interface between a tagger and the library that runs its network."""

from collections.abc import Sequence
from typing import Protocol

from seqtag.core.records import Passage
from seqtag.features.batches import Arrays
from seqtag.models.config import ModelConfig


class InferenceBackend(Protocol):
    """Runs a network on batches of passages.

    Attributes:
        batch_size: The maximum size of a batch, in the units of `get_input_size`.
        pads_batches: Whether passages of similar size should share a batch.
        runs_concurrently: Whether the calls of several threads overlap, instead of waiting for each other.
        decoder_parameters: The head's parameters that decoding needs, such as the transition scores.
    """

    model_config: ModelConfig
    batch_size: int
    pads_batches: bool = True
    runs_concurrently: bool = False
    decoder_parameters: Arrays

    def get_input_size(self, passage: Passage) -> int:
        """Return the number of tokens or subwords that a passage adds to a batch.

        Args:
            passage: The tokens of each sentence.
        """
        ...

    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        """Return the network's named outputs, without padding. `models/outputs.py` gives their shapes.

        Args:
            passages: The tokens of each sentence of each passage.
        """
        ...
