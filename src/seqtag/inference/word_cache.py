"""A bounded cache of what a model computes from a word alone."""

from collections.abc import Callable, Sequence
from itertools import filterfalse

import numpy as np

from seqtag.kernels.jit import Ints
from seqtag.models.config import ModelConfig

MAX_WORDS = 16_384  # 100 MB with embedder=subword
_MAX_CHARACTERS = 1_000_000


def can_cache_words(model_config: ModelConfig) -> bool:
    """Return whether a token's vector depends only on its word, and the cache can hold the words of any window.

    Args:
        model_config: The model's config.
    """
    architecture = model_config.model
    has_token_features = bool(model_config.features) or architecture.word_boundaries
    return model_config.embedder.traits.reads_words and not has_token_features and architecture.window <= MAX_WORDS


class WordCache:
    """Assigns words to the rows of a backend's table of `MAX_WORDS` rows.

    A full cache is cleared: frequent words return at once, and eviction needs no bookkeeping.

    Attributes:
        key_ids: For each row, an id of the word's vocabulary key.
    """

    def __init__(self) -> None:
        self.key_ids = np.zeros(MAX_WORDS, np.int64)
        self._clear_entries()

    def get_rows(self, tokens: Sequence[str], fill_rows: Callable[[list[str], slice], Sequence[str]]) -> Ints:
        """Return each token's row. The rows are valid until the next call.

        Args:
            tokens: The tokens of one batch.
            fill_rows: Writes the states of new words to a range of the table's rows. It returns their vocabulary
                keys, which are the same for every casing.
        """
        if missing := list(dict.fromkeys(filterfalse(self.row_by_word.__contains__, tokens))):
            if len(self.row_by_word) + len(missing) > MAX_WORDS or self.character_count > _MAX_CHARACTERS:
                self._clear_entries()
                missing = list(dict.fromkeys(tokens))
            rows = range(len(self.row_by_word), len(self.row_by_word) + len(missing))
            keys = fill_rows(missing, slice(rows.start, rows.stop))
            self.key_ids[rows.start : rows.stop] = list(map(self.id_by_key.setdefault, keys, rows))
            self.row_by_word.update(zip(missing, rows, strict=True))
            self.character_count += sum(map(len, missing))
        return np.fromiter(map(self.row_by_word.__getitem__, tokens), np.int64, len(tokens))

    def _clear_entries(self) -> None:
        self.row_by_word: dict[str, int] = {}
        self.id_by_key: dict[str, int] = {}
        self.character_count = 0
