"""The decoders of token models. Both return only valid tag sequences."""

from dataclasses import dataclass

import numpy as np

from seqtag.decoders.protocol import DecodedSpans
from seqtag.features.batches import compute_offsets
from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.chain.best_paths import extract_spans, run_viterbi
from seqtag.structs.chain.path_sums import compute_log_partitions, compute_span_probabilities, find_likely_spans
from seqtag.structs.chain.tags import ChainTags


@dataclass(frozen=True)
class ChainDecoder:
    """A `Decoder` for tag scores of shape (tokens, tags).

    Attributes:
        tags: The tag set.
        transitions: Shape (tags + 1, tags + 1), including the start and end scores; forbidden entries are -inf.
        name: "viterbi" selects the most probable path; "argmax" the valid path with the most expected correct tags.
    """

    tags: ChainTags
    transitions: Floats
    name: str

    def __call__(
        self, scores: Floats, lengths: Ints, floor: float | None = None
    ) -> tuple[DecodedSpans, DecodedSpans | None]:
        offsets = compute_offsets(lengths)
        path = np.empty(len(scores), np.int64)
        if self.name == "argmax":
            marginals = np.zeros_like(scores)
            compute_log_partitions(scores, offsets, lengths, self.transitions, marginals, self.transitions[None][:0])
            run_viterbi(marginals, offsets, lengths, np.where(np.isfinite(self.transitions), 0, self.transitions), path)
        else:
            run_viterbi(scores, offsets, lengths, self.transitions, path)
        spans = extract_spans(path, offsets, lengths, self.tags.roles, len(self.tags.names))
        arguments = (scores, offsets, lengths, self.transitions, self.tags.roles)
        probable = None if floor is None else DecodedSpans(*find_likely_spans(*arguments, floor))
        return DecodedSpans(spans, compute_span_probabilities(*arguments, spans)), probable
