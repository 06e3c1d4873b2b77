"""The training loss of an epoch, and the check for divergence."""

import math

import torch
from torch import Tensor

from seqtag.core.errors import SeqtagError


class DivergenceError(SeqtagError):
    """The training loss is NaN or infinite."""


class LossTracker:
    """Sums the losses of an epoch. Those on a GPU are read later and together, so that a step does not wait for them.

    Args:
        total: The sum of the losses so far.
        token_count: The number of tokens of those steps.
    """

    def __init__(self, total: float = 0.0, token_count: int = 0) -> None:
        self.token_count = token_count
        self._total = total
        self._unread_losses: list[tuple[int, Tensor]] = []

    def add_loss(self, loss: Tensor, token_count: int, step: int) -> None:
        """Record a step. On a CPU, raise `DivergenceError` at once if its loss is not finite.

        Args:
            loss: A detached scalar.
            token_count: The number of tokens in the batch.
            step: The optimizer step index, for the error message.
        """
        self.token_count += token_count
        self._unread_losses.append((step, loss))
        if loss.is_cpu:
            self.read_total()

    def read_total(self) -> float:
        """Return the sum of the losses, or raise `DivergenceError` for the first step whose loss is not finite."""
        if self._unread_losses:
            steps, losses = zip(*self._unread_losses, strict=True)
            self._unread_losses = []
            for step, loss in zip(steps, torch.stack(losses).tolist(), strict=True):
                if not math.isfinite(loss):
                    raise DivergenceError(f"The loss is not finite at step {step}. Try a lower optimizer.lr.")
                self._total += loss
        return self._total
