"""Autograd functions for the loss kernels of the heads."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqtag.features.batches import compute_offsets
from seqtag.kernels.jit import Floats, Ints
from seqtag.structs.ops import convert_to_array, copy_to_device, get_precise_dtype, move_to_device

LossKernel = Callable[[Floats, Ints, Ints, Floats, Ints, Floats, Floats], float]
PartitionKernel = Callable[[Tensor, Tensor, Tensor, Tensor], tuple[Tensor, Tensor, Tensor]]


class KernelLoss(torch.autograd.Function):
    """A summed loss, from a kernel that computes the loss and its gradients in one call."""

    @staticmethod
    def forward(
        ctx: Any, kernel: LossKernel, scores: Tensor, transitions: Tensor, lengths: Tensor, gold: Tensor
    ) -> Tensor:
        """Return the scalar loss of `gold`, and save its gradients.

        Args:
            kernel: Called with (scores, offsets, lengths, transitions, gold, gradient, counts). It returns the loss,
                and adds the gradients of `scores` and `transitions` to its last two arguments.
            scores: Shape (tokens, ...).
            transitions: A square matrix of transition scores.
            lengths: Shape (sentences,). The number of tokens in each sentence.
            gold: The gold tags or spans, in the format that `kernel` takes.
        """
        dtype = get_precise_dtype(scores)
        length_array = lengths.numpy(force=True)
        score_array = convert_to_array(scores, dtype)
        transition_array = convert_to_array(transitions, torch.float64)
        gradient = np.zeros_like(score_array)
        counts = np.zeros_like(transition_array)
        total = kernel(
            score_array,
            compute_offsets(length_array),
            length_array,
            transition_array,
            gold.numpy(force=True),
            gradient,
            counts,
        )
        loss_value = np.array(total, score_array.dtype)
        if not np.isfinite(loss_value):  # A `GradScaler` skips a step only if its gradients are not finite.
            gradient.fill(np.nan)
            counts.fill(np.nan)
        if not scores.is_cpu:
            counts = counts.astype(gradient.dtype)  # Apple's GPU has no float64.
        ctx.save_for_backward(copy_to_device(gradient, scores), copy_to_device(counts, scores))
        return copy_to_device(loss_value, scores)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the saved gradients, scaled by `output_gradient`.

        Args:
            output_gradient: The scalar gradient of the loss.
        """
        gradient, counts = ctx.saved_tensors
        return None, gradient * output_gradient, counts * output_gradient, None, None


class TritonLoss(KernelLoss):
    """Log Z minus the log-sum-exp of the paths that match the annotation, summed over sentences, on the device."""

    @staticmethod
    def forward(  # type: ignore[override]
        ctx: Any, kernel: PartitionKernel, scores: Tensor, transitions: Tensor, lengths: Tensor, is_compatible: Tensor
    ) -> Tensor:
        """Return the scalar loss, and save its gradients.

        Args:
            kernel: Called with (scores, offsets, lengths, transitions). It returns each sentence's log Z, the gradient
                of `scores`, and each sentence's gradient of `transitions`.
            scores: Shape (tokens, ...).
            transitions: A square matrix of transition scores.
            lengths: Shape (sentences,), on any device.
            is_compatible: Broadcasts to `scores`: the entries that the annotation allows.
        """
        dtype = get_precise_dtype(scores)
        scores = scores.to(dtype)
        # One launch computes both sums, on two copies of the batch.
        stacked_scores = torch.cat([scores, scores.where(is_compatible, -torch.inf)]).contiguous()
        stacked_lengths = move_to_device(lengths.repeat(2), scores.device)
        offsets = stacked_lengths.cumsum(0) - stacked_lengths
        sums = kernel(stacked_scores, offsets, stacked_lengths, transitions.to(dtype).contiguous())
        losses, gradient, counts = (torch.sub(*part.chunk(2)).to(dtype) for part in sums)
        loss = losses.sum()
        nan_if_not_finite = loss - loss  # A `GradScaler` checks only the gradients.
        ctx.save_for_backward(gradient + nan_if_not_finite, counts.sum(0) + nan_if_not_finite)
        return loss
