"""The tensors of an annotated batch, and which of them stay on the host when it moves to a device."""

from collections import UserDict

import torch
from torch import Tensor

from seqtag.structs.ops import move_to_device

# They determine shapes, packing and targets. Reading them back from a device would wait for all its queued work.
_HOST_TENSORS = frozenset(["lengths", "character_counts", "gold", "unknown"])


class BatchTensors(UserDict[str, Tensor]):
    """Tensors by name. Lightning calls `to`. It is not a `dict`, because DDP would move every tensor of one."""

    def to(self, device: torch.device) -> "BatchTensors":
        """Return the batch for a model on `device`. The copies do not block the host.

        Args:
            device: The model's device.
        """
        return BatchTensors(
            {name: tensor if name in _HOST_TENSORS else move_to_device(tensor, device) for name, tensor in self.items()}
        )
