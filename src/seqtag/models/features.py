"""Loading a saved model's features, which convert its input to arrays. This module imports no torch."""

from functools import singledispatch
from pathlib import Path

from seqtag.features.batches import Arrays
from seqtag.features.contextual.encoder import FrozenEncoder
from seqtag.features.contextual.features import ContextualFeatures
from seqtag.features.number_features import NumberFeatures
from seqtag.features.static_vectors import StaticVectors, SubwordVectors, WordVectors
from seqtag.features.subword_features import SubwordFeatures
from seqtag.features.word_features import Vocabulary, WordFeatures
from seqtag.models.config import ArchitectureConfig, ModelConfig
from seqtag.models.embedders.config import (
    ContextualConfig,
    EmbedderConfig,
    NumbersConfig,
    SubwordConfig,
    TransformerConfig,
    VectorsConfig,
)

Features = WordFeatures | SubwordFeatures | NumberFeatures


@singledispatch
def load_features(embedder: EmbedderConfig, model_config: ModelConfig, directory: Path) -> Features:
    """Return the features of a saved model. The default is a vocabulary without pretrained vectors.

    Args:
        embedder: `model_config.embedder`, whose type selects the implementation.
        model_config: The model's config.
        directory: The model directory.
    """
    return _load_word_features(model_config, directory, None)


@load_features.register
def _load_vector_features(embedder: VectorsConfig, model_config: ModelConfig, directory: Path) -> Features:
    return _load_word_features(model_config, directory, WordVectors.from_directory(directory))


@load_features.register
def _load_subword_features(embedder: SubwordConfig, model_config: ModelConfig, directory: Path) -> Features:
    vectors = SubwordVectors.from_directory(directory, legacy=model_config.legacy_subwords)
    return _load_word_features(model_config, directory, vectors)


@load_features.register
def _load_contextual_features(embedder: ContextualConfig, model_config: ModelConfig, directory: Path) -> Features:
    return ContextualFeatures(Vocabulary.from_directory(directory), FrozenEncoder.from_directory(directory))


@load_features.register
def _load_transformer_features(embedder: TransformerConfig, model_config: ModelConfig, directory: Path) -> Features:
    return SubwordFeatures.from_directory(directory, recase=embedder.recase, legacy=model_config.legacy_subwords)


@load_features.register
def _load_number_features(embedder: NumbersConfig, model_config: ModelConfig, directory: Path) -> Features:
    return NumberFeatures(embedder.dim)


def _load_word_features(model_config: ModelConfig, directory: Path, vectors: StaticVectors | None) -> WordFeatures:
    return WordFeatures(
        conceal_words(Vocabulary.from_directory(directory), model_config.embedder, model_config.model), vectors
    )


def conceal_words(vocabulary: Vocabulary, embedder: EmbedderConfig, architecture: ArchitectureConfig) -> Vocabulary:
    """Return only as much of the training text's words as a model needs, because its directory gets shared.

    A model with no pretrained vectors keeps them, because `init_from` has no other words to build replay data from.

    Args:
        vocabulary: The vocabulary of the training text, or of a saved model.
        embedder: The `embedder` section.
        architecture: The `model` section.
    """
    if not embedder.traits.has_pretrained_vectors and not embedder.traits.has_frozen_encoder:
        return vocabulary
    if architecture.word_dim or embedder.traits.learns_vector_offsets:
        return vocabulary.hash_words()
    return Vocabulary([], vocabulary.characters)


def get_vector_table(features: Features) -> Arrays:
    """Return the frozen vectors as an input of an ONNX graph, so that a directory stores them only once.

    Args:
        features: The model's features. The result is empty if they have no pretrained vectors.
    """
    vectors = features.vectors if isinstance(features, WordFeatures) else None
    return {} if vectors is None else {"vector_table": vectors.table}
