"""Which punctuation marks a training corpus has often enough for a model to have learned them."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

import regex

EMOJI_KEY = "emoji"
# Symbols such as `%` and `&` represent words, so they are excluded.
_MARK = regex.compile(r"(?V1)[[\p{P}`]--[%‰‱％&＆#＃@＠§]]++")
_EMOJI = regex.compile(r"(?![©®™])[\p{Extended_Pictographic}\p{Regional_Indicator}]")
_PLAIN_QUOTES = str.maketrans("‘’“”", "''\"\"")
_MAX_MARK_LENGTH = 40
# A mark is learned if it reaches the minimum count, or the minimum fraction of the number of sentences.
_MIN_INNER_COUNT = 10
_MIN_INNER_FRACTION = 0.01
_MIN_FINAL_COUNT = 50
_MIN_FINAL_FRACTION = 0.03


def get_mark_key(token: str) -> str:
    """Return the key that `token` shares with its typographic variants, or "" if it is not a mark or an emoji.

    Args:
        token: Any token.
    """
    return "" if token.isalnum() else _get_prefix_key(token[:_MAX_MARK_LENGTH])


@lru_cache(maxsize=4096)
def _get_prefix_key(prefix: str) -> str:
    if _MARK.fullmatch(prefix):
        return prefix[:2].translate(_PLAIN_QUOTES)
    return EMOJI_KEY if _EMOJI.match(prefix) and not any(map(str.isalnum, prefix)) else ""


def find_final_marks(sentence: Sequence[str]) -> int:
    """Return the index at which the marks that end `sentence` start, or its length if it ends with a word.

    Args:
        sentence: The tokens of one sentence.
    """
    index = len(sentence)
    while index and get_mark_key(sentence[index - 1]):
        index -= 1
    return index


def fit_marks(sentences: Iterable[Sequence[str]]) -> tuple[frozenset[str], frozenset[str]]:
    """Return the keys of the marks that are frequent before the last word of `sentences`, and after it.

    Args:
        sentences: The tokens of each training sentence.
    """
    inner_tokens: Counter[str] = Counter()
    final_tokens: Counter[str] = Counter()
    sentence_count = 0
    for sentence in sentences:
        index = find_final_marks(sentence)
        inner_tokens.update(sentence[:index])
        final_tokens.update(sentence[index:])
        sentence_count += 1
    return (
        _select_frequent_keys(inner_tokens, min(_MIN_INNER_COUNT, _MIN_INNER_FRACTION * sentence_count)),
        _select_frequent_keys(final_tokens, min(_MIN_FINAL_COUNT, _MIN_FINAL_FRACTION * sentence_count)),
    )


def _select_frequent_keys(token_counts: Counter[str], min_count: float) -> frozenset[str]:
    key_counts: Counter[str] = Counter()
    for token, count in token_counts.items():
        key_counts[get_mark_key(token)] += count
    return frozenset(key for key, count in key_counts.items() if key and count >= min_count)
