"""The validated `embedder` section of each kind of embedder. This module imports no torch."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import msgspec

from seqtag.data.config import ConfigSection, Positive, Rate

SHAPE_DIM = 16
VECTOR_SCALE = 0.5
"""The typical magnitude of each element of a frozen vector."""


@dataclass(frozen=True)
class EmbedderTraits:
    """What other code needs to know about an embedder, without a test of its type.

    Attributes:
        reads_words: Whether a token's vector depends only on its word.
        has_word_features: Whether it takes the `model` settings of words and characters.
        has_frozen_encoder: Whether it reads the states of a frozen transformer, which training caches.
        is_numeric: Whether each token is a vector of numbers.
        has_pretrained_vectors: Whether it reads a table of pretrained word or subword vectors.
        learns_vector_offsets: Whether it fine-tunes those vectors.
        is_trainable_encoder: Whether it fine-tunes a pretrained transformer.
        learning_rate: The learning rate of its parameters, or None for `optimizer.lr`.
        input_paths: The path or hub name of each input, by config key. A name that is not resolved yet is "".
    """

    reads_words: bool = False
    has_word_features: bool = False
    has_frozen_encoder: bool = False
    is_numeric: bool = False
    has_pretrained_vectors: bool = False
    learns_vector_offsets: bool = False
    is_trainable_encoder: bool = False
    learning_rate: float | None = None
    input_paths: dict[str, str] = field(default_factory=dict)


class _EmbedderSection(ConfigSection, frozen=True, tag_field="kind"):
    @property
    def component_name(self) -> str:
        """The embedder's name in the registry."""
        return str(self.__struct_config__.tag)

    @property
    def traits(self) -> EmbedderTraits:
        """The properties that other code depends on."""
        return EmbedderTraits(reads_words=True, has_word_features=True)


def _build_vector_traits(input_paths: dict[str, str], *, frozen: bool) -> EmbedderTraits:
    return EmbedderTraits(
        reads_words=True,
        has_word_features=True,
        has_pretrained_vectors=True,
        learns_vector_offsets=not frozen,
        input_paths=input_paths,
    )


class ScratchConfig(_EmbedderSection, frozen=True, tag="scratch"):
    """Word and character vectors that are learned from the training data alone."""


class VectorsConfig(_EmbedderSection, frozen=True, tag="vectors"):
    """Pretrained word vectors from a file."""

    path: str
    encoding: str | None
    frozen: bool = True

    @property
    def traits(self) -> EmbedderTraits:
        return _build_vector_traits({"embedder.path": self.path}, frozen=self.frozen)


class SubwordConfig(_EmbedderSection, frozen=True, tag="subword"):
    """Static subword vectors from the input embedding table of a transformer."""

    name: str | None
    dim: Positive
    frozen: bool = True
    revision: str | None = None

    @property
    def traits(self) -> EmbedderTraits:
        return _build_vector_traits({"embedder.name": self.name or ""}, frozen=self.frozen)


class ContextualConfig(_EmbedderSection, frozen=True, tag="contextual"):
    """The first layers of a transformer, frozen."""

    name: str | None
    revision: str | None
    layers: Positive | None
    width: Positive
    dropout: Rate

    @property
    def traits(self) -> EmbedderTraits:
        input_paths = {"embedder.name": self.name or ""}
        return EmbedderTraits(has_word_features=True, has_frozen_encoder=True, input_paths=input_paths)


class TransformerConfig(_EmbedderSection, frozen=True, tag="transformer"):
    """A Hugging Face encoder."""

    name: str | None
    frozen: bool
    lr: Annotated[float, msgspec.Meta(gt=0)]
    pooling: Literal["first", "mean"]
    recase: bool
    revision: str | None = None
    attention_dropout: Rate | None = 0.0

    @property
    def traits(self) -> EmbedderTraits:
        input_paths = {"embedder.name": self.name or ""}
        return EmbedderTraits(is_trainable_encoder=not self.frozen, learning_rate=self.lr, input_paths=input_paths)


class NumbersConfig(_EmbedderSection, frozen=True, tag="numbers"):
    """Vectors of real numbers as input. `dim` is taken from the data."""

    dim: Positive = 1

    @property
    def traits(self) -> EmbedderTraits:
        return EmbedderTraits(is_numeric=True)


class CustomEmbedderConfig(_EmbedderSection, frozen=True, tag="custom"):
    """A user's registered embedder, and the keyword arguments of its constructor."""

    name: str
    options: dict[str, Any] = msgspec.field(default_factory=dict)

    @property
    def component_name(self) -> str:
        return self.name

    def __hash__(self) -> int:
        return hash(self.name)


EmbedderConfig = (
    ScratchConfig
    | VectorsConfig
    | SubwordConfig
    | ContextualConfig
    | TransformerConfig
    | NumbersConfig
    | CustomEmbedderConfig
)


def get_embedder_traits(embedder_config: EmbedderConfig) -> EmbedderTraits:
    """Return the properties of an embedder that other code depends on.

    Args:
        embedder_config: The `embedder` section of a run or a model.
    """
    return embedder_config.traits
