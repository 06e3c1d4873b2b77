"""Splitting passages into windows and batches, and regrouping the outputs by sentence."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from seqtag.core.records import Passage, count_tokens
from seqtag.features.batches import Arrays, build_length_batches, compute_offsets, group_consecutive_items
from seqtag.features.windows import iterate_windows
from seqtag.inference.backend import InferenceBackend
from seqtag.kernels.jit import Ints
from seqtag.models.config import ArchitectureConfig
from seqtag.models.outputs import SENTENCE_OUTPUTS

Window = tuple[Passage, slice | None]
"""The tokens that the model reads at once, and the range of them whose outputs are kept. None keeps all."""


def split_into_windows(passages: Sequence[Passage], architecture: ArchitectureConfig) -> list[Window]:
    """Return each passage as one window or, if it is a single long sentence, as overlapping windows.

    Args:
        passages: The tokens of each sentence of each passage.
        architecture: Gives the window size and the margin.
    """
    windows: list[Window] = []
    for passage in passages:
        if len(passage[0]) <= architecture.window or len(passage) > 1:
            windows.append((passage, None))
        else:
            ranges = iterate_windows(len(passage[0]), architecture.window, architecture.margin)
            windows += [([passage[0][read_range]], kept_range) for read_range, kept_range in ranges]
    return windows


def compute_window_outputs(backend: InferenceBackend, windows: Sequence[Window]) -> Arrays:
    """Return the named outputs in order: a row for each kept token, or for each sentence of each window.

    Args:
        backend: Runs the network.
        windows: At least one window.
    """
    passages, kept_ranges = zip(*windows, strict=True)
    outputs = _run_batches(backend, passages)
    if not any(kept_ranges):
        return outputs
    counts = np.array(list(map(count_tokens, passages)))
    ranges = zip(compute_offsets(counts), counts, kept_ranges, strict=True)
    rows = np.concatenate([np.arange(start, start + count)[kept or slice(None)] for start, count, kept in ranges])
    return {name: output if name in SENTENCE_OUTPUTS else output[rows] for name, output in outputs.items()}


def _run_batches(backend: InferenceBackend, passages: Sequence[Passage]) -> Arrays:
    if len(passages) == 1:
        return backend(passages)
    sizes = list(map(backend.get_input_size, passages))
    if not backend.pads_batches:
        return concatenate_outputs(list(map(backend, group_consecutive_items(passages, sizes, backend.batch_size))))
    batches = build_length_batches(sizes, backend.batch_size)
    outputs = concatenate_outputs([backend([passages[index] for index in batch]) for batch in batches])
    order = list(chain.from_iterable(batches))

    def get_original_rows(name: str) -> Ints:
        counts = [
            len(passages[index]) if name in SENTENCE_OUTPUTS else count_tokens(passages[index]) for index in order
        ]
        return np.repeat(order, counts).argsort(kind="stable")

    return {name: output[get_original_rows(name)] for name, output in outputs.items()}


def concatenate_outputs(parts: Sequence[Arrays]) -> Arrays:
    """Join the named outputs of consecutive batches.

    Args:
        parts: At least one set of outputs. All have the same names.
    """
    return parts[0] if len(parts) == 1 else {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def group_outputs_by_sentence(outputs: Arrays, windows: Sequence[Window], lengths: Ints) -> list[Arrays]:
    """Return the `SentencePrediction.outputs` of each sentence.

    Args:
        outputs: The auxiliary outputs from `compute_window_outputs`.
        windows: The windows that they were computed from.
        lengths: The number of tokens in each sentence, before it was split into windows.
    """
    sentence_outputs: list[Arrays] = [{} for _ in range(len(lengths))]
    for name, output in outputs.items():
        offsets = compute_offsets(lengths)
        if name in SENTENCE_OUTPUTS:
            counts = np.array([len(words[kept or slice(None)]) for passage, kept in windows for words in passage])
            first_rows = np.searchsorted(compute_offsets(counts), offsets)
            parts = list(np.add.reduceat(output * counts[:, None], first_rows) / lengths[:, None])
        else:
            parts = np.split(output, offsets[1:])
        for sentence_output, part in zip(sentence_outputs, parts, strict=True):
            sentence_output[name] = part
    return sentence_outputs
