"""Preserving torch's process-wide state for the calling program."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_CUBLAS_VARIABLE = "CUBLAS_WORKSPACE_CONFIG"
_RANDOM_FUNCTIONS = frozenset(
    [
        torch.bernoulli,
        torch.multinomial,
        torch.normal,
        torch.rand,
        torch.randint,
        torch.randn,
        torch.randperm,
        Tensor.bernoulli_,
        Tensor.exponential_,
        Tensor.normal_,
        Tensor.random_,
        Tensor.uniform_,
    ]
)


class PrivateGenerator(TorchFunctionMode):
    """A context in which the current thread draws CPU random numbers from a generator of its own.

    Saving and restoring the default generator instead would make other threads draw the same numbers twice.
    """

    def __init__(self) -> None:
        super().__init__()
        self.generator = torch.Generator()

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        # The functions of `torch.nn.init` always pass the keyword.
        if (function in _RANDOM_FUNCTIONS or "generator" in kwargs) and kwargs.get("generator") is None:
            kwargs = {**kwargs, "generator": self.generator}
        return function(*args, **kwargs)


@contextmanager
def preserve_torch_state(cuda_devices: Sequence[int] = ()) -> Iterator[None]:
    """Restore on exit what training changes: the generators, and the flags that a `Trainer` sets.

    Args:
        cuda_devices: The GPUs whose generators to restore, in addition to that of the CPU.
    """
    is_deterministic = torch.are_deterministic_algorithms_enabled()
    is_warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    cudnn_benchmark = torch.backends.cudnn.benchmark
    cublas_config = os.environ.get(_CUBLAS_VARIABLE)
    try:
        with torch.random.fork_rng(devices=cuda_devices, device_type="cuda"):
            yield
    finally:
        torch.use_deterministic_algorithms(is_deterministic, warn_only=is_warn_only)
        torch.backends.cudnn.benchmark = cudnn_benchmark
        if cublas_config is None:
            os.environ.pop(_CUBLAS_VARIABLE, None)
        else:
            os.environ[_CUBLAS_VARIABLE] = cublas_config
