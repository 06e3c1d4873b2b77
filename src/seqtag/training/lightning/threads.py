"""Choosing how many threads a training step uses."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from seqtag.core.threads import override_thread_count

_MIN_PARALLEL_WORK = 150_000_000  # Tokens per batch times parameters.


@contextmanager
def limit_threads(model: nn.Module, batch_tokens: float) -> Iterator[None]:
    """Use one of torch's threads for steps so small that more would mostly wait for each other.

    The choice does not depend on the machine's load, because the thread count affects the trained weights.

    Args:
        model: The model to train.
        batch_tokens: The mean number of tokens in a batch.
    """
    thread_count = torch.get_num_threads()
    if batch_tokens * sum(parameter.numel() for parameter in model.parameters()) < _MIN_PARALLEL_WORK:
        torch.set_num_threads(1)
    try:
        with override_thread_count(thread_count):  # The kernels, such as the frozen encoder's, have their own limits.
            yield
    finally:
        torch.set_num_threads(thread_count)
