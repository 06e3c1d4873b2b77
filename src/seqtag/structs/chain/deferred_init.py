"""A base class that keeps a CRF's tensors defined when its model is built on the meta device."""

from collections.abc import Callable
from typing import Any, Self

import torch
from torch import Tensor, nn

# `transformers` sets this on each tensor that it loads, and on each module after it has tried to initialize it.
_INITIALIZED_FLAG = "_is_hf_initialized"


class ConstrainedModule(nn.Module):
    """A module whose parameters start at zero, with a boolean buffer `allowed` that is never left uninitialized.

    `allowed` is configuration, which no initializer could compute again once the user has edited it. It therefore
    stays on a real device while the parameters are on the meta device.

    Args:
        size: The number of rows and columns of `allowed`, which starts as all True.
    """

    allowed: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self._is_deferred = torch.get_default_device().type == "meta"
        self._replaced_allowed: Tensor | None = None
        device = "cpu" if self._is_deferred else None
        self.register_buffer("allowed", torch.ones(size, size, dtype=torch.bool, device=device))

    def reset_parameters(self) -> None:
        """Set every parameter to zero. The constraints in `allowed` are kept."""
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Carry `allowed` through `to_empty` and `to("meta")`, and zero the parameters that leave the meta device."""
        allowed = self.allowed
        was_meta = self._has_meta_parameters()
        super()._apply(fn, recurse)
        if self.allowed is not allowed and not allowed.is_meta:
            self._buffers["allowed"] = allowed if self.allowed.is_meta else allowed.to(self.allowed.device)
        if was_meta and not self._has_meta_parameters():
            self.reset_parameters()
            self._is_deferred = False
        return self

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "allowed" and self._is_deferred:
            self._replaced_allowed = self.allowed
        super().__setattr__(name, value)
        if name == _INITIALIZED_FLAG and self._is_deferred and not self._has_meta_parameters():
            self._initialize_missing_tensors()

    def _initialize_missing_tensors(self) -> None:
        """Fill the tensors that `from_pretrained` did not find in its checkpoint.

        It assigns them uninitialized memory, and initializes only the layer types that it knows.
        """
        for parameter in self.parameters():
            # A version above 0 means that the model's own `_init_weights` has written to the tensor.
            is_unwritten = parameter.is_inference() or parameter._version == 0
            if is_unwritten and not getattr(parameter, _INITIALIZED_FLAG, False):
                nn.init.zeros_(parameter)
        if self._replaced_allowed is not None and not getattr(self.allowed, _INITIALIZED_FLAG, False):
            self.allowed.copy_(self._replaced_allowed)
        self._is_deferred = False
        self._replaced_allowed = None

    def _has_meta_parameters(self) -> bool:
        return any(parameter.is_meta for parameter in self.parameters())
