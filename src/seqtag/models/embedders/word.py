"""The word-level embedders, in which a token's vector depends only on its word."""

import logging
from abc import abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

import torch
from torch import Tensor, nn
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.features.static_vectors import StaticVectors, WordVectors
from seqtag.features.word_features import SHAPE_COUNT, UNKNOWN_ID, Vocabulary, WordFeatures, normalize_spelling
from seqtag.models.config import ArchitectureConfig
from seqtag.models.embedders.config import SHAPE_DIM, VECTOR_SCALE, EmbedderConfig
from seqtag.models.embedders.protocol import Embedder
from seqtag.models.features import conceal_words
from seqtag.nn.characters import CharacterCNN, CharacterRNN
from seqtag.nn.pooling import pool_segments
from seqtag.nn.recurrent import Recurrent

log = logging.getLogger(__name__)


class WordEmbedder(Embedder):
    """The base class, which holds the vocabulary. A subclass computes the vector of each distinct word.

    Args:
        features: The vocabulary and the pretrained vectors.
        config: The `embedder` section.
        architecture: The `model` section.
    """

    features: WordFeatures

    def __init__(self, features: WordFeatures, config: EmbedderConfig, architecture: ArchitectureConfig) -> None:
        super().__init__()
        self.features = features
        self.config = config
        self.word_dropout = architecture.word_dropout

    @classmethod
    @override
    def build_for_training(
        cls, config: EmbedderConfig, architecture: ArchitectureConfig, tokens: list[str], vectors: StaticVectors | None
    ) -> Self:
        vocabulary = conceal_words(Vocabulary.from_tokens(tokens), config, architecture)
        return cls(cls._build_features(config, vocabulary, vectors), config, architecture)

    @classmethod
    def _build_features(
        cls, config: EmbedderConfig, vocabulary: Vocabulary, vectors: StaticVectors | None
    ) -> WordFeatures:
        return WordFeatures(vocabulary, vectors)

    @classmethod
    @override
    def build_from_directory(
        cls, config: EmbedderConfig, architecture: ArchitectureConfig, features: WordFeatures, directory: Path
    ) -> Self:
        return cls(features, config, architecture)

    @override
    def save_files(self, directory: Path) -> None:
        self.features.save_files(directory)

    @override
    def expand_vocabulary(self, architecture: ArchitectureConfig, tokens: list[str]) -> Self:
        old = self.features.vocabulary
        new = conceal_words(Vocabulary.from_tokens(tokens), self.config, architecture)
        words = list(dict.fromkeys([*old.words, *new.words]))
        characters = list(dict.fromkeys([*old.characters, *new.characters]))
        features = self.features.replace_vocabulary(Vocabulary(words, characters, old.is_hashed))
        return type(self)(features, self.config, architecture)

    @override
    def forward(self, batch: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        return self.embed_words(batch), batch["words"]

    @abstractmethod
    def embed_words(self, batch: Mapping[str, Tensor]) -> Tensor:
        """Return the vector of each distinct word, shape (words, output_dim).

        Args:
            batch: The arrays of `WordFeatures` that are indexed by distinct word, as tensors.
        """

    def _apply_word_dropout(self, rows: Tensor) -> Tensor:
        """Zero random rows in training, so that the model learns to tag unknown words, whose id and vector are 0."""
        return rows * (torch.rand(len(rows), 1, device=rows.device) >= self.word_dropout) if self.training else rows


class CompositeWordEmbedder(WordEmbedder):
    """`scratch`, `vectors` and `subword`: a word's shape, learned, character and pretrained vectors, each optional."""

    vectors: Tensor | None

    def __init__(self, features: WordFeatures, config: EmbedderConfig, architecture: ArchitectureConfig) -> None:
        super().__init__(features, config, architecture)
        word_count = len(features.vocabulary.words) + 1
        self.shapes = nn.Embedding(SHAPE_COUNT, SHAPE_DIM) if architecture.shapes else None
        self.words = None
        self.offsets = None
        self.characters = _build_character_layer(len(features.vocabulary.characters) + 1, architecture)
        self.output_dim = architecture.word_dim + (SHAPE_DIM if architecture.shapes else 0)
        if architecture.word_dim:
            self.words = nn.Embedding(word_count, architecture.word_dim)
            nn.init.normal_(self.words.weight, std=0.1)
        if self.characters is not None:
            self.spelling_columns = slice(self.output_dim, self.output_dim + self.characters.output_dim)
            self.output_dim = self.spelling_columns.stop
        # The features save the table, which keeps it out of the state dict.
        table = None if features.vectors is None else torch.from_numpy(features.vectors.table)
        self.register_buffer("vectors", table, persistent=False)
        if table is not None:
            self.output_dim += table.shape[1]
            # The table may be a hundred times the training vocabulary, so only the differences are parameters.
            if config.traits.learns_vector_offsets:
                self.offsets = nn.Embedding(word_count, table.shape[1], UNKNOWN_ID)
                nn.init.zeros_(self.offsets.weight)
            else:
                self.frozen_dim = table.shape[1]

    @classmethod
    @override
    def build_for_training(
        cls, config: EmbedderConfig, architecture: ArchitectureConfig, tokens: list[str], vectors: StaticVectors | None
    ) -> Self:
        if isinstance(vectors, WordVectors):
            _report_coverage(vectors, tokens, config.traits.input_paths["embedder.path"])
        embedder = super().build_for_training(config, architecture, tokens, vectors)
        if architecture.char_vectors is not None:
            embedder._load_character_vectors(architecture.char_vectors)
        return embedder

    @override
    def embed_words(self, batch: Mapping[str, Tensor]) -> Tensor:
        parts = [] if self.shapes is None else [self.shapes(batch["shapes"])]
        if self.words is not None:
            parts.append(self.words(self._apply_word_dropout(batch["word_ids"][:, None])[:, 0]))
        if self.characters is not None:
            parts.append(self.characters(batch["characters"], batch["character_counts"]))
        if self.vectors is not None:
            table = batch.get("vector_table", self.vectors)
            vectors = pool_segments(table, batch["vector_rows"], batch["vector_counts"], "mean").float()
            vectors = vectors * (VECTOR_SCALE * self.vectors.shape[1] ** 0.5)
            if self.offsets is not None:
                vectors = vectors + self.offsets(batch["word_ids"])
            parts.append(self._apply_word_dropout(vectors))
        embeddings = torch.cat(parts, dim=1)
        if torch.is_autocast_enabled(embeddings.device.type):
            embeddings = embeddings.to(torch.get_autocast_dtype(embeddings.device.type))
        return embeddings

    @override
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        vocabulary = self.features.vocabulary
        if not weight_key.startswith("characters."):
            return [[None, *vocabulary.words]]
        # Only the CNN has a row for the word boundary.
        return [[None, *vocabulary.characters], [None, *vocabulary.characters, "word boundary"]]

    def _load_character_vectors(self, path: str) -> None:
        assert self.characters is not None
        vectors = WordVectors.from_file(Path(path).expanduser())
        weight = self.characters.embedding.weight.data
        alphabet = self.features.vocabulary.characters
        dim = vectors.table.shape[1]
        if dim != weight.shape[1]:
            raise SeqtagError(f"model.char_vectors: {path} has vectors of {dim} numbers. Add model.char_dim={dim}.")
        _report_coverage(vectors, alphabet, path)
        for character_id, rows in enumerate(vectors.find_vector_rows(alphabet), UNKNOWN_ID + 1):
            if rows:
                weight[character_id] = torch.from_numpy(vectors.table[rows[0]]) * dim**0.5


def _build_character_layer(alphabet_size: int, architecture: ArchitectureConfig) -> CharacterCNN | CharacterRNN | None:
    dim = architecture.char_dim
    output_dim = architecture.char_filters
    if architecture.chars == "cnn":
        return CharacterCNN(alphabet_size=alphabet_size, dim=dim, filters=output_dim, width=architecture.char_width)
    if architecture.chars == "rnn":
        reader = Recurrent(
            input_dim=dim,
            hidden_size=(output_dim + 1) // 2,
            cell=architecture.cell,
            weight_dropout=architecture.recurrent_dropout,
        )
        return CharacterRNN(alphabet_size=alphabet_size, dim=dim, reader=reader)
    return None


def _report_coverage(vectors: WordVectors, tokens: list[str], path: str) -> None:
    counts = Counter(map(normalize_spelling, tokens))
    covered_count = sum(
        count for count, rows in zip(counts.values(), vectors.find_vector_rows(list(counts)), strict=True) if rows
    )
    coverage = covered_count / max(len(tokens), 1)
    level = logging.INFO if coverage > 0.5 else logging.WARNING
    log.log(level, "%s: %d vectors, which cover %.1f%% of the training tokens", path, len(vectors.keys), 100 * coverage)
