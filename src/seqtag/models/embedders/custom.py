"""The adapter for a user's registered embedder."""

from collections.abc import Mapping, Sequence

from torch import Tensor
from typing_extensions import override

from seqtag.features.word_features import WordFeatures
from seqtag.models.config import ArchitectureConfig
from seqtag.models.embedders.config import CustomEmbedderConfig
from seqtag.models.embedders.word import WordEmbedder
from seqtag.models.padding import call_user_module, check_module, check_output_shape, get_output_dim, pad_sequences
from seqtag.models.registry import build_component

MAX_WORD_LENGTH = 64
"""The number of a word's characters that the user's module receives. It bounds the size of the padded batch."""


class CustomEmbedder(WordEmbedder):
    """Calls the user's module as `module(word_ids, character_ids)`, once for each batch of distinct words.

    `word_ids` has shape (words,), where 0 is the unknown word. `character_ids` has shape (words, characters), where
    0 is padding and 1 the unknown character. seqtag computes both, so an ONNX export needs none of the user's code.
    """

    def __init__(self, features: WordFeatures, config: CustomEmbedderConfig, architecture: ArchitectureConfig) -> None:
        super().__init__(features, config, architecture)
        vocabulary = features.vocabulary
        sizes = {"word_count": len(vocabulary.words) + 1, "character_count": len(vocabulary.characters) + 2}
        self.module = check_module(build_component("embedder", config.name, sizes, config.options))
        self.output_dim = get_output_dim(self.module)

    @override
    def embed_words(self, batch: Mapping[str, Tensor]) -> Tensor:
        word_ids = self._apply_word_dropout(batch["word_ids"][:, None])[:, 0]
        character_counts = batch["character_counts"].cpu()
        max_length = character_counts.max().clamp(1, MAX_WORD_LENGTH)
        character_ids = pad_sequences(batch["characters"][:, None] + 1, character_counts, max_length)[:, :, 0]
        embeddings: Tensor = call_user_module(self.module, word_ids, character_ids)
        check_output_shape(self.module, embeddings, (word_ids.shape[0], self.output_dim), "(words, output_dim)")
        return embeddings

    @override
    def get_axis_entries(self, weight_key: str) -> list[Sequence[object]]:
        vocabulary = self.features.vocabulary
        return [[None, *vocabulary.words], ["padding", None, *vocabulary.characters]]
