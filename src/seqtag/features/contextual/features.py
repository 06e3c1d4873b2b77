"""The input arrays of the contextual embedder."""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import accumulate, chain
from pathlib import Path

import numpy as np
from typing_extensions import override

from seqtag.core.records import Passage, count_tokens
from seqtag.features.batches import Arrays
from seqtag.features.contextual.cache import get_feature_cache
from seqtag.features.contextual.encoder import FrozenEncoder, States
from seqtag.features.word_features import Vocabulary, WordFeatures


class ContextualFeatures(WordFeatures):
    """Adds `states`, of shape (token_count, hidden_size), to the arrays of `WordFeatures`.

    Args:
        vocabulary: The words and characters of the optional learned vectors.
        encoder: Computes the states.

    Attributes:
        cache_directory: The argument of `get_feature_cache`. It is None outside training, so tagging stores nothing.
    """

    def __init__(self, vocabulary: Vocabulary, encoder: FrozenEncoder) -> None:
        super().__init__(vocabulary, None)
        self.encoder = encoder
        self.cache_directory: str | None = None

    @override
    def iterate_pretrained_words(self) -> Iterator[str]:
        return self.encoder.tokenizer.subwords.iterate_words()

    @override
    def replace_vocabulary(self, vocabulary: Vocabulary) -> "ContextualFeatures":
        return ContextualFeatures(vocabulary, self.encoder)

    @override
    def save_files(self, directory: Path) -> None:
        super().save_files(directory)
        self.encoder.save_files(directory)

    @override
    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        return super().__call__(passages) | {"states": self.get_states(passages)}

    def get_states(self, passages: Sequence[Passage]) -> States:
        """Return the encoder's states. If there is a cache, compute only those that it does not have.

        Args:
            passages: Sentences of words that the encoder reads together.
        """
        if self.cache_directory is None:
            return self.encoder.compute_states(passages)
        cache = get_feature_cache(self.cache_directory)
        prefix = self.encoder.checksum + self.encoder.runtime.name.encode()
        keys = [
            hashlib.sha256(prefix + ascii(list(map(str, chain.from_iterable(passage)))).encode()).digest()
            for passage in passages
        ]
        values = cache.read_values(keys)
        if missing := {key: passage for key, passage in zip(keys, passages, strict=True) if key not in values}:
            states = self.encoder.compute_states(list(missing.values()))
            parts = np.split(states, list(accumulate(map(count_tokens, missing.values())))[:-1])
            new_values = {key: part.tobytes() for key, part in zip(missing, parts, strict=True)}
            cache.write_values(new_values)
            values |= new_values
        content = bytearray().join(map(values.__getitem__, keys))
        return np.frombuffer(content, np.float16).reshape(-1, self.encoder.shape.hidden_size)
