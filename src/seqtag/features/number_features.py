"""The arrays that the `numbers` embedder reads."""

from collections.abc import Sequence

import numpy as np

from seqtag.core.records import Passage, count_tokens
from seqtag.data.numbers import parse_steps
from seqtag.features.batches import Arrays


class NumberFeatures:
    """Converts passages to the arrays `values` (step_count, dim) and `lengths` (sequence_count,)."""

    batch_size = 8192

    def __init__(self, dim: int) -> None:
        self.dim = dim

    def measure_passage(self, passage: Passage) -> int:
        """Return the size of `passage` for batching: its number of time steps.

        Args:
            passage: Sequences of time steps.
        """
        return count_tokens(passage)

    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        sequences = [sequence for passage in passages for sequence in passage]
        values = parse_steps([step for sequence in sequences for step in sequence], self.dim)
        return {"values": values, "lengths": np.array([len(sequence) for sequence in sequences])}
