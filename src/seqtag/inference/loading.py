"""`seqtag.load`, which selects the backend. torch is imported only for a model that needs it."""

import os
from pathlib import Path
from typing import cast

from seqtag.core.errors import SeqtagError
from seqtag.core.openmp import limit_spin_wait
from seqtag.decoders.custom import ScoreFunction
from seqtag.decoders.thresholds import Threshold
from seqtag.features.word_features import WordFeatures
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.kernel_backend import KernelBackend
from seqtag.inference.model_copy import ModelSource
from seqtag.inference.model_directory import (
    GRAPH_FILE,
    WEIGHTS_FILE,
    build_trained_model,
    read_model_config,
    read_weights,
    report_broken_directory,
)
from seqtag.inference.onnx_backend import OnnxBackend
from seqtag.inference.rule_files import RuleSource
from seqtag.inference.tagger import Tagger
from seqtag.models.config import ModelConfig
from seqtag.models.features import load_features
from seqtag.models.kernel_model import has_kernel_model


def load(
    path: str | os.PathLike[str],
    *,
    decoder: str | ScoreFunction | None = None,
    threshold: Threshold | None = None,
    rules: RuleSource | None = None,
    device: str = "cpu",
) -> Tagger:
    """Load a trained model, and return a tagger for it.

    Args:
        path: A run directory, its `model/`, or a directory that `seqtag export` wrote. Only a string of the form
            `hf://USER/NAME` or `hf://USER/NAME@REVISION` uses the network, to get a model from the Hugging Face Hub.
        decoder: Replaces the decoder that the model was trained with. It is a registered name, or a function from a
            list of `Span`s to a number. A function is called for each maximal set of non-overlapping candidates of a
            sentence, and the set with the highest value is returned. More than 100,000 sets raise an error.
        threshold: The confidence that a span needs. A high one favours precision, and a low one recall. A dict
            such as `{"PER": 0.9}` sets it per label, and leaves the other labels as they are.
        rules: A JSON Lines file of phrases and regular expressions, or a list of them as dicts. They are added to any
            that were saved with the model. A match replaces the model's spans that it overlaps.
        device: The torch device. An ONNX directory runs only on the CPU.
    """
    directory, model_config = read_model_config(path)
    backend = _load_backend(directory, model_config, device)
    return Tagger(backend, decoder, threshold, rules=rules, source=ModelSource.from_directory(directory))


def _load_backend(directory: Path, model_config: ModelConfig, device: str) -> InferenceBackend:
    is_export = (directory / GRAPH_FILE).is_file()
    if is_export and device != "cpu":
        raise SeqtagError(f"An ONNX model runs on the CPU. For {device}, load the model it was exported from.")
    if device == "cpu" and has_kernel_model(model_config) and (directory / WEIGHTS_FILE).is_file():
        with report_broken_directory():
            features = cast(WordFeatures, load_features(model_config.embedder, model_config, directory))
            weights = read_weights(directory)
            try:
                return KernelBackend(model_config, features, weights)
            except SeqtagError as error:
                raise SeqtagError(f"{directory / WEIGHTS_FILE} does not fit the other files: {error}") from None
    if is_export:
        return OnnxBackend(directory, model_config)

    with limit_spin_wait():
        from seqtag.inference.torch_backend import TorchBackend

    model = build_trained_model(directory, model_config)
    try:
        model.to(device)
    except (RuntimeError, AssertionError) as error:
        raise SeqtagError(f"Cannot use the device {device}: {str(error).splitlines()[0]}") from None
    return TorchBackend(model)
