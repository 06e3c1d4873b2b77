"""Conversion between seqtag's packed batches and the padded batches that a user's components take.

A packed batch has the rows of all sequences concatenated. The operations here trace to ONNX for any size.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from seqtag.core.errors import SeqtagError
from seqtag.nn.packed_sequences import get_row_indices, get_segment_ids, get_segment_starts, is_exporting
from seqtag.nn.precision import disable_rnn_autocast
from seqtag.structs.ops import move_to_device


def pad_sequences(packed: Tensor, lengths: Tensor, max_length: Tensor) -> Tensor:
    """Return shape (batch, max_length, dim), with zeros after each sequence's end. A longer sequence is truncated.

    Args:
        packed: Shape (rows, dim).
        lengths: Shape (batch,): the row count of each sequence.
        max_length: A scalar, on the device of `lengths`.
    """
    positions = torch.arange(max_length, device=lengths.device)  # type: ignore[call-overload]
    rows = get_segment_starts(lengths)[:, None] + positions + 1
    rows = move_to_device(rows * (positions < lengths[:, None]), packed.device)
    padded: Tensor = functional.embedding(rows, functional.pad(packed, (0, 0, 1, 0)))
    return padded


def run_padded(module: nn.Module, states: Tensor, lengths: Tensor, output_dim: int, *, is_training: bool) -> Tensor:
    """Call `module(padded_states, lengths)`, and return its output without the padding: shape (tokens, output_dim).

    Args:
        module: A user's encoder or head.
        states: Shape (tokens, input_dim), packed.
        lengths: Shape (batch,).
        output_dim: The size that the last axis of the module's output must have.
        is_training: If false, sentences of equal length are run together without padding, so that a prediction is
            independent of its batch even if the module does not mask. An ONNX trace cannot do that, and pads.
    """
    states = states.float()
    lengths = lengths.cpu()
    starts = get_segment_starts(lengths)
    if is_training or is_exporting():
        padded_output = _call_module(module, pad_sequences(states, lengths, lengths.max()), lengths, output_dim)
        sentence_ids = get_segment_ids(lengths, states)
        positions = get_row_indices(sentence_ids) - starts[sentence_ids]
        rows = move_to_device(sentence_ids * padded_output.shape[1] + positions, states.device)
        return padded_output.flatten(0, 1).index_select(0, rows)
    output = states.new_empty(len(states), output_dim)
    for length in lengths.unique().tolist():
        has_length = lengths == length
        rows = move_to_device(starts[has_length, None] + torch.arange(length), states.device)
        output[rows] = _call_module(module, states[rows], lengths[has_length], output_dim).float()
    return output


def _call_module(module: nn.Module, padded: Tensor, lengths: Tensor, output_dim: int) -> Tensor:
    output: Tensor = call_user_module(module, padded, move_to_device(lengths, padded.device))
    check_output_shape(module, output, (*padded.shape[:2], output_dim), "(batch, time, output size)")
    return output


def call_user_module(module: nn.Module, *inputs: Tensor) -> Any:
    """Return `module(*inputs)`. On CUDA, a module with one of torch's recurrent layers runs in float32.

    Args:
        module: A user's component.
        inputs: Its arguments, on its device.
    """
    if not any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
        return module(*inputs)
    with disable_rnn_autocast(inputs[0].device):
        return module(*inputs)


def check_output_shape(module: nn.Module, output: object, expected: tuple[int, ...], axis_names: str) -> None:
    """Raise if a user's module did not return one tensor of the expected shape.

    Args:
        module: The module, for the message.
        output: What its `forward` returned.
        expected: The required shape.
        axis_names: The meaning of each axis, for the message.
    """
    actual = tuple(output.shape) if isinstance(output, Tensor) else type(output).__name__
    if not is_exporting() and actual != expected:
        raise SeqtagError(
            f"{type(module).__name__}.forward must return a tensor of shape {axis_names} = {expected}, not {actual}."
        )


def check_module(module: object) -> nn.Module:
    """Return a user's component, after checking that it is a torch module.

    Args:
        module: What the registered class constructed.
    """
    if not isinstance(module, nn.Module):
        raise SeqtagError(f"{type(module).__name__} must be a subclass of torch.nn.Module.")
    return module


def get_output_dim(module: nn.Module) -> int:
    """Return the `output_dim` attribute of a user's embedder or encoder, after validating it.

    Args:
        module: The user's module.
    """
    output_dim = getattr(module, "output_dim", None)
    if not isinstance(output_dim, int) or output_dim < 1:
        raise SeqtagError(f"{type(module).__name__} must set self.output_dim to a positive int, not {output_dim!r}.")
    return output_dim
