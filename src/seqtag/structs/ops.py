"""Helpers for calling numba kernels from torch, and for copying tensors between the CPU and another device."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

import torch
from torch import Tensor

from seqtag.kernels.jit import Floats

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def register_custom_op(
    fake: Callable[..., Any],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Return a decorator that registers a function as one opaque op for `torch.compile`.

    Outside a compiled graph the function is called directly, because the dispatcher costs more than a small kernel.

    Args:
        fake: A function with the same parameters that returns empty tensors of the output shapes and dtypes.
    """

    def register_op(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        op = torch.library.custom_op(f"seqtag::{function.__name__}", function, mutates_args=())
        op.register_fake(fake)

        @wraps(function)
        def call_op(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            if torch.compiler.is_compiling():
                return cast(_Result, op(*args, **kwargs))
            return function(*args, **kwargs)

        return call_op

    return register_op


def get_precise_dtype(scores: Tensor) -> torch.dtype:
    """Return float64 for float64 `scores`, else float32.

    A half-precision recursion is wrong after a few hundred tokens.

    Args:
        scores: A tensor of any shape.
    """
    return torch.float64 if scores.dtype is torch.float64 else torch.float32


def convert_to_array(tensor: Tensor, dtype: torch.dtype) -> Floats:
    """Return `tensor` as a C-contiguous numpy array, so that each kernel is compiled for one memory layout.

    Args:
        tensor: A tensor of any shape, on any device.
        dtype: The dtype of the result.
    """
    if not tensor.is_cpu:
        tensor = tensor.detach().cpu()  # Before the cast, because Apple's GPU has no float64.
    return (tensor if tensor.dtype is dtype else tensor.to(dtype)).contiguous().numpy(force=True)


def copy_to_device(array: Any, reference: Tensor) -> Tensor:
    """Return `array` as a tensor on the device of `reference`. On the CPU it shares the array's memory.

    Args:
        array: A numpy array of any shape.
        reference: A tensor on the target device.
    """
    tensor = torch.from_numpy(array)
    return tensor if reference.is_cpu else move_to_device(tensor, reference.device)


def move_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Return `tensor` on `device`. A copy to a CUDA device uses pinned memory, so that it does not block the host.

    Args:
        tensor: A tensor of any shape, on any device.
        device: The target device.
    """
    if tensor.device == device:
        return tensor
    if tensor.is_cpu and device.type == "cuda":
        return tensor.contiguous().pin_memory().to(device, non_blocking=True)
    return tensor.to(device)
