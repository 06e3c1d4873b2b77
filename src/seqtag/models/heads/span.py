"""The heads that score every span up to a maximum width. Scores have shape (tokens, max_width, outputs).

Targets are computed on the device of the annotation, which in training is the host.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional
from typing_extensions import override

from seqtag.features.batches import Arrays
from seqtag.models.heads.protocol import Head
from seqtag.nn.dense import Dense
from seqtag.nn.packed_sequences import get_row_indices, get_segment_starts
from seqtag.nn.span_representations import REPRESENTATIONS
from seqtag.structs.chain.device_ops import uses_triton
from seqtag.structs.kernel_loss import KernelLoss
from seqtag.structs.ops import convert_to_array, move_to_device
from seqtag.structs.span import semi_markov
from seqtag.structs.span.device_ops import compute_filtered_loss, compute_semi_markov_loss
from seqtag.structs.span.filtering import compute_global_loss

_IGNORE_INDEX = -100
_MASKED_SCORE = -1e4


class SpanHead(Head):
    """Scores each span as null or as each label.

    Args:
        input_dim: The size of a token state.
        labels: The label names.
        representation: How a span's vector is computed from its token states.
        span_dim: The size of that vector.
        max_width: The maximum token count of a span.
        null_weight: The weight of null spans in the local loss of the filtered heads.
    """

    transitions: Tensor
    class_weights: Tensor

    def __init__(
        self,
        input_dim: int,
        labels: Sequence[str],
        *,
        representation: str,
        span_dim: int,
        max_width: int,
        null_weight: float,
    ) -> None:
        super().__init__()
        self.labels = labels
        self.spans = REPRESENTATIONS[representation](input_dim, span_dim, max_width)
        self.output = Dense(span_dim, len(self._list_outputs()))
        self.register_buffer("class_weights", torch.tensor([null_weight] + [1.0] * len(labels)), persistent=False)
        self._add_transitions()

    @override
    def forward(self, states: Tensor, lengths: Tensor) -> Tensor:
        scores: Tensor = self.output(self.spans(states).relu_())
        return scores

    @override
    def get_decoder_parameters(self) -> Arrays:
        return {"transitions": convert_to_array(self.transitions, torch.float64)}

    @override
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        return [self._list_states() if weight_key == "transitions" else self._list_outputs()]

    def _list_outputs(self) -> Sequence[object]:
        """Return what each output of a span stands for. None is the null class."""
        return [None, *self.labels]

    def _list_states(self) -> Sequence[object]:
        """Return what each row of the transition scores stands for."""
        return self.labels

    def _add_transitions(self) -> None:
        state_count = len(self._list_states())
        self.transitions = nn.Parameter(torch.zeros(state_count, state_count))


class FilteredHead(SpanHead):
    """`span`: classifies each span independently. The spans that are not null pass the filter."""

    @override
    def compute_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        targets = torch.where(_find_inside_spans(batch["lengths"], scores.shape[1]), 0, _IGNORE_INDEX)
        if len(batch["unknown"]):
            targets[_find_unannotated_spans(batch["unknown"], *scores.shape[:2])] = _IGNORE_INDEX
        first_rows, width_indices, label_ids = _locate_gold_spans(batch)
        targets[first_rows, width_indices] = label_ids + 1
        targets = move_to_device(targets.flatten(), scores.device)
        logits = scores.flatten(0, 1)[:, : len(self.labels) + 1].float()
        if scores.is_cpu:
            # With classes as the first axis, the softmax runs along long rows: too few classes fill no SIMD vector.
            # On CUDA, that form has no deterministic kernel.
            logits = logits.T.contiguous()[None]
            targets = targets[None]
        return functional.cross_entropy(
            logits, targets, self.class_weights, ignore_index=_IGNORE_INDEX, reduction="sum"
        )

    @override
    def _add_transitions(self) -> None:
        self.register_buffer("transitions", torch.zeros(len(self.labels), len(self.labels)), persistent=False)


class GlobalSelectionHead(FilteredHead):
    """`gss`: also learns one global score per span, from a loss over the paths through the filtered spans."""

    @override
    def compute_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        return super().compute_loss(scores, batch) + self.compute_global_path_loss(scores, batch)

    def compute_global_path_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the loss over paths. Its graph has only spans that overlap a gold span, so it needs no `unknown`.

        Args:
            scores: Shape (tokens, max_width, outputs).
            batch: The annotated batch; see `Model.loss`.
        """
        lengths = batch["lengths"]
        if uses_triton(scores):
            gold_arrays = (move_to_device(array, scores.device) for array in _mark_gold_spans(batch, *scores.shape[:2]))
            return compute_filtered_loss(scores, self.transitions, lengths, *gold_arrays)
        loss: Tensor = KernelLoss.apply(compute_global_loss, scores, self.transitions, lengths, batch["gold"])
        return loss

    @override
    def _list_outputs(self) -> Sequence[object]:
        return [None, *self.labels, ("global",)]


class FilteredSemiMarkovHead(GlobalSelectionHead):
    """`fsemicrf`: has a global score for each label, and learns transition scores between labels."""

    @override
    def _list_outputs(self) -> Sequence[object]:
        return [None, *self.labels, *(("global", label) for label in self.labels)]

    @override
    def _add_transitions(self) -> None:
        SpanHead._add_transitions(self)


class SemiMarkovHead(SpanHead):
    """`semicrf`: the unfiltered semi-Markov CRF."""

    @override
    def compute_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        if uses_triton(scores):
            is_compatible = _find_compatible_segments(batch, scores)
            return compute_semi_markov_loss(scores, self.transitions, batch["lengths"], is_compatible)
        if len(batch["unknown"]):
            return self._compute_partial_loss(scores, batch)
        loss: Tensor = KernelLoss.apply(
            semi_markov.compute_loss, scores, self.transitions, batch["lengths"], batch["gold"]
        )
        return loss

    def _compute_partial_loss(self, scores: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        """Marginalize over every segmentation of the unannotated tokens."""
        compatible_scores = scores.float().masked_fill(~_find_compatible_segments(batch, scores), _MASKED_SCORE)
        log_partition, allowed_log_partition = (
            KernelLoss.apply(semi_markov.sum_log_partitions, values, self.transitions, batch["lengths"], batch["gold"])
            for values in (scores, compatible_scores)
        )
        loss: Tensor = log_partition - allowed_log_partition
        return loss

    @override
    def _list_states(self) -> Sequence[object]:
        return self._list_outputs()


def _locate_gold_spans(batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor, Tensor]:
    """Return each gold span's first row, its width - 1 and its label id."""
    sentence_ids, starts, ends, label_ids = batch["gold"].unbind(1)
    return get_segment_starts(batch["lengths"])[sentence_ids] + starts, ends - starts - 1, label_ids


def _find_inside_spans(lengths: Tensor, max_width: int) -> Tensor:
    """Return shape (tokens, max_width): whether a span ends inside its sentence."""
    sentence_ends = lengths.cumsum(0).repeat_interleave(lengths)
    return torch.arange(max_width, device=lengths.device) < (sentence_ends - get_row_indices(sentence_ends))[:, None]


def _mark_gold_spans(batch: Mapping[str, Tensor], token_count: int, max_width: int) -> tuple[Tensor, Tensor]:
    """Return `gold_labels` and `overlaps_gold`, the arguments of `compute_filtered_loss`."""
    first_rows, width_indices, label_ids = _locate_gold_spans(batch)
    gold_labels = label_ids.new_full((token_count, max_width), -1)
    gold_labels[first_rows, width_indices] = label_ids
    gold_ends = label_ids.new_zeros(token_count + max_width - 1)
    gold_ends[first_rows] = first_rows + width_indices + 1
    is_in_gold_span = gold_ends.cummax(0).values > get_row_indices(gold_ends)
    overlaps_gold = is_in_gold_span.unfold(0, max_width, 1).cummax(1).values
    return gold_labels, overlaps_gold & _find_inside_spans(batch["lengths"], max_width)


def _find_compatible_segments(batch: Mapping[str, Tensor], scores: Tensor) -> Tensor:
    """Return the segments that the annotation allows, as a mask with the shape and device of `scores`."""
    first_rows, width_indices, label_ids = _locate_gold_spans(batch)
    is_compatible = (
        _find_unannotated_spans(batch["unknown"], *scores.shape[:2])[:, :, None].expand(scores.shape).clone()
    )
    is_compatible[:, 0, 0] = True
    is_compatible[first_rows, 0, 0] = False  # No other segment covers a mention's first token, so it is forced.
    is_compatible[first_rows, width_indices, label_ids + 1] = True
    return move_to_device(is_compatible, scores.device)


def _find_unannotated_spans(unknown_rows: Tensor, token_count: int, max_width: int) -> Tensor:
    """Return shape (tokens, max_width): whether a span has only unannotated tokens, so that its class is unknown."""
    is_unknown = torch.zeros(token_count + max_width - 1, dtype=torch.bool, device=unknown_rows.device)
    return is_unknown.index_fill_(0, unknown_rows, True).unfold(0, max_width, 1).cummin(1).values
