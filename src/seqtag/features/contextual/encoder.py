"""A frozen encoder: from the words of passages to one vector per word."""

import hashlib
from collections.abc import Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Protocol, Self

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from seqtag.core.records import Passage
from seqtag.core.threads import get_thread_count, run_jobs
from seqtag.features.batches import Arrays, compute_offsets, group_consecutive_items
from seqtag.features.contextual.layers import EncoderShape, check_weight_shapes
from seqtag.features.saved_files import read_arrays, read_json
from seqtag.features.subword_features import SubwordFeatures

_SHAPE_FILE = "encoder.json"
_WEIGHTS_FILE = "encoder.safetensors"
_MAX_WORD_SUBWORDS = 64

States = NDArray[np.float16]


class Runtime(Protocol):
    """Runs the layers of an encoder.

    Attributes:
        name: Distinguishes runtimes whose results differ by rounding.
        batch_size: The number of subwords to run at once.
        is_parallel: Whether one call already uses the whole device.
    """

    name: str
    batch_size: int
    is_parallel: bool

    def __call__(
        self, ids: NDArray[np.int64], positions: NDArray[np.int64], lengths: NDArray[np.int64]
    ) -> NDArray[Any]:
        """Return the state of each subword, shape (subword_count, hidden_size), from packed sequences."""
        ...


class FrozenEncoder:
    """The first layers of a transformer, with its tokenizer.

    Args:
        weights: The quantized weights.
        shape: Their sizes.
        tokenizer: Converts passages to rows of subword ids.
    """

    def __init__(self, weights: Arrays, shape: EncoderShape, tokenizer: SubwordFeatures) -> None:
        self.weights = weights
        self.shape = shape
        self.tokenizer = tokenizer
        self.device_runtime: Runtime | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A runtime cannot be pickled, so the other process builds its own."""
        return FrozenEncoder, (self.weights, self.shape, self.tokenizer)

    @classmethod
    def from_directory(cls, directory: Path) -> Self:
        """Read the files that `save_files` wrote.

        Args:
            directory: A model directory, or a directory of the download cache.
        """
        tokenizer = SubwordFeatures.from_directory(directory, recase=True, legacy=False)
        weights = read_arrays(directory / _WEIGHTS_FILE)
        shape = read_json(directory / _SHAPE_FILE, EncoderShape)
        check_weight_shapes(weights, shape)
        return cls(weights, shape, tokenizer)

    def save_files(self, directory: Path) -> None:
        """Write the weights, their sizes and the tokenizer.

        Args:
            directory: A model directory, or a directory of the download cache.
        """
        self.tokenizer.save_files(directory)
        (directory / _SHAPE_FILE).write_bytes(msgspec.json.encode(self.shape))
        save_file(self.weights, directory / _WEIGHTS_FILE)

    @property
    def runtime(self) -> Runtime:
        """`device_runtime` if it is set, and otherwise the CPU's."""
        return self.device_runtime or self._cpu_runtime

    @cached_property
    def checksum(self) -> bytes:
        """A hash of everything that determines the states."""
        digest = hashlib.sha256(msgspec.json.encode([self.shape, self.tokenizer.special_tokens]))
        digest.update(msgspec.json.format(self.tokenizer.subwords.definition, indent=-1))
        for key in sorted(self.weights):
            digest.update(np.ascontiguousarray(self.weights[key]).data)
        return digest.digest()

    def compute_states(self, passages: Sequence[Passage]) -> States:
        """Return the mean state of each word's subwords, shape (word_count, hidden_size).

        Args:
            passages: Sentences of words. The encoder reads each passage on its own, in windows if it is long.
        """
        arrays = self.tokenizer(passages, _MAX_WORD_SUBWORDS)
        is_subword = arrays["attention_mask"].astype(bool)
        ids = arrays["input_ids"][is_subword]
        positions = is_subword.nonzero()[1]
        lengths = is_subword.sum(1)
        offsets = compute_offsets(lengths)
        runtime = self.runtime

        def run_rows(rows: list[int]) -> NDArray[Any]:
            subwords = slice(offsets[rows[0]], offsets[rows[-1]] + lengths[rows[-1]])
            return runtime(ids[subwords], positions[subwords], lengths[rows])

        thread_count = 1 if runtime.is_parallel else get_thread_count()
        batch_size = min(runtime.batch_size, len(ids) // thread_count + int(lengths.max()) // 2)
        batches = list(group_consecutive_items(range(len(lengths)), lengths.tolist(), batch_size))
        # A batch per thread needs no synchronization within a layer.
        states = np.concatenate(run_jobs([partial(run_rows, rows) for rows in batches], use_threads=thread_count > 1))
        packed_rows = (is_subword.cumsum() - 1)[arrays["subwords"]]
        return _average_segments(states, packed_rows, arrays["subword_counts"]).astype(np.float16)

    @cached_property
    def _cpu_runtime(self) -> Runtime:
        from seqtag.features.contextual.cpu_runtime import CpuRuntime

        return CpuRuntime(self.weights, self.shape)


def _average_segments(states: NDArray[Any], rows: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
    """Most words have one subword, so this is several times faster than `np.add.reduceat`."""
    starts = compute_offsets(counts)
    sums: NDArray[Any] = states[rows[starts]]
    for index in range(1, counts.max()):
        (words,) = (counts > index).nonzero()
        sums[words] += states[rows[starts[words] + index]]
    sums /= counts[:, None].astype(np.float32)
    return sums
