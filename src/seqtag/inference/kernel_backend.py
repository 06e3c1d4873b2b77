"""Running a model on the CPU kernels, without torch."""

import threading
from collections.abc import Sequence
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from typing_extensions import override

from seqtag.core.fork_guard import defer_fork
from seqtag.core.records import Passage, count_tokens
from seqtag.core.threads import get_thread_count, run_jobs
from seqtag.features.batches import Arrays
from seqtag.features.word_features import WordFeatures
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.window_outputs import concatenate_outputs
from seqtag.inference.word_cache import MAX_WORDS, WordCache, can_cache_words
from seqtag.kernels.jit import Floats, Ints
from seqtag.models.config import ModelConfig
from seqtag.models.kernel_model import KernelModel

_MIN_TOKENS_PER_THREAD = 500


class KernelBackend(InferenceBackend):
    """Runs a `KernelModel`, and caches each word's input to the first LSTM layer.

    Args:
        model_config: A config for which `has_kernel_model` is true.
        features: The model's features.
        weights: The arrays of the model's state dict.
    """

    pads_batches = False

    def __init__(self, model_config: ModelConfig, features: WordFeatures, weights: Arrays) -> None:
        self.model_config = model_config
        self.features = features
        self.weights = weights
        self.batch_size = features.batch_size
        self.model = KernelModel(model_config, features, weights)
        self.decoder_parameters = self.model.head.decoder_parameters
        self.projection = self.model.layers[0].input_projection
        self.lock = threading.Lock()
        self.readers = threading.Condition()
        self.reader_count = 0
        self.cache = None
        self.runs_concurrently = can_cache_words(model_config)
        if self.runs_concurrently:
            self.cache = WordCache()
            # Written in full, so that memory use is constant and no call waits for new pages.
            self.gates = np.full((MAX_WORDS, self.projection.column_values.shape[1]), 0, np.float32)

    def __reduce__(self) -> tuple[Any, ...]:
        """The packed weights are specific to a CPU, so the other process builds its own."""
        return KernelBackend, (self.model_config, self.features, self.weights)

    @override
    def get_input_size(self, passage: Passage) -> int:
        return count_tokens(passage)

    @override
    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        lengths = np.fromiter(map(len, chain.from_iterable(passages)), np.int64)
        sentence_offsets = np.fromiter(accumulate(map(len, passages), initial=0), np.int64)
        with defer_fork():
            if self.cache is None:
                with self.lock:  # One batch uses all threads, so serializing the callers costs little.
                    arrays = self.features(passages) | self.model.token_features(passages)
                    gates = self.projection.multiply_rows(self.model.embed_tokens(arrays))
                    rows: Ints = np.arange(len(gates))
                    return self._compute_outputs(gates, rows, arrays["repeats"], lengths, sentence_offsets)
            with self.lock:
                rows = self.cache.get_rows(list(chain.from_iterable(chain.from_iterable(passages))), self._fill_rows)
                keys = self.cache.key_ids[rows]
                with self.readers:
                    self.reader_count += 1
            try:
                return self._compute_outputs(self.gates, rows, keys, lengths, sentence_offsets)
            finally:
                with self.readers:
                    self.reader_count -= 1
                    self.readers.notify()

    def _fill_rows(self, words: list[str], rows: slice) -> Sequence[str]:
        arrays, keys = self.features.featurize_words(words, use_cache=False)
        if rows.start == 0:  # The cache was cleared, and other threads may still read the rows.
            with self.readers:
                self.readers.wait_for(lambda: self.reader_count == 0)
        self.projection.multiply_rows(self.model.embedder(arrays), self.gates[rows])
        return keys

    def _compute_outputs(self, gates: Floats, rows: Ints, keys: Ints, lengths: Ints, sentence_offsets: Ints) -> Arrays:
        """Give each thread about the same number of tokens, in whole passages, which start at `sentence_offsets`."""
        passage_sizes = np.add.reduceat(lengths, sentence_offsets[:-1])
        max_part_count = len(rows) // _MIN_TOKENS_PER_THREAD
        if max_part_count < 2 or (part_count := min(get_thread_count(), max_part_count)) < 2:
            return self.model.compute_outputs(gates, rows, lengths, keys, passage_sizes)
        offsets = np.append(0, passage_sizes.cumsum())

        def run_passages(first: int, last: int) -> Arrays:
            tokens = slice(offsets[first], offsets[last])
            part_lengths = lengths[sentence_offsets[first] : sentence_offsets[last]]
            return self.model.compute_outputs(
                gates, rows[tokens], part_lengths, keys[tokens], passage_sizes[first:last]
            )

        boundaries = np.unique(np.searchsorted(offsets, np.linspace(0, len(rows), part_count + 1))).tolist()
        return concatenate_outputs(run_jobs([partial(run_passages, *bounds) for bounds in pairwise(boundaries)]))
