"""The chain kernels as torch ops over padded batches."""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NoReturn, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from seqtag.core.errors import SeqtagError
from seqtag.core.threads import run_jobs
from seqtag.kernels.jit import Floats
from seqtag.structs.chain import best_paths, device_ops, path_sums, top_paths
from seqtag.structs.chain.kernel_arguments import locate_spans, prepare_arrays, prepare_tensors
from seqtag.structs.ops import copy_to_device, get_precise_dtype, register_custom_op

_Result = TypeVar("_Result")

# The minimum work per thread, in tag-to-tag transitions; the overhead per token equals about 600 of them. A loss needs
# more, because torch's own threads still spin after the forward pass and are needed for the backward pass.
_DECODE_WORK_PER_THREAD = 8_000_000
_SUM_WORK_PER_THREAD = 25_000_000


def _check_tags(tags: Tensor, invalid_row: int, tag_count: int, positions: Tensor | None) -> None:
    """Raise for the tag at the flat index `invalid_row`, unless that is -1."""
    if invalid_row < 0:
        return
    sentence, index = divmod(invalid_row, tags.shape[1])
    tag = int(tags[sentence, index])
    position = index if positions is None else int(positions[sentence, index])
    subject = f"tags[{sentence}, {position}] = {tag}"
    if 0 <= tag < tag_count:
        raise SeqtagError(f"{subject} violates the transition constraints in `allowed`.")
    advice = f" To skip such positions, pass mask=tags != {tag}." if tag < 0 else ""
    raise SeqtagError(f"{subject} is not from 0 to {tag_count - 1}.{advice}")


def _raise_for_sentence(sentence: int) -> NoReturn:
    raise SeqtagError(
        f"Sentence {sentence} of the batch has no path with a finite score. Its emissions or the CRF's parameters "
        "contain NaN or +inf, or its -inf emissions and the constraints in `allowed` forbid every path."
    )


def _check_log_partitions(log_z: Tensor) -> None:
    for sentence, value in enumerate(log_z.tolist()):
        if not math.isfinite(value):
            _raise_for_sentence(sentence)


def _run_in_chunks(job: Callable[[slice], _Result], emissions: Tensor, work_per_thread: int) -> list[_Result]:
    """Call `job` on slices of the batch, in as many threads as the batch's size justifies and torch may use."""
    batch, time, tag_count = emissions.shape
    chunk_count = batch * time * (tag_count * tag_count + 600) // work_per_thread
    if chunk_count < 2 or (chunk_count := min(chunk_count, batch // 4, torch.get_num_threads())) < 2:
        return [job(slice(None))]
    boundaries = [batch * chunk // chunk_count for chunk in range(chunk_count + 1)]
    return run_jobs([partial(job, slice(*bounds)) for bounds in pairwise(boundaries)], use_threads=True)


def _get_sum_shapes(emissions: Tensor, gradient_level: int) -> tuple[tuple[int, ...], ...]:
    batch, time, tag_count = emissions.shape
    return (
        (batch,),
        (batch if gradient_level > 0 else 0, time, tag_count),
        (batch if gradient_level > 1 else 0, tag_count + 1, tag_count + 1),
    )


@register_custom_op(
    lambda emissions, lengths, weights, tags, gradient_level, positions: tuple(
        emissions.new_empty(shape, dtype=get_precise_dtype(emissions))
        for shape in _get_sum_shapes(emissions, gradient_level)
    )
)
def sum_paths(
    emissions: Tensor,
    lengths: Tensor,
    weights: list[Tensor],
    tags: Tensor | None,
    gradient_level: int,
    positions: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Return log Z minus the score of `tags` (batch,), and its gradients.

    The gradients have shapes (batch, time, tags) for the emissions and (batch, tags + 1, tags + 1) for the transitions.

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
        tags: The gold tag ids, shape (batch, time), or None for log Z alone.
        gradient_level: 0 computes no gradient, 1 that of the emissions, and 2 both. A skipped gradient has no rows.
        positions: Shape (batch, time). Each token's position before masking, or None without a mask.
    """
    if device_ops.uses_triton(emissions):
        return _sum_on_device(emissions, lengths, weights, tags, gradient_level, positions)
    emission_rows, offsets, token_counts, chain = prepare_arrays(emissions, lengths, weights)
    dtype = emission_rows.dtype
    tag_count = emissions.shape[2]
    marginals, counts = (np.zeros(shape, dtype) for shape in _get_sum_shapes(emissions, gradient_level)[1:])
    marginal_rows = marginals.reshape(-1, tag_count)

    def compute_chunk(chunk: slice) -> Floats:
        return path_sums.compute_log_partitions(
            emission_rows, offsets[chunk], token_counts[chunk], chain, marginal_rows, counts[chunk]
        )

    totals = np.concatenate(_run_in_chunks(compute_chunk, emissions, _SUM_WORK_PER_THREAD))
    if tags is not None:
        path = tags.numpy(force=True).astype(np.int64, copy=False).ravel()
        allowed = weights[3].numpy(force=True)
        invalid_row = path_sums.subtract_paths(
            emission_rows, offsets, token_counts, chain, allowed, path, totals, marginal_rows, counts
        )
        _check_tags(tags, invalid_row, tag_count, positions)
    return (
        copy_to_device(totals.astype(dtype), emissions),
        copy_to_device(marginals, emissions),
        copy_to_device(counts, emissions),
    )


def _sum_on_device(
    emissions: Tensor,
    lengths: Tensor,
    weights: list[Tensor],
    tags: Tensor | None,
    gradient_level: int,
    positions: Tensor | None,
) -> tuple[Tensor, Tensor, Tensor]:
    emission_rows, offsets, token_counts, chain = prepare_tensors(emissions, lengths, weights)
    sums = device_ops.import_kernels().compute_log_partitions(
        emission_rows, offsets, token_counts, chain, gradient_level
    )
    if tags is not None:
        invalid_row = device_ops.subtract_paths(
            emission_rows, token_counts, chain, weights[3], tags.to(emission_rows.device, torch.int64), sums
        )
        _check_tags(tags, invalid_row, emission_rows.shape[1], positions)
    return sums[0].to(emission_rows.dtype), sums[1].view(_get_sum_shapes(emissions, gradient_level)[1]), sums[2]


class ChainSum(torch.autograd.Function):
    """`sum_paths` as an autograd function. The forward pass also computes the gradients."""

    @staticmethod
    def forward(
        ctx: Any,
        emissions: Tensor,
        transitions: Tensor,
        start: Tensor,
        end: Tensor,
        allowed: Tensor,
        lengths: Tensor,
        tags: Tensor | None,
        positions: Tensor | None,
    ) -> Tensor:
        """Return log Z minus the score of `tags`, shape (batch,), and save its gradients.

        Args:
            emissions: Shape (batch, time, tags).
            transitions: Shape (tags, tags), indexed [from, to].
            start: Shape (tags,). The score of starting with each tag.
            end: Shape (tags,). The score of ending with each tag.
            allowed: Shape (tags + 1, tags + 1), boolean. The allowed transitions; the last index is the sentence
                boundary.
            lengths: Shape (batch,).
            tags: The gold tag ids, shape (batch, time), or None for log Z alone.
            positions: Shape (batch, time). Each token's position before masking, or None without a mask.
        """
        totals, marginals, counts = sum_paths(
            emissions, lengths, [transitions, start, end, allowed], tags, 2, positions
        )
        # NaN for a sentence whose result is not finite, else 0. A `GradScaler` checks only the gradients.
        ctx.save_for_backward(marginals, counts, totals - totals)
        return totals

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor | None, ...]:
        """Return the saved gradients, scaled per sentence by `output_gradient`.

        Args:
            output_gradient: Shape (batch,).
        """
        marginals, counts, nan_if_not_finite = ctx.saved_tensors
        output_gradient = output_gradient + nan_if_not_finite
        # In place, because autocast would run `mv` in half precision.
        chain_gradient = (
            counts.new_zeros(counts.shape[1] ** 2).addmv_(counts.flatten(1).T, output_gradient).view(counts.shape[1:])
        )
        return (
            marginals * output_gradient[:, None, None],
            chain_gradient[:-1, :-1],
            chain_gradient[-1, :-1],
            chain_gradient[:-1, -1],
            None,
            None,
            None,
            None,
        )


@register_custom_op(
    lambda emissions, lengths, weights: emissions.new_empty(emissions.shape, dtype=get_precise_dtype(emissions))
)
def compute_chain_marginals(emissions: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    """Return each tag's probability (batch, time, tags), or raise if a sentence has no distribution over paths.

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
    """
    log_z, marginals, _ = sum_paths(emissions, lengths, weights, None, 1, None)
    _check_log_partitions(log_z)
    return marginals


@register_custom_op(lambda emissions, lengths, weights: emissions.new_empty(emissions.shape[:2], dtype=torch.int64))
def decode_best_paths(emissions: Tensor, lengths: Tensor, weights: list[Tensor]) -> Tensor:
    """Return the tag ids of the best paths (batch, time), or raise if a sentence has no path with a finite score.

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
    """
    if device_ops.uses_triton(emissions):
        tensors = prepare_tensors(emissions, lengths, weights)
        paths: Tensor = device_ops.import_kernels().run_viterbi(*tensors)
        _check_log_partitions(device_ops.import_kernels().compute_log_partitions(*tensors, 0)[0])
        return paths.view(emissions.shape[:2])
    emission_rows, offsets, token_counts, chain = prepare_arrays(emissions, lengths, weights)
    tags = np.zeros(len(emission_rows), np.int64)
    _run_in_chunks(
        lambda chunk: best_paths.run_viterbi(emission_rows, offsets[chunk], token_counts[chunk], chain, tags),
        emissions,
        _DECODE_WORK_PER_THREAD,
    )
    if (sentence := best_paths.find_invalid_path(emission_rows, offsets, token_counts, chain, tags)) >= 0:
        _raise_for_sentence(sentence)
    return copy_to_device(tags.reshape(emissions.shape[:2]), emissions)


@register_custom_op(
    lambda emissions, lengths, weights, k: (
        emissions.new_empty((emissions.shape[0], k, emissions.shape[1]), dtype=torch.int64),
        emissions.new_empty((emissions.shape[0], k), dtype=get_precise_dtype(emissions)),
    )
)
def decode_top_paths(emissions: Tensor, lengths: Tensor, weights: list[Tensor], k: int) -> tuple[Tensor, Tensor]:
    """Return the `k` best paths (batch, k, time) and their log probabilities (batch, k).

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
        k: The number of paths per sentence.
    """
    arrays = prepare_arrays(emissions, lengths, weights)
    emission_rows, _, _, chain = arrays
    log_z = path_sums.compute_log_partitions(*arrays, emission_rows[:0], chain[None][:0])
    _check_log_partitions(torch.from_numpy(log_z))
    tags, totals = top_paths.find_top_paths(*arrays, k)
    totals -= log_z[:, None]
    paths = np.ascontiguousarray(tags.reshape(k, *emissions.shape[:2]).swapaxes(0, 1))
    return copy_to_device(paths, emissions), copy_to_device(totals.astype(emission_rows.dtype), emissions)


@register_custom_op(
    lambda emissions, lengths, weights, roles, spans, positions: emissions.new_empty(
        spans.shape[0], dtype=get_precise_dtype(emissions)
    )
)
def compute_span_probabilities(
    emissions: Tensor, lengths: Tensor, weights: list[Tensor], roles: Tensor, spans: Tensor, positions: Tensor | None
) -> Tensor:
    """Return the probability of each span, shape (span_count,).

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
        roles: Shape (labels, 4). See `ChainTags.roles`.
        spans: Shape (span_count, 4), as (sentence, start, end, label), in positions before masking.
        positions: Shape (batch, time). Each token's position before masking, or None without a mask.
    """
    emission_rows, offsets, token_counts, chain = prepare_arrays(emissions, lengths, weights)
    span_array = locate_spans(spans, token_counts, positions)
    probabilities = path_sums.compute_span_probabilities(
        emission_rows, offsets, token_counts, chain, roles.numpy(force=True), span_array
    )
    if np.isnan(probabilities).any():
        _raise_for_sentence(int(span_array[np.isnan(probabilities).argmax(), 0]))
    return copy_to_device(probabilities.astype(emission_rows.dtype), emissions)
