"""Converting the first layers of a Hugging Face encoder to int8 weights, without the `transformers` library."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.features.batches import Arrays
from seqtag.features.contextual.checkpoint import Checkpoint, open_checkpoint
from seqtag.features.contextual.encoder import FrozenEncoder
from seqtag.features.contextual.layers import EncoderShape, run_encoder
from seqtag.features.hub import get_model_file
from seqtag.features.saved_files import read_json
from seqtag.features.subword_features import SpecialTokenConfig, SubwordFeatures
from seqtag.features.subwords import TOKENIZER_FILE, Subwords
from seqtag.nn.frozen_encoder import TorchOperations

MAX_WEIGHT = 63
"""Without VNNI, a CPU adds two products of an activation and a weight in int16, which 2 * 255 * 63 cannot overflow."""

_MAX_ROW_LENGTH = 512
_CALIBRATION_SHAPE = (16, 32)


class _LayerKeys(NamedTuple):
    prefix: str
    attention: tuple[str, str, str]
    mixing: str
    mixing_norm: str
    expansion: str
    contraction: str
    contraction_norm: str


_BERT_KEYS = _LayerKeys(
    "encoder.layer",
    ("attention.self.query", "attention.self.key", "attention.self.value"),
    "attention.output.dense",
    "attention.output.LayerNorm",
    "intermediate.dense",
    "output.dense",
    "output.LayerNorm",
)
_DISTILBERT_KEYS = _LayerKeys(
    "transformer.layer",
    ("attention.q_lin", "attention.k_lin", "attention.v_lin"),
    "attention.out_lin",
    "sa_layer_norm",
    "ffn.lin1",
    "ffn.lin2",
    "output_layer_norm",
)
_ROBERTA_TYPES = ("roberta", "xlm-roberta", "camembert")
_MODEL_TYPES = ("bert", "distilbert", "electra", *_ROBERTA_TYPES)
_DISTILBERT_NAMES = {
    "n_layers": "num_hidden_layers",
    "dim": "hidden_size",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}


class PretrainedConfig(msgspec.Struct):
    """The keys of a `config.json` that determine the encoder, with the defaults of `transformers`."""

    model_type: str
    num_hidden_layers: int = 12
    hidden_size: int = 768
    num_attention_heads: int = 12
    hidden_act: str = "gelu"
    layer_norm_eps: float = 1e-12
    pad_token_id: int | None = None
    position_embedding_type: str = "absolute"
    embedding_size: int | None = None
    is_decoder: bool = False


def read_pretrained_config(name: str, revision: str | None) -> PretrainedConfig:
    """Return a model's config, or raise if its architecture is not supported.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The commit on the hub.
    """
    fields = read_json(get_model_file(name, "config.json", revision), dict[str, Any])
    advice = "Set another embedder.name, or use embedder=transformer, which runs any encoder."
    if (model_type := fields.get("model_type")) not in _MODEL_TYPES:
        raise SeqtagError(
            f"embedder=contextual reads models of type {', '.join(_MODEL_TYPES)}, and {name} is {model_type}. {advice}"
        )
    try:
        config = msgspec.convert({_DISTILBERT_NAMES.get(key, key): fields[key] for key in fields}, PretrainedConfig)
    except msgspec.ValidationError as error:
        raise SeqtagError(f"embedder.name: config.json of {name} is invalid: {error}.") from None
    required_values = {"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": False}
    if config.embedding_size is not None:
        required_values["embedding_size"] = config.hidden_size
    for key, expected in required_values.items():
        if (actual := getattr(config, key)) != expected:
            raise SeqtagError(f"embedder=contextual needs {key}={expected}, and {name} has {actual}. {advice}")
    return config


def convert_encoder(name: str, revision: str | None, layer_count: int) -> FrozenEncoder:
    """Return the first layers of a model, quantized.

    Args:
        name: The model's name on the hub, or its directory.
        revision: The commit on the hub.
        layer_count: The number of layers to keep.
    """
    config = read_pretrained_config(name, revision)
    if layer_count > config.num_hidden_layers:
        raise SeqtagError(f"embedder.layers={layer_count} exceeds the {config.num_hidden_layers} layers of {name}.")
    subwords = Subwords.from_directory(get_model_file(name, TOKENIZER_FILE, revision).parent)
    shape = EncoderShape(layer_count, config.hidden_size, config.num_attention_heads, config.layer_norm_eps)
    with open_checkpoint(name, revision) as checkpoint:
        weights = _read_weights(checkpoint, config, layer_count)
    subwords.check_vocabulary_size(len(weights["subwords.weight"]))
    special_tokens = _get_special_tokens(subwords, name, min(len(weights["positions"]), _MAX_ROW_LENGTH))
    weights["positions"] = weights["positions"][: special_tokens.longest]
    _calibrate_weights(weights, shape, special_tokens)
    for key in [key for key in weights if key.endswith(".weight")]:
        prefix = key.removesuffix(".weight")
        axis, limit = (1, 127) if prefix == "subwords" else (0, MAX_WEIGHT)
        weights[key], weights[f"{prefix}.scale"] = _quantize_matrix(weights[key], axis, limit)
    return FrozenEncoder(weights, shape, SubwordFeatures(subwords, special_tokens, recase=True))


def _read_weights(checkpoint: Checkpoint, config: PretrainedConfig, layer_count: int) -> Arrays:
    """Return the float32 weights. A matrix has shape (inputs, outputs)."""
    keys = _DISTILBERT_KEYS if config.model_type == "distilbert" else _BERT_KEYS
    positions = checkpoint.read_tensor("embeddings.position_embeddings.weight")
    if config.model_type in _ROBERTA_TYPES:  # They count positions from after the padding id.
        positions = positions[(1 if config.pad_token_id is None else config.pad_token_id) + 1 :]
    if (token_types := checkpoint.find_tensor("embeddings.token_type_embeddings.weight")) is not None:
        positions = positions + token_types[0]
    weights = {"subwords.weight": checkpoint.read_tensor("embeddings.word_embeddings.weight"), "positions": positions}
    norm_keys = {"embeddings": "embeddings.LayerNorm"}
    for index in range(layer_count):
        prefix = f"{keys.prefix}.{index}"
        norm_keys[f"{index}.mixing"] = f"{prefix}.{keys.mixing_norm}"
        norm_keys[f"{index}.contraction"] = f"{prefix}.{keys.contraction_norm}"
        linear_keys = {
            "attention": keys.attention,
            "mixing": [keys.mixing],
            "expansion": [keys.expansion],
            "contraction": [keys.contraction],
        }
        for name, parts in linear_keys.items():
            for kind in ("weight", "bias"):
                tensors = [checkpoint.read_tensor(f"{prefix}.{part}.{kind}") for part in parts]
                weights[f"{index}.{name}.{kind}"] = np.concatenate(tensors).T
    for name, key in norm_keys.items():
        weights[f"{name}.gain"] = checkpoint.read_tensor(f"{key}.weight")
        weights[f"{name}.shift"] = checkpoint.read_tensor(f"{key}.bias")
    return weights


def _get_special_tokens(subwords: Subwords, name: str, row_length: int) -> SpecialTokenConfig:
    for tokens in (("<s>", "</s>", "<unk>", "<pad>"), ("[CLS]", "[SEP]", "[UNK]", "[PAD]")):
        opening, closing, unknown, padding = map(subwords.find_special_id, tokens)
        if opening is not None and closing is not None and unknown is not None:
            return SpecialTokenConfig([opening], [closing], unknown, padding or 0, row_length)
    raise SeqtagError(f"embedder.name: the tokenizer of {name} has neither BERT's special tokens nor RoBERTa's.")


class _RecordingOperations(TorchOperations):
    """Keeps the input of each matrix product."""

    def __init__(self, weights: Mapping[str, Tensor], shape: EncoderShape, lengths: Tensor) -> None:
        super().__init__(weights, shape, lengths)
        self.inputs: dict[str, Tensor] = {}

    @override
    def apply_linear(self, inputs: Tensor, name: str) -> Tensor:
        self.inputs[name] = inputs
        return super().apply_linear(inputs, name)


def _calibrate_weights(weights: Arrays, shape: EncoderShape, special_tokens: SpecialTokenConfig) -> None:
    """Measure each channel on random subwords, so that the result holds nothing of a user's text.

    A layer norm's output has a few very large channels, which would take most of the int8 range. Each channel is
    therefore centred, and its magnitude is divided evenly between the input and the matrix (Xiao et al. 2023).
    """
    row_count, length = _CALIBRATION_SHAPE
    length = min(length, special_tokens.longest)
    ids = np.random.default_rng(0).integers(len(weights["subwords.weight"]), size=(row_count, length))
    ids[:, :1] = special_tokens.opening
    ids[:, -1:] = special_tokens.closing
    embeddings = weights["subwords.weight"][ids] + weights["positions"][:length]
    tensors = {key: torch.from_numpy(array) for key, array in weights.items()}
    operations = _RecordingOperations(tensors, shape, torch.full((row_count,), length))
    outputs = run_encoder(operations, torch.from_numpy(embeddings).flatten(0, 1), shape)

    def measure_channels(states: Tensor) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        values = states.numpy().reshape(row_count, length, -1)[:, 1:-1]
        return values.mean((0, 1)), values.std((0, 1)) + 1e-6

    weights["outputs.mean"], weights["outputs.deviation"] = map(
        np.stack, zip(*map(measure_channels, outputs), strict=True)
    )
    for name, inputs in operations.inputs.items():
        if name.endswith((".attention", ".expansion")):
            mean, deviation = measure_channels(inputs)
            matrix = weights[f"{name}.weight"]
            gain = np.sqrt((np.sqrt(np.square(matrix).mean(1)) + 1e-6) / deviation)
            weights[f"{name}.bias"] = weights[f"{name}.bias"] + mean @ matrix
            weights[f"{name}.weight"] = matrix / gain[:, None]
            weights[f"{name}.input_gain"] = gain
            weights[f"{name}.input_shift"] = -mean * gain


def _quantize_matrix(
    matrix: NDArray[np.float32], axis: int, limit: int
) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Return the integers, and one scale for each slice along `axis`. `matrix` is overwritten, as it can be 1 GB."""
    scales = np.maximum(np.maximum(matrix.max(axis), -matrix.min(axis)), 1e-12) / limit
    matrix /= np.expand_dims(scales, axis)
    return np.rint(matrix, out=matrix).astype(np.int8, order="C"), scales
