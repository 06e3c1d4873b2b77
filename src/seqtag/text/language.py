"""Coarse language detection, for choosing a pretrained model."""

from collections.abc import Sequence

import regex

_MAX_SAMPLE_SIZE = 20_000
# Frequent in English, and not words in related languages.
_ENGLISH_WORDS = frozenset(["the", "and", "of", "with", "that", "you", "from", "what", "this", "it", "are", "have"])
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")


def detect_language(tokens: Sequence[str]) -> str:
    """Return `en`, `zh`, or an empty string for any other language.

    Args:
        tokens: The tokens of a corpus.
    """
    sample = tokens[:: len(tokens) // _MAX_SAMPLE_SIZE + 1]
    han_count, kana_count = (sum(script.match(token) is not None for token in sample) for script in (_HAN, _KANA))
    if han_count > 0.3 * len(sample) and kana_count < 0.1 * han_count:
        return "zh"
    return "en" if sum(token.lower() in _ENGLISH_WORDS for token in sample) > 0.03 * len(sample) else ""
