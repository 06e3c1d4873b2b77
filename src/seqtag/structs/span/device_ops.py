"""The span losses on the Triton kernel, with no copy to the CPU. Scores have shape (tokens, max_width, outputs)."""

from functools import partial

import torch
from torch import Tensor

from seqtag.core.errors import import_extra
from seqtag.structs.kernel_loss import TritonLoss


def compute_semi_markov_loss(scores: Tensor, transitions: Tensor, lengths: Tensor, is_compatible: Tensor) -> Tensor:
    """Return log Z minus the log-sum-exp of the segmentations that match the annotation, summed over sentences.

    Args:
        scores: Shape (tokens, max_width, states).
        transitions: Shape (states, states), indexed [from, to].
        lengths: Shape (sentences,), on any device.
        is_compatible: Shaped as `scores`: the segments that the annotation allows.
    """
    scores = scores.clone()
    scores[:, 1:, 0].fill_(-torch.inf)  # A null segment is one token wide.
    windows = torch.arange(2, device=scores.device).expand(len(scores), 2)  # Segments are adjacent.
    return _compute_path_loss(scores, transitions, lengths, is_compatible, windows)


def compute_filtered_loss(
    scores: Tensor, transitions: Tensor, lengths: Tensor, gold_labels: Tensor, overlaps_gold: Tensor
) -> Tensor:
    """Return the loss of `filtering.compute_global_loss`.

    Args:
        scores: The local logits, followed by one global score or by one per label.
        transitions: Shape (labels, labels), indexed [from, to].
        lengths: Shape (sentences,), on any device.
        gold_labels: Shape (tokens, max_width): the label id of each gold span, and -1 for other spans.
        overlaps_gold: Shape (tokens, max_width): whether a span is inside its sentence and overlaps a gold span.
    """
    token_count, max_width, _ = scores.shape
    label_count = len(transitions)
    is_gold = gold_labels >= 0
    local_labels = scores[:, :, : label_count + 1].argmax(2) - 1
    labels = gold_labels.where(is_gold, local_labels.where(overlaps_gold, -1))
    is_label = labels[:, :, None] == torch.arange(label_count, device=scores.device)
    candidate_scores = scores[:, :, label_count + 1 :].where(is_label, -torch.inf)

    # A path is maximal, so its next span starts before the earliest end of the remaining candidates.
    rows = torch.arange(token_count, device=scores.device)
    ends = rows[:, None] + torch.arange(1, max_width + 1, device=scores.device)
    bounds = torch.stack([rows[:, None].expand_as(ends), ends]).where(labels >= 0, token_count).amin(2)
    first_starts, first_ends = bounds.flip(1).cummin(1).values.flip(1)
    windows = torch.stack([first_starts - rows, first_ends - first_starts], dim=1)
    return _compute_path_loss(candidate_scores, transitions, lengths, is_gold[:, :, None], windows)


def _compute_path_loss(
    scores: Tensor, transitions: Tensor, lengths: Tensor, is_compatible: Tensor, windows: Tensor
) -> Tensor:
    kernels = import_extra("seqtag.structs.span.triton_kernels", "triton")
    kernel = partial(kernels.compute_log_partitions, windows=windows.repeat(2, 1))
    loss: Tensor = TritonLoss.apply(kernel, scores, transitions, lengths, is_compatible)
    return loss
