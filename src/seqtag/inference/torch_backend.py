"""Running a model with torch."""

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from typing_extensions import override

from seqtag.core.fork_guard import defer_fork
from seqtag.core.records import Passage, count_tokens
from seqtag.features.batches import Arrays
from seqtag.features.word_features import compute_repeat_ids
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.kernel_backend import KernelBackend
from seqtag.inference.word_cache import MAX_WORDS, WordCache, can_cache_words
from seqtag.models.embedders.word import WordEmbedder
from seqtag.models.encoders.protocol import WordStates
from seqtag.models.features import Features
from seqtag.models.kernel_model import has_kernel_model
from seqtag.models.model import Model

if hasattr(os, "register_at_fork"):
    # GNU OpenMP's pool loses its threads in a fork, and the child's next parallel operation would wait for them.
    os.register_at_fork(after_in_child=partial(torch.set_num_threads, 1))


class TorchBackend(InferenceBackend):
    """Runs a torch model, and caches what depends only on a word.

    Args:
        model: A model in evaluation mode. Its weights must not change while the backend is in use.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        self.model_config = model.model_config
        self.features: Features = model.embedder.features
        self.device = next(model.parameters()).device
        self.batch_size = self.features.batch_size if self.device.type == "cpu" else MAX_WORDS
        self.decoder_parameters = model.head.get_decoder_parameters()
        model.prepare_inference()
        # One batch uses all of torch's threads, so serializing the callers costs little.
        self.lock = threading.Lock()
        self.cache = None
        if can_cache_words(self.model_config):
            self.cache = WordCache()
            with self._enter_inference_mode():
                # Allocated in full, so that memory use is constant and no call waits for new pages.
                parts = self._encode_words(["a"])[0]
                self.word_states = WordStates(*(part.new_zeros(MAX_WORDS, part.shape[1]) for part in parts))

    def __reduce__(self) -> tuple[Any, ...]:
        return TorchBackend, (self.model,)

    @override
    def get_input_size(self, passage: Passage) -> int:
        return self.features.measure_passage(passage)

    @override
    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        with self._enter_inference_mode():
            if self.cache is None:
                outputs = self.model(convert_to_tensors(self.model.build_input_arrays(passages), self.device))
            else:
                outputs = self._run_with_cache(passages, self.cache)
        return {name: tensor.numpy(force=True) for name, tensor in outputs.items()}

    @contextmanager
    def _enter_inference_mode(self) -> Iterator[None]:
        """Use full precision even during mixed-precision training, so that dev scores are those of the saved model."""
        is_autocast = torch.is_autocast_enabled(self.device.type)
        full_precision = torch.autocast(self.device.type, enabled=False) if is_autocast else nullcontext()
        with defer_fork(), self.lock, torch.inference_mode(), full_precision:
            yield

    def _run_with_cache(self, passages: Sequence[Passage], cache: WordCache) -> dict[str, Tensor]:
        sentences = [sentence for passage in passages for sentence in passage]
        rows = cache.get_rows(list(chain.from_iterable(sentences)), self._fill_rows)
        arrays = {"words": rows, "lengths": np.fromiter(map(len, sentences), np.int64)}
        if self.model.has_memory:
            arrays["repeats"] = compute_repeat_ids(cache.key_ids[rows], list(map(count_tokens, passages)))
        batch = convert_to_tensors(arrays, self.device)
        return self.model.compute_outputs(self.word_states, batch["words"], batch)

    def _encode_words(self, words: Sequence[str]) -> tuple[WordStates, Sequence[str]]:
        embedder = cast(WordEmbedder, self.model.embedder)
        arrays, keys = embedder.features.featurize_words(words, use_cache=False)
        return self.model.encoder.encode_words(embedder.embed_words(convert_to_tensors(arrays, self.device))), keys

    def _fill_rows(self, words: list[str], rows: slice) -> Sequence[str]:
        states, keys = self._encode_words(words)
        for table, part in zip(self.word_states, states, strict=True):
            table[rows] = part
        return keys


def convert_to_tensors(arrays: Arrays, device: torch.device) -> dict[str, Tensor]:
    """Return the arrays as tensors, without a copy on the CPU.

    Args:
        arrays: The arrays by name.
        device: The device of the result.
    """
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return tensors if device.type == "cpu" else {name: tensor.to(device) for name, tensor in tensors.items()}


def create_backend(model: Model) -> InferenceBackend:
    """Return the backend that `seqtag.load` would select for `model` on its device, with the model's current weights.

    Args:
        model: A model in evaluation mode.
    """
    if not (has_kernel_model(model.model_config) and next(model.parameters()).is_cpu):
        return TorchBackend(model)
    model.embedder.select_runtime()
    weights = {key: tensor.float().numpy(force=True) for key, tensor in model.state_dict().items()}
    return KernelBackend(model.model_config, model.embedder.features, weights)
