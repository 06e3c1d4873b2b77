"""Conversion of padded torch batches into validated arguments for the chain kernels."""

from functools import lru_cache

import numpy as np
from torch import Tensor

from seqtag.core.errors import SeqtagError
from seqtag.kernels.jit import Floats, Ints, compile_kernel
from seqtag.structs.chain import device_ops
from seqtag.structs.chain.trellis import join_scores
from seqtag.structs.ops import convert_to_array, copy_to_device, get_precise_dtype


@compile_kernel
def _are_lengths_valid(lengths: Ints, time: int) -> bool:
    return len(lengths) == 0 or (lengths.min() >= 0 and lengths.max() <= time)


@lru_cache(maxsize=256)
def _get_offsets(batch: int, time: int) -> Ints:
    return np.arange(batch) * time


def _convert_lengths(lengths: Tensor, time: int) -> Ints:
    token_counts = lengths.numpy(force=True).astype(np.int64, copy=False)
    if not _are_lengths_valid(token_counts, time):
        raise SeqtagError(
            f"lengths must be from 0 to {time}, but run from {token_counts.min()} to {token_counts.max()}."
        )
    return token_counts


def prepare_tensors(emissions: Tensor, lengths: Tensor, weights: list[Tensor]) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the leading arguments of every Triton kernel: emission rows, offsets, lengths and `chain`.

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
    """
    batch, time, tag_count = emissions.shape
    emission_rows = emissions.detach().to(get_precise_dtype(emissions)).reshape(batch * time, tag_count).contiguous()
    offsets_and_lengths = copy_to_device(
        np.stack([_get_offsets(batch, time), _convert_lengths(lengths, time)]), emission_rows
    )
    joined_transitions = device_ops.join_transitions(*weights[:3]).detach()
    return (
        emission_rows,
        offsets_and_lengths[0],
        offsets_and_lengths[1],
        device_ops.apply_constraints(joined_transitions, weights[3], emission_rows),
    )


def prepare_arrays(emissions: Tensor, lengths: Tensor, weights: list[Tensor]) -> tuple[Floats, Ints, Ints, Floats]:
    """Return the leading arguments of every numba kernel: emission rows, offsets, lengths and `chain`.

    Args:
        emissions: Shape (batch, time, tags).
        lengths: Shape (batch,).
        weights: The CRF's transitions (tags, tags), start (tags,), end (tags,) and allowed (tags + 1, tags + 1).
    """
    dtype = get_precise_dtype(emissions)
    batch, time, tag_count = emissions.shape
    token_counts = _convert_lengths(lengths, time)
    transitions, start, end, allowed = weights
    chain = join_scores(
        convert_to_array(transitions, dtype),
        convert_to_array(start, dtype),
        convert_to_array(end, dtype),
        allowed.numpy(force=True),
    )
    return (
        convert_to_array(emissions, dtype).reshape(batch * time, tag_count),
        _get_offsets(batch, time),
        token_counts,
        chain,
    )


def locate_spans(spans: Tensor, lengths: Ints, positions: Tensor | None) -> Ints:
    """Validate `spans`, and return them as an array whose starts and ends count only the unmasked tokens.

    Args:
        spans: Shape (span_count, 4), as (sentence, start, end, label), in positions before masking.
        lengths: Shape (batch,). The number of unmasked tokens in each sentence.
        positions: Shape (batch, time). Each token's position before masking, or None without a mask.
    """
    located = spans.numpy(force=True).copy()
    original_positions = None if positions is None else positions.numpy(force=True)
    max_ends = lengths if positions is None else np.full_like(lengths, positions.shape[1])
    for index, (sentence, start, end, _) in enumerate(located.tolist()):
        if not (0 <= sentence < len(lengths) and 0 <= start < end <= max_ends[sentence]):
            raise SeqtagError(f"The batch has no span [{start}, {end}) in sentence {sentence}.")
        if original_positions is not None:
            located[index, 1:3] = original_positions[sentence, : lengths[sentence]].searchsorted([start, end])
            if located[index, 1] == located[index, 2]:
                raise SeqtagError(f"Every position of span [{start}, {end}) in sentence {sentence} is masked.")
    return located
