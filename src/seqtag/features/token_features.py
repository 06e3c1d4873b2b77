"""Inputs that depend on a token's context: feature columns, and its position in a Chinese word."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import cast

import numpy as np

from seqtag.core.records import Passage, Token
from seqtag.features.batches import Arrays
from seqtag.features.word_features import UNKNOWN_ID

_WORD_POSITION_COUNT = 4


def collect_feature_values(tokens: Iterable[str], column_count: int) -> tuple[tuple[str, ...], ...]:
    """Return each column's values that occur at least twice. Other values map to, and so train, the unknown id.

    Args:
        tokens: The training tokens, as `Token` objects.
        column_count: The number of feature columns.
    """
    counts = [Counter(cast(Token, token).features[column] for token in tokens) for column in range(column_count)]
    return tuple(tuple(sorted(value for value, count in value_counts.items() if count > 1)) for value_counts in counts)


class TokenFeatures:
    """Converts passages to `features` (column_count, token_count). `sizes` has each column's number of ids."""

    def __init__(self, values: Sequence[Sequence[str]], *, word_boundaries: bool) -> None:
        self.word_boundaries = word_boundaries
        self._ids = [{value: index for index, value in enumerate(column, UNKNOWN_ID + 1)} for column in values]
        self.sizes = [len(column) + 1 for column in values]
        if word_boundaries:
            self.sizes.append(_WORD_POSITION_COUNT)

    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        if not self.sizes:
            return {}
        sentences = [sentence for passage in passages for sentence in passage]
        columns = [
            [ids.get(cast(Token, token).features[column], UNKNOWN_ID) for sentence in sentences for token in sentence]
            for column, ids in enumerate(self._ids)
        ]
        if self.word_boundaries:
            columns.append([position for sentence in sentences for position in compute_word_boundaries(sentence)])
        return {"features": np.array(columns, np.int64)}


def compute_word_boundaries(tokens: Sequence[str]) -> list[int]:
    """Return each token's position in a jieba word: inside (0), last (1), first (2) or the entire word (3).

    Args:
        tokens: The tokens of one sentence.
    """
    import rjieba

    # A lone surrogate, which rjieba rejects, becomes one `?`.
    boundaries = set(accumulate(map(len, rjieba.cut("".join(tokens).encode(errors="replace").decode())), initial=0))
    is_boundary = [offset in boundaries for offset in accumulate(map(len, tokens), initial=0)]
    return [2 * begins + ends for begins, ends in pairwise(is_boundary)]
