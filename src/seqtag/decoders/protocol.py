"""The interface of the built-in decoders, which read a head's scores for a whole batch."""

from typing import NamedTuple, Protocol

import numpy as np

from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.span.greedy import select_greedily


class DecodedSpans(NamedTuple):
    """The spans of a batch.

    Attributes:
        spans: Shape (spans, 4): each span's sentence index, start, end and label id.
        probabilities: Shape (spans,).
    """

    spans: Ints
    probabilities: Floats

    def select_rows(self, indices: Ints) -> "DecodedSpans":
        """Return a subset of the spans.

        Args:
            indices: The rows to return, in order.
        """
        return DecodedSpans(self.spans[indices], self.probabilities[indices])


class Decoder(Protocol):
    """Turns a head's scores into spans."""

    def __call__(
        self, scores: Floats, lengths: Ints, floor: float | None = None
    ) -> tuple[DecodedSpans, DecodedSpans | None]:
        """Return the selected spans and, if `floor` is given, every span whose probability reaches it.

        Args:
            scores: Shape (tokens, ...): the head's scores, with the sentences concatenated.
            lengths: Shape (sentences,).
            floor: The minimum probability of a span in the second result.
        """
        ...


def select_compatible_spans(spans: Ints, priorities: Floats, offsets: Ints, *, nested: bool) -> Ints:
    """Return the indices of the spans that a greedy selection takes.

    Args:
        spans: Shape (spans, 4), as in `DecodedSpans`.
        priorities: Shape (spans,). Spans are considered in descending order of priority.
        offsets: Shape (sentences,): the index of each sentence's first token in the batch.
        nested: Whether a span may lie inside another.
    """
    span_offsets = offsets[spans[:, 0]]
    order = np.argsort(-priorities, kind="stable")
    return select_greedily(span_offsets + spans[:, 1], span_offsets + spans[:, 2], order, nested)
