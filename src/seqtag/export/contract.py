"""`seqtag.check_component`: the contract test, which runs a component inside a tiny untrained model."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec
import numpy as np
import torch

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Passage
from seqtag.export.onnx_directory import are_outputs_close, export_model, generate_passages
from seqtag.inference.model_directory import load_model, save_model
from seqtag.inference.span_predictor import SpanPredictor
from seqtag.inference.torch_backend import TorchBackend, convert_to_tensors
from seqtag.models.config import HEAD_TRAITS, ModelConfig
from seqtag.models.embedders.vector_sources import load_static_vectors
from seqtag.models.model import Model
from seqtag.models.registry import check_component_options, get_component, is_built_in

# The sentence lengths of each passage.
_BATCH = [[1], [4], [3, 2], [19]]
# Sentence index, start, end and label id, in `_BATCH`.
_GOLD = [[0, 0, 1, 0], [1, 1, 3, 1], [4, 2, 5, 0]]
_TOLERANCE = 1e-4
_ARCHITECTURE = {
    "name": "contract_test",
    "head": "crf",
    "word_dim": 8,
    "word_dropout": 0.0,
    "chars": "cnn",
    "char_dim": 4,
    "char_filters": 8,
    "char_width": 3,
    "layers": 1,
    "hidden_size": 16,
    "dropout": 0.0,
    "context": 32,
    "max_width": 3,
    "span_dim": 8,
}


def check_component(kind: str, name: str, /, **options: Any) -> list[str]:
    """Test a registered component against its contract, and return the names of the checks that ran.

    The first check that fails raises a `SeqtagError`. The ONNX check runs only if the `onnx` extra is installed.

    Args:
        kind: "embedder", "encoder", "head" or "decoder".
        name: The registered name.
        options: The component's constructor keywords. For a built-in embedder they are the keys of the `embedder`
            section, and for another built-in component those of the `model` section.
    """
    get_component(kind, name)
    checks = [_check_shapes, _check_batch_independence, _check_gradients, _check_spans, _check_save_and_load]
    if find_spec("onnx") and find_spec("onnxruntime"):
        checks.append(_check_onnx_export)
    if kind == "decoder":
        checks = [_check_spans]
    names = [check.__name__.removeprefix("_check_") for check in checks]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        for model_config in _build_model_configs(kind, name, options):
            passages = generate_passages(model_config, _BATCH)
            model = _build_model(model_config, passages)
            for check_name, check in zip(names, checks, strict=True):
                try:
                    check(model.eval(), passages)
                except Exception as error:  # The component's own code can raise anything.
                    cause = error if isinstance(error, SeqtagError) else f"{type(error).__name__}: {error}"
                    raise SeqtagError(f"The {kind} {name!r} fails the check {check_name}. {cause}") from error
    return names


def _build_model_configs(kind: str, name: str, options: dict[str, Any]) -> list[ModelConfig]:
    """Return one config with the component, or for a decoder one for each head that it applies to."""
    fields: dict[str, Any] = {
        "task": {"name": "ner", "per_token": False, "column": None},
        "column_config": {},
        "embedder": {"kind": "scratch"},
        "labels": ["LOC", "PER"],
        "outside": True,
        "word_tokenizer": {"joins": [], "whole": [], "clitics": [], "elisions": []},
        "calibration": {},
        "legacy_subwords": False,
    }
    architecture = dict(_ARCHITECTURE)
    heads = ["crf"]
    if not is_built_in(kind, name):
        check_component_options(kind, name, options)
        component = {"name": name, "options": options}
        if kind == "decoder":
            fields |= {"decoder": name, "decoder_options": options}
            heads = list(HEAD_TRAITS)
        else:
            fields[kind] = {"kind": "custom", **component} if kind == "embedder" else component
    elif kind == "embedder":
        fields["embedder"] = {"kind": name, **options}
    else:
        architecture |= options
        if kind == "head":
            heads = [name]
        elif kind == "decoder":
            fields["decoder"] = name
            heads = [head for head, traits in HEAD_TRAITS.items() if name in traits.decoders]
    variants = [
        {"decoder": HEAD_TRAITS[head].decoders[0], "model": architecture | {"head": head}, **fields} for head in heads
    ]
    try:
        return [msgspec.convert(variant, ModelConfig) for variant in variants]
    except msgspec.ValidationError as error:
        raise SeqtagError(f"The options of the {kind} {name!r} are invalid: {error}.") from None


def _build_model(model_config: ModelConfig, passages: Sequence[Passage]) -> Model:
    tokens = [token for passage in passages for sentence in passage for token in sentence]
    model = Model.build_for_training(model_config, tokens, load_static_vectors(model_config.embedder))
    # A parameter that is initialized to zero, such as a bias, would hide a dependence on the padding.
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return model


def _check_shapes(model: Model, passages: Sequence[Passage]) -> None:
    """The adapters check the shape that each component returns; this checks the values."""
    if not np.isfinite(TorchBackend(model)(passages)["scores"]).all():
        raise SeqtagError("The scores contain NaN or infinity.")


def _check_batch_independence(model: Model, passages: Sequence[Passage]) -> None:
    scores = np.concatenate([TorchBackend(model)([passage])["scores"] for passage in passages])
    # The adapters pad a batch only in training mode. Their submodules stay in evaluation mode.
    model.encoder.training = True
    model.head.training = True
    batched_scores = TorchBackend(model)(passages)["scores"]
    if scores.ndim == 3:  # A span that ends after its sentence is never decoded, and its score is undefined.
        remaining_counts = np.concatenate([np.arange(length, 0, -1) for lengths in _BATCH for length in lengths])
        is_inside = np.arange(scores.shape[1]) < remaining_counts[:, None]
        scores = scores[is_inside]
        batched_scores = batched_scores[is_inside]
    if not are_outputs_close({"scores": batched_scores}, {"scores": scores}, _TOLERANCE):
        raise SeqtagError(
            "A sentence's scores change when it is batched with longer ones. Mask the padding before each operation "
            "that combines positions, and use no randomness or batch statistics in evaluation mode."
        )


def _check_gradients(model: Model, passages: Sequence[Passage]) -> None:
    arrays = model.build_input_arrays(passages) | {"gold": np.array(_GOLD), "unknown": np.array([], np.int64)}
    model.train().compute_loss(convert_to_tensors(arrays, torch.device("cpu"))).backward()
    for key, parameter in model.named_parameters():
        # A Hugging Face encoder may have a sentence pooler, which tagging does not use.
        if not parameter.requires_grad or key.startswith("embedder.transformer.pooler."):
            continue
        if parameter.grad is None:
            raise SeqtagError(f"The parameter {key} receives no gradient: it is unused, or an input is detached.")
        if not parameter.grad.isfinite().all():
            raise SeqtagError(f"The gradient of {key} contains NaN or infinity.")


def _check_spans(model: Model, passages: Sequence[Passage]) -> None:
    predictor = SpanPredictor(TorchBackend(model))
    results = predictor(passages)
    sentences = [sentence for passage in passages for sentence in passage]
    for sentence, mentions in zip(sentences, results, strict=True):
        for mention, score in mentions:
            if not (0 <= mention.start < mention.end <= len(sentence) and 0 <= score <= 1):
                raise SeqtagError(f"{mention} with score {score} is invalid in a sentence of {len(sentence)} tokens.")
    if predictor(passages) != results:
        raise SeqtagError("Two calls with the same input return different spans.")
    if predictor.custom_decoder is not None:
        predictor.custom_decoder(sentences[0], [], [])  # A sentence may have no candidates.


def _check_save_and_load(model: Model, passages: Sequence[Passage]) -> None:
    with TemporaryDirectory() as directory:
        save_model(model, Path(directory, "model"))
        loaded = load_model(directory)
    if not are_outputs_close(TorchBackend(loaded)(passages), TorchBackend(model)(passages), _TOLERANCE):
        raise SeqtagError("The loaded model's scores differ. Store each tensor as a parameter or a registered buffer.")


def _check_onnx_export(model: Model, passages: Sequence[Passage]) -> None:
    with TemporaryDirectory() as directory:
        save_model(model, Path(directory, "model"))
        export_model(directory, Path(directory, "onnx"))
