"""The decoders of span models. Scores have shape (tokens, max_width, outputs); see `seqtag.structs.span`."""

import math
from dataclasses import dataclass

import numpy as np

from seqtag.decoders.protocol import DecodedSpans, select_compatible_spans
from seqtag.features.batches import compute_offsets
from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.span import semi_markov
from seqtag.structs.span.filtering import decode_graphs, find_candidates

FILTER_ONLY = "filter_only"
"""The `FilteredDecoder` that returns every span that passes the filter, as candidates for a user's decoder."""


@dataclass(frozen=True)
class FilteredDecoder:
    """`greedy`, `nested`, `global` or `global_mean` over the spans that pass the filter.

    A span's probability is the filter's, times its marginal in the graph where the model has a global score.
    """

    name: str
    transitions: Floats
    null_weight: float

    def __call__(
        self, scores: Floats, lengths: Ints, floor: float | None = None
    ) -> tuple[DecodedSpans, DecodedSpans | None]:
        label_count = len(self.transitions)
        offsets = compute_offsets(lengths)
        spans, values = find_candidates(scores, offsets, lengths, label_count)
        sentence_ids, starts, ends, labels = spans.T
        rows = offsets[sentence_ids] + starts
        widths = ends - starts - 1
        marginals: Floats = np.ones(len(spans))
        if self.name in ("greedy", "nested"):
            selected = select_compatible_spans(spans, values, offsets, nested=self.name == "nested")
        else:
            selected, graph_marginals = decode_graphs(spans, values, self.transitions, self.name == "global_mean")
            marginals = graph_marginals if scores.shape[2] > label_count + 1 else marginals
        if self.name == FILTER_ONLY:
            selected = np.arange(len(spans))
        probabilities = (
            self._compute_local_probabilities(scores[rows, widths])[np.arange(len(spans)), labels] * marginals
        )
        best = DecodedSpans(spans[selected], probabilities[selected])
        if floor is None:
            return best, None
        all_probabilities = self._compute_local_probabilities(scores)
        all_probabilities[rows, widths] *= marginals[:, None]
        return best, _find_probable_spans(all_probabilities, lengths, floor)

    def _compute_local_probabilities(self, scores: Floats) -> Floats:
        """Return each label's local probability, corrected for the bias from training with `null_weight`."""
        logits = scores[..., : len(self.transitions) + 1].copy()
        logits[..., 0] -= math.log(self.null_weight)
        weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
        probabilities: Floats = weights[..., 1:] / weights.sum(axis=-1, keepdims=True)
        return probabilities


@dataclass(frozen=True)
class SemiMarkovDecoder:
    """Returns the best segmentation, with each mention's marginal probability."""

    transitions: Floats

    def __call__(
        self, scores: Floats, lengths: Ints, floor: float | None = None
    ) -> tuple[DecodedSpans, DecodedSpans | None]:
        offsets = compute_offsets(lengths)
        marginals = np.zeros_like(scores)
        spans = semi_markov.find_best_segments(scores, offsets, lengths, self.transitions)
        semi_markov.compute_log_partitions(scores, offsets, lengths, self.transitions, marginals, self.transitions[:0])
        sentence_ids, starts, ends, labels = spans.T
        best = DecodedSpans(spans, marginals[offsets[sentence_ids] + starts, ends - starts - 1, labels + 1])
        return best, None if floor is None else _find_probable_spans(marginals[..., 1:], lengths, floor)


def _find_probable_spans(probabilities: Floats, lengths: Ints, floor: float) -> DecodedSpans:
    """Return the spans that reach `floor` and end inside their sentence; the shape is (tokens, max_width, labels)."""
    rows, widths, labels = np.nonzero(probabilities >= floor)
    sentence_ids = np.searchsorted(lengths.cumsum(), rows, side="right")
    starts = rows - compute_offsets(lengths)[sentence_ids]
    inside = starts + widths < lengths[sentence_ids]
    spans = np.stack([sentence_ids, starts, starts + widths + 1, labels], axis=1)
    return DecodedSpans(spans[inside], probabilities[rows, widths, labels][inside])
