"""Running the batches of a large request in short slices, so that other requests can use the model between them."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Executor

import numpy as np
from typing_extensions import override

from seqtag.core.records import Passage
from seqtag.features.batches import Arrays
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.window_outputs import concatenate_outputs

_SLICE_SECONDS = 0.04


class SlicedBackend(InferenceBackend):
    """Splits each batch between passages, into slices of about `_SLICE_SECONDS` by measured time.

    A passage's scores do not depend on its batch, and decoding receives all of them, so the result does not change.

    Args:
        backend: Runs each slice.
        executor: The one thread that runs the network, in the order of submission.
        is_cancelled: Called before each slice. If it returns True, the batch raises `CancelledError`.
        min_passage_count: The number of passages that the backend runs in the time of one.
    """

    def __init__(
        self,
        backend: InferenceBackend,
        executor: Executor,
        is_cancelled: Callable[[], bool],
        min_passage_count: int = 1,
    ) -> None:
        self.min_passage_count = min_passage_count
        self.backend = backend
        self.executor = executor
        self.is_cancelled = is_cancelled
        self.model_config = backend.model_config
        self.batch_size = backend.batch_size
        self.pads_batches = backend.pads_batches
        self.decoder_parameters = backend.decoder_parameters
        self.max_slice_size = 0.0

    @override
    def get_input_size(self, passage: Passage) -> int:
        return self.backend.get_input_size(passage)

    @override
    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        offsets = np.cumsum([0, *map(self.get_input_size, passages)])
        outputs = []
        start = 0
        while start < len(passages):
            if self.is_cancelled():
                raise CancelledError
            end = int(np.searchsorted(offsets, offsets[start] + self.max_slice_size, "right")) - 1
            end = min(max(end, start + self.min_passage_count), len(passages))
            size = int(offsets[end] - offsets[start])
            outputs.append(self.executor.submit(self._run_slice, passages[start:end], size).result())
            start = end
        return concatenate_outputs(outputs)

    def _run_slice(self, passages: Sequence[Passage], size: int) -> Arrays:
        start_time = time.perf_counter()
        outputs = self.backend(passages)
        seconds = time.perf_counter() - start_time
        estimate = size * _SLICE_SECONDS / seconds
        # The fixed cost of a call makes a short slice underestimate the rate, so only a slow slice lowers the size.
        self.max_slice_size = estimate if seconds > _SLICE_SECONDS else max(self.max_slice_size, estimate)
        return outputs
