"""Exporting an ONNX model directory, which is verified against the original model before it is created."""

import logging
import random
import shutil
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Passage, Token
from seqtag.export.graph import quantize_graph, write_graph
from seqtag.export.requirements import REQUIREMENTS_FILE, format_requirements
from seqtag.features.batches import Arrays
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.model_card import CARD_FILE
from seqtag.inference.model_directory import (
    DECODER_FILE,
    GRAPH_FILE,
    RULES_FILE,
    create_model_directory,
    find_model_directory,
    load_model,
    write_weights,
)
from seqtag.inference.onnx_backend import OnnxBackend
from seqtag.inference.tagger import Tagger
from seqtag.inference.torch_backend import TorchBackend, create_backend
from seqtag.models.config import ModelConfig, check_decoder
from seqtag.models.embedders.config import NumbersConfig
from seqtag.models.kernel_model import has_kernel_model
from seqtag.models.model import Model

log = logging.getLogger(__name__)

_WORDS = ("the", "Oslo", "flew", "to", ".", "NATO", "4,250.75", "杭", "州", "l'hôtel", "\u200b", "w" * 40, "Ada", "a")
# A batch is given as the sentence lengths of each of its passages.
_TRACED_BATCH = [[5, 3], [7]]
_VERIFIED_BATCHES = ([[1]], [[2], [31], [9]], [[4, 1, 12]] * 9, [[130]])
_TOLERANCE = 1e-3  # Relative to the largest magnitude in an output.


def export_model(source: str, directory: Path, *, int8: bool = False) -> tuple[Tagger, Tagger]:
    """Export a model, and return a tagger for an export without `int8` and one for the directory as written.

    Args:
        source: A model directory or a run directory.
        directory: The ONNX directory to create.
        int8: Whether to quantize the graph.
    """
    source_directory = find_model_directory(source)
    model = load_model(source_directory)
    check_decoder(model.model_config.model, model.model_config.decoder)
    try:
        with create_model_directory(directory.absolute(), model) as temporary_directory:
            for path in filter(Path.is_file, [source_directory / CARD_FILE, source_directory / RULES_FILE]):
                shutil.copyfile(path, temporary_directory / path.name)
            (temporary_directory / REQUIREMENTS_FILE).write_bytes(format_requirements(model.model_config).encode())
            save_file(model.head.get_decoder_parameters(), temporary_directory / DECODER_FILE)
            write_graph(model, generate_passages(model.model_config, _TRACED_BATCH), temporary_directory / GRAPH_FILE)
            float_backend: InferenceBackend = OnnxBackend(temporary_directory)
            _verify_export(float_backend, model)
            if has_kernel_model(model.model_config):
                float_backend = create_backend(model)
            if int8:
                quantize_graph(temporary_directory / GRAPH_FILE)
            elif has_kernel_model(model.model_config):
                write_weights(model, temporary_directory)  # The kernels are faster than the graph, and need no torch.
    except OSError as error:
        raise SeqtagError(f"Cannot write {directory}: {error.strerror}.") from None
    log.info("The ONNX model is in %s", directory)
    return Tagger(float_backend), Tagger(OnnxBackend(directory) if int8 else float_backend)


def generate_passages(model_config: ModelConfig, lengths: list[list[int]]) -> list[Passage]:
    """Return reproducible random input that is valid for a model.

    Args:
        model_config: Determines whether tokens are words or numbers, and their feature columns.
        lengths: The sentence lengths of each passage.
    """
    generator = random.Random(0)

    def generate_token() -> str:
        word = generator.choice(_WORDS)
        if isinstance(model_config.embedder, NumbersConfig):
            word = ",".join(str(generator.random()) for _ in range(model_config.embedder.dim))
        return Token.from_features(word, *(generator.choice(values or ("",)) for values in model_config.features))

    return [[[generate_token() for _ in range(length)] for length in passage] for passage in lengths]


def are_outputs_close(actual: Arrays, expected: Arrays, tolerance: float) -> bool:
    """Return whether two sets of named outputs have the same names and shapes, and nearly the same values.

    Args:
        actual: The outputs to test.
        expected: The reference outputs.
        tolerance: The maximum difference, relative to the largest magnitude in the reference output.
    """
    return actual.keys() == expected.keys() and all(
        actual[name].shape == array.shape and np.abs(actual[name] - array).max() <= tolerance * np.abs(array).max()
        for name, array in expected.items()
    )


def _verify_export(exported: InferenceBackend, model: Model) -> None:
    original = TorchBackend(model)
    for lengths in _VERIFIED_BATCHES:
        passages = generate_passages(model.model_config, lengths)
        try:
            actual = exported(passages)
        except Exception as error:  # The library's errors have no common base class.
            raise SeqtagError(f"The export fails on sentences of {lengths} tokens: {str(error)[:300]}") from None
        if not are_outputs_close(actual, original(passages), _TOLERANCE):
            raise SeqtagError(
                f"The export differs from the model on sentences of {lengths} tokens, so it is not kept. "
                "If the model has a registered component, test that with seqtag.check_component."
            )
