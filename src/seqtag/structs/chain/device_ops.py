"""The chain ops on the Triton kernels, with no copy to the CPU. See `triton_kernels` for the layout of the
arguments.
"""

import os
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from seqtag.core.errors import SeqtagError, import_extra
from seqtag.structs.kernel_loss import TritonLoss
from seqtag.structs.ops import move_to_device

_KERNEL_VARIABLE = "SEQTAG_CRF_KERNEL"
_IS_INTERPRETED = os.environ.get("TRITON_INTERPRET") == "1"
MAX_TAGS = 128  # Each Triton program keeps the transition matrix in registers.


def uses_triton(emissions: Tensor) -> bool:
    """Return whether the Triton kernels process `emissions`. They are opt-in until they have been tested on a real GPU.

    Args:
        emissions: Shape (..., tags), or the scores of a span head.
    """
    return (_IS_INTERPRETED or emissions.is_cuda) and is_triton_selected(emissions.shape[-1])


def is_triton_selected(tag_count: int) -> bool:
    """Return whether the Triton kernels are used on a CUDA device.

    Args:
        tag_count: The size of the scores' last dimension.
    """
    kernel_name = os.environ.get(_KERNEL_VARIABLE) or "numba"
    if kernel_name not in ("numba", "triton"):
        raise SeqtagError(f"{_KERNEL_VARIABLE} must be numba or triton, not {kernel_name!r}.")
    return kernel_name == "triton" and tag_count <= MAX_TAGS


def import_kernels() -> Any:
    """Return the module of Triton kernels, or raise `SeqtagError` if Triton is not installed."""
    return import_extra("seqtag.structs.chain.triton_kernels", "triton")


def join_transitions(transitions: Tensor, start: Tensor, end: Tensor) -> Tensor:
    """Return all transition scores as one matrix (tags + 1, tags + 1), whose last index is the sentence boundary.

    Args:
        transitions: Shape (tags, tags), indexed [from, to].
        start: Shape (tags,). The score of starting with each tag.
        end: Shape (tags,). The score of ending with each tag.
    """
    return torch.vstack([torch.column_stack([transitions, end]), functional.pad(start, (0, 1))])


def apply_constraints(joined_transitions: Tensor, allowed: Tensor, emission_rows: Tensor) -> Tensor:
    """Return `joined_transitions` with the dtype and device of `emission_rows`, and with -inf where `allowed` is False.

    Args:
        joined_transitions: Shape (tags + 1, tags + 1), from `join_transitions`.
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
            boundary.
        emission_rows: Shape (tokens, tags).
    """
    return joined_transitions.to(emission_rows).masked_fill(~allowed.to(emission_rows.device), -torch.inf)


def subtract_paths(
    emission_rows: Tensor,
    lengths: Tensor,
    chain: Tensor,
    allowed: Tensor,
    tags: Tensor,
    sums: tuple[Tensor, Tensor, Tensor],
) -> int:
    """Convert the sums of a padded batch into the loss of `tags` and its gradients, in place.

    Returns the row of the first tag that is out of range or violates `allowed`, or -1.

    Args:
        emission_rows: Shape (tokens, tags).
        lengths: Shape (sentences,). The number of tokens in each sentence.
        chain: Shape (tags + 1, tags + 1), from `apply_constraints`.
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
            boundary.
        tags: Shape (batch, time). The gold tag ids.
        sums: The result of `triton_kernels.compute_log_partitions`.
    """
    (log_z, marginals, counts) = sums
    boundary = len(chain) - 1
    (batch, time) = tags.shape
    indices = torch.arange(time + 1, device=emission_rows.device)
    is_token = indices[:-1] < lengths[:, None]
    is_transition = (indices <= lengths[:, None]) & (lengths[:, None] > 0)
    clamped_tags = tags.clamp(0, boundary - 1)
    path = functional.pad(clamped_tags.masked_fill(~is_token, boundary), (1, 1), value=boundary)
    transition_ids = path[:, :-1] * (boundary + 1) + path[:, 1:]
    is_invalid = functional.pad(is_token & (clamped_tags != tags), (0, 1)) | (
        is_transition & ~allowed.to(emission_rows.device).flatten()[transition_ids]
    )
    if is_invalid.any():
        sentence, position = is_invalid.nonzero()[0].tolist()
        return int(sentence * time + min(position, int(lengths[sentence]) - 1))
    log_z -= (
        emission_rows.gather(1, clamped_tags.reshape(-1, 1))
        .view(batch, time)
        .where(is_token, 0)
        .sum(1, dtype=torch.float64)
    )
    log_z -= chain.flatten()[transition_ids].where(is_transition, 0).sum(1, dtype=torch.float64)
    if len(marginals):
        marginals.scatter_add_(1, clamped_tags.reshape(-1, 1), -is_token.reshape(-1, 1).to(emission_rows.dtype))
    if len(counts):
        counts.view(batch, -1).scatter_add_(1, transition_ids, -is_transition.to(emission_rows.dtype))
    return -1


def compute_device_loss(
    emissions: Tensor, joined_transitions: Tensor, allowed: Tensor, lengths: Tensor, tags: Tensor
) -> Tensor:
    """Return the loss of `loss.compute_chain_loss`.

    Args:
        emissions: Shape (tokens, tags).
        joined_transitions: Shape (tags + 1, tags + 1), from `join_transitions`.
        allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence boundary.
        lengths: Shape (sentences,), on any device.
        tags: Shape (tokens,), on any device. The gold tag ids, with a negative id for an unannotated token.
    """
    tags = move_to_device(tags, emissions.device)[:, None]
    is_compatible = (tags < 0) | (tags == torch.arange(emissions.shape[1], device=emissions.device))
    kernel = partial(import_kernels().compute_log_partitions, gradient_level=2)
    chain = joined_transitions.where(allowed, -torch.inf)
    loss: Tensor = TritonLoss.apply(kernel, emissions, chain, lengths, is_compatible)
    return loss
