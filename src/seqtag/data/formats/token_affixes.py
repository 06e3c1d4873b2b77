"""Removing what some corpora and applications add to their tokens, and raw text does not have."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

# An emoji, or the replacement characters of a corrupted one, may be several code points.
_POSITION_SUFFIX = re.compile(r"(.\D*)(\d\d?)", re.DOTALL)
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(?:-[a-z]+)*:")
_QUOTED_CELL = re.compile(r'"((?:[^"]|"")+)"')


class TokenAffix(NamedTuple):
    """A description of what is added to the tokens of a file, and the function that removes it from one."""

    description: str
    remove: Callable[[str], str]


def detect_token_affix(sentences: list[tuple[str, ...]], token_counts: Counter[str]) -> TokenAffix | None:
    """Return what is added to the tokens of a column, or None if nothing is.

    Args:
        sentences: The tokens of each sentence.
        token_counts: The number of occurrences of each token.
    """
    if (match := _LANGUAGE_PREFIX.match(sentences[0][0])) and len(token_counts) > 1:
        prefix = match[0]
        if all(token.startswith(prefix) and token != prefix for token in token_counts):
            return TokenAffix(f"the language prefix {prefix!r}", lambda token: token.removeprefix(prefix))
    if _has_position_suffixes(sentences, token_counts):
        return TokenAffix("each character's index in its word", lambda token: _split_position_suffix(token)[0])
    # This is how a spreadsheet application saves the token `"`.
    if '""""' in token_counts and all(_QUOTED_CELL.fullmatch(token) for token in token_counts if '"' in token):
        return TokenAffix("CSV quoting", _unquote_cell)
    return None


def _has_position_suffixes(sentences: list[tuple[str, ...]], token_counts: Counter[str]) -> bool:
    """Return whether the tokens are characters followed by their index in a word, as in the Weibo corpus."""
    starts_words = all(_split_position_suffix(sentence[0])[1] == "0" for sentence in sentences[:100])
    if not starts_words or all(map(str.isascii, token_counts)):
        return False
    suffix_count = sum(count for token, count in token_counts.items() if _split_position_suffix(token)[1])
    return suffix_count > 0.99 * token_counts.total()


def _split_position_suffix(token: str) -> tuple[str, str]:
    match = _POSITION_SUFFIX.fullmatch(token)
    return (token, "") if match is None else (match[1], match[2])


def _unquote_cell(token: str) -> str:
    match = _QUOTED_CELL.fullmatch(token)
    return token if match is None else match[1].replace('""', '"')
