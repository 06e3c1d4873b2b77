"""A linear layer that is optimized for oneDNN on a CPU."""

from collections.abc import Callable
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.weak import WeakTensorKeyDictionary

from seqtag.nn.packed_sequences import is_exporting

_MIN_ONEDNN_WORK = 20_000_000  # multiply-adds
_MAX_PADDED_WEIGHTS = 200_000  # in training, padding a larger layer costs more than compiling more kernels
_MAX_REORDER_ROWS = 256  # up to here, reordering a weight takes about as long as the product
_HAS_ONEDNN = hasattr(torch.ops.mkldnn, "_linear_pointwise")
_reordered_weights = WeakTensorKeyDictionary()


def clear_layout_cache() -> None:
    """Discard the weights that were reordered for oneDNN. Call this when the weights may have changed."""
    _reordered_weights.clear()


def round_up_size(size: int, significant_bits: int = 3) -> int:
    """Round `size` up to limit the number of distinct shapes.

    oneDNN compiles and caches a kernel for each new shape, which takes about as long as a training step.

    Args:
        size: A non-negative integer.
        significant_bits: The number of leading bits that may be nonzero in the result.
    """
    step = 1 << max(size.bit_length() - significant_bits, 0)
    return -(-size // step) * step


def apply_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Return `functional.linear(inputs, weight, bias)`, computed by the fastest available kernel.

    Args:
        inputs: Shape (..., input_dim).
        weight: Shape (output_dim, input_dim).
        bias: Shape (output_dim,), or None.
    """
    if not inputs.is_cpu or is_exporting():
        return functional.linear(inputs, weight, bias)
    is_small = weight.numel() < _MAX_PADDED_WEIGHTS
    if torch.is_autocast_enabled("cpu"):
        return (
            _apply_with_padding(functional.linear, inputs, weight, bias, 3)
            if is_small
            else functional.linear(inputs, weight, bias)
        )
    is_large_product = not is_small or inputs.numel() * len(weight) > _MIN_ONEDNN_WORK
    if is_large_product and not torch.is_grad_enabled() and inputs.dtype is torch.float32 and _HAS_ONEDNN:
        return _apply_with_padding(_apply_onednn_linear, inputs, weight, bias, 3 if is_small else 4)
    return functional.linear(inputs, weight, bias)


def _apply_onednn_linear(inputs: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Call oneDNN directly. torch uses MKL for float32 products, which runs at half of oneDNN's speed on AMD CPUs."""
    if len(inputs) <= _MAX_REORDER_ROWS and torch.is_inference_mode_enabled():
        if (reordered := _reordered_weights.get(weight)) is None:
            reordered = torch.ops.mkldnn._reorder_linear_weight(weight.detach(), _MAX_REORDER_ROWS)
            _reordered_weights[weight] = reordered
        weight = reordered
    return cast(Tensor, torch.ops.mkldnn._linear_pointwise(inputs, weight, bias, "none", [], ""))


def _apply_with_padding(
    linear: Callable[..., Tensor], inputs: Tensor, weight: Tensor, bias: Tensor | None, significant_bits: int
) -> Tensor:
    rows = inputs.flatten(0, -2)
    padding = round_up_size(len(rows), significant_bits) - len(rows)
    outputs = linear(functional.pad(rows, (0, 0, 0, padding)) if padding else rows, weight, bias)
    return (outputs[: len(rows)] if padding else outputs).view(*inputs.shape[:-1], -1)


class Dense(nn.Linear):
    """An `nn.Linear` that uses `apply_linear`."""

    def forward(self, inputs: Tensor) -> Tensor:
        """Return the projection of `inputs`, shape (..., output_dim).

        Args:
            inputs: Shape (..., input_dim).
        """
        return apply_linear(inputs, self.weight, self.bias)
