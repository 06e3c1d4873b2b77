"""A complete model: embedder, encoder, document memory and head.

Between the components a batch is packed: the tokens of all sentences are concatenated, and `lengths` delimits them.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self, cast

import msgspec
import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.core.records import Passage
from seqtag.features.batches import Arrays
from seqtag.features.static_vectors import StaticVectors
from seqtag.features.token_features import TokenFeatures
from seqtag.models.config import ModelConfig
from seqtag.models.decoding import build_chain_tags
from seqtag.models.embedders.config import EmbedderConfig
from seqtag.models.embedders.custom import CustomEmbedder
from seqtag.models.embedders.protocol import Embedder
from seqtag.models.encoders.custom import CustomEncoder
from seqtag.models.encoders.protocol import Encoder, WordStates
from seqtag.models.features import load_features
from seqtag.models.heads.casing import CasingHead
from seqtag.models.heads.chain import CustomHead
from seqtag.models.heads.intent import IntentHead
from seqtag.models.heads.protocol import AuxiliaryHead, Head, append_memory
from seqtag.models.outputs import CASING_SCORES, INTENT_SCORES, SCORES
from seqtag.models.registry import build_component, get_component, is_built_in
from seqtag.nn.blocks import get_collated_block
from seqtag.nn.dense import clear_layout_cache
from seqtag.nn.dropout import LockedDropout
from seqtag.nn.packed_sequences import get_row_indices
from seqtag.nn.recurrent import Recurrent


class Model(nn.Module):
    """The network. Its outputs are a dict, with the head's "scores" and one entry for each auxiliary head.

    Args:
        model_config: The components and their options.
        embedder: The embedder, which is built first because it depends on the data or on saved files.
    """

    def __init__(self, model_config: ModelConfig, embedder: Embedder) -> None:
        super().__init__()
        architecture = model_config.model
        self.model_config = model_config
        self.embedder = embedder
        self.token_features = TokenFeatures(model_config.features, word_boundaries=architecture.word_boundaries)
        self.feature_vectors = nn.ModuleList(
            nn.Embedding(value_count, architecture.feature_dim) for value_count in self.token_features.sizes
        )
        embedding_dim = embedder.output_dim + len(self.feature_vectors) * architecture.feature_dim
        frozen_dim = 0 if self.feature_vectors else embedder.frozen_dim
        self.encoder = _build_encoder(model_config, embedding_dim, embedder.spelling_columns, frozen_dim)
        # A fine-tuned transformer needs no document memory: it reads the neighbouring sentences itself.
        self.has_memory = architecture.context > 0 and model_config.embedder.traits.has_word_features
        self.dropout = LockedDropout(architecture.dropout)
        state_dim = 2 * self.encoder.output_dim if self.has_memory else self.encoder.output_dim
        self.head = _build_head(model_config, state_dim)
        self.auxiliary_heads = nn.ModuleDict(_build_auxiliary_heads(model_config, self.encoder.output_dim))

    @classmethod
    def build_for_training(cls, model_config: ModelConfig, tokens: list[str], vectors: StaticVectors | None) -> Self:
        """Return a new model.

        Args:
            model_config: The components and their options.
            tokens: All training tokens, from which the vocabulary is built.
            vectors: The pretrained vectors that the embedder's config names, if any.
        """
        config = model_config.embedder
        embedder = _get_embedder_class(config).build_for_training(config, model_config.model, tokens, vectors)
        return cls(model_config, embedder)

    @classmethod
    def build_from_directory(cls, model_config: ModelConfig, directory: Path) -> Self:
        """Return the model of a model directory, before its weights are loaded.

        Args:
            model_config: The directory's config.
            directory: The model directory.
        """
        config = model_config.embedder
        features = load_features(config, model_config, directory)
        embedder = _get_embedder_class(config).build_from_directory(config, model_config.model, features, directory)
        return cls(model_config, embedder)

    def prepare_inference(self) -> None:
        """Rebuild the weight layouts that the CPU kernels cache. Call it after the weights change."""
        clear_layout_cache()
        self.embedder.select_runtime()
        for layer in self.modules():
            if isinstance(layer, Recurrent):
                layer.prepare_inference()

    def build_input_arrays(self, passages: Sequence[Passage]) -> Arrays:
        """Return the inputs of `forward`, as NumPy arrays.

        Args:
            passages: The tokens of each sentence of each passage.
        """
        arrays: Arrays = self.embedder.features(passages) | self.token_features(passages)
        return arrays

    @override
    def forward(self, batch: Mapping[str, Tensor], layers: list[Tensor] | None = None) -> dict[str, Tensor]:
        """Return the named outputs. "scores" has shape (tokens, tags) or (tokens, max_width, outputs).

        Args:
            batch: The result of `arrays`, as tensors.
            layers: If given, the output of each recurrent layer is appended to it.
        """
        table, word_indices = self.embedder(batch)
        if self.feature_vectors:
            columns = [table.index_select(0, word_indices)]
            for index, embedding in enumerate(self.feature_vectors):
                columns.append(embedding(batch["features"][index]).to(table.dtype))
            table = torch.cat(columns, dim=1)
            word_indices = get_row_indices(word_indices)
        return self.compute_outputs(self.encoder.encode_words(table), word_indices, batch, layers)

    def compute_outputs(
        self, words: WordStates, word_indices: Tensor, batch: Mapping[str, Tensor], layers: list[Tensor] | None = None
    ) -> dict[str, Tensor]:
        """Run the part of `forward` that depends on a word's context.

        Args:
            words: The result of `Encoder.encode_words`, possibly from a cache.
            word_indices: Shape (tokens,): each token's row in `words`.
            batch: Has "lengths" and, for a model with document memory, "repeats".
            layers: If given, the output of each recurrent layer is appended to it.
        """
        lengths = batch["lengths"]
        states = self.encoder(words, word_indices, lengths, layers, get_collated_block(batch))
        outputs = {name: head(self.dropout(states, lengths), lengths) for name, head in self.auxiliary_heads.items()}
        if self.has_memory and not self.training:
            return {SCORES: self.head.score_with_memory(states, lengths, batch["repeats"]), **outputs}
        if self.has_memory:
            states = append_memory(states, batch["repeats"])
        return {SCORES: self.head(self.dropout(states, lengths), lengths), **outputs}

    def compute_loss(self, batch: Mapping[str, Tensor], layers: list[Tensor] | None = None) -> Tensor:
        """Return the loss, summed over the batch.

        Args:
            batch: The inputs of `forward`, and the annotation. "gold", shape (mentions, 4), has each mention's
                sentence index, start, end and label id. "unknown" has the index of each unannotated token.
                `BatchTensors.to` gives each tensor its device.
            layers: If given, the output of each recurrent layer is appended to it.
        """
        outputs = self(batch, layers)
        loss = self.head.compute_loss(outputs[SCORES], batch)
        for name, head in self.auxiliary_heads.items():
            loss = loss + cast(AuxiliaryHead, head).compute_loss(outputs[name], batch)
        return loss


def _get_embedder_class(config: EmbedderConfig) -> Any:
    name = config.component_name
    return get_component("embedder", name) if is_built_in("embedder", name) else CustomEmbedder


def _build_encoder(
    model_config: ModelConfig, input_dim: int, spelling_columns: slice | None, frozen_dim: int
) -> Encoder:
    architecture = model_config.model
    name = model_config.encoder.name
    input_dropout = architecture.dropout if architecture.input_dropout is None else architecture.input_dropout
    supplied: dict[str, Any] = {"input_dim": input_dim}
    if not is_built_in("encoder", name):
        return CustomEncoder(build_component("encoder", name, supplied, model_config.encoder.options), input_dropout)
    supplied |= msgspec.structs.asdict(architecture)
    supplied |= {"input_dropout": input_dropout, "spelling_columns": spelling_columns, "frozen_dim": frozen_dim}
    encoder: Encoder = build_component("encoder", name, supplied, model_config.encoder.options)
    return encoder


def _build_auxiliary_heads(model_config: ModelConfig, input_dim: int) -> dict[str, AuxiliaryHead]:
    """Return each auxiliary head that `model_config` needs, by the name of its output."""
    heads: dict[str, AuxiliaryHead] = {}
    if model_config.intents:
        heads[INTENT_SCORES] = IntentHead(input_dim, model_config.intents)
    if model_config.true_caser is not None:
        heads[CASING_SCORES] = CasingHead(input_dim)
    return heads


def _build_head(model_config: ModelConfig, input_dim: int) -> Head:
    architecture = model_config.model
    supplied: dict[str, Any] = {"input_dim": input_dim}
    if model_config.head is not None:
        tags = build_chain_tags(model_config)
        supplied["tag_count"] = len(tags.names)
        module = build_component("head", model_config.head.name, supplied, model_config.head.options)
        return CustomHead(module, tags, output=architecture.output)
    supplied |= {**msgspec.structs.asdict(architecture), "labels": model_config.labels}
    if architecture.head_traits.structure == "chain":
        supplied["tags"] = build_chain_tags(model_config)
    head: Head = build_component("head", architecture.head, supplied, {})
    return head
