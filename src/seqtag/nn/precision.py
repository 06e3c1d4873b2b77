"""The precision of recurrent layers on a GPU."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch


def disable_rnn_autocast(device: torch.device) -> AbstractContextManager[Any]:
    """Return the context for calling torch's recurrent layers: without autocast on CUDA, and unchanged elsewhere.

    Autocast runs cuDNN's RNNs in float16 even if its dtype is bfloat16. No `GradScaler` is active then, so small
    gradients would underflow.

    Args:
        device: The device of the layer's input, which must be float32 on CUDA.
    """
    return torch.autocast("cuda", enabled=False) if device.type == "cuda" else nullcontext()
