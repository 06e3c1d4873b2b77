"""Finding many phrases in raw text, in a time that does not depend on their number.

A phrase and a text are compared as sequences of pieces: words, numbers, marks, and the characters of scripts without
spaces. A match therefore does not depend on a model's tokenizer, or on the whitespace between pieces.
"""

import sys
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import regex

from seqtag.core.errors import SeqtagError
from seqtag.kernels.chunks import encode_code_points
from seqtag.kernels.jit import Ints
from seqtag.structs import phrase_trie
from seqtag.text.normalization import needs_normalization, normalize_text
from seqtag.text.segmentation import GRAPHEME, UNSPACED
from seqtag.text.word_tokenizer import normalize_apostrophes

MAX_PHRASE_PIECES = 200

_GRAPHEME = regex.compile(GRAPHEME)
# A later class overrides an earlier one.
_CHARACTER_CLASSES = (
    (phrase_trie.SPACE, r"\s"),
    (phrase_trie.LETTER, rf"[[\p{{L}}\p{{N}}_]--[{UNSPACED}ー]]"),
    (phrase_trie.DIGIT, r"\d"),
    (phrase_trie.COMBINING, r"[\p{M}\u200c\u200d]"),
)

Match = tuple[int, int, int]
"""The start and the end of a range of characters, and the identifier of the rule that matches it."""


class Phrase(NamedTuple):
    """A phrase to find. Create it with `build_phrase`.

    Attributes:
        identifier: The value that `PhraseMatcher.find_matches` returns for it.
        hashes: The hash of each piece, in lower case if `ignores_case`.
        ignores_case: Whether the case of any piece is ignored.
        exact_pieces: If so, the index and the hash of each piece whose case must still match.
    """

    identifier: int
    hashes: Ints
    ignores_case: bool
    exact_pieces: tuple[tuple[int, int], ...]


def build_phrase(segments: Sequence[tuple[str, bool]], identifier: int) -> Phrase:
    """Split and hash a phrase.

    Args:
        segments: Consecutive parts of the phrase, each with whether its case is ignored.
        identifier: The value that `PhraseMatcher.find_matches` returns for it.
    """
    texts = [_compose_text(normalize_text(text).text if needs_normalization(text) else text) for text, _ in segments]
    ignores_case = any(ignores for _, ignores in segments)
    joined_text = " ".join(texts)
    hashes = _hash_pieces(_lowercase_text(joined_text) if ignores_case else joined_text)
    if not 0 < len(hashes) <= MAX_PHRASE_PIECES:
        raise SeqtagError(f"the pattern must have from 1 to {MAX_PHRASE_PIECES} words and marks, not {len(hashes)}.")
    exact_pieces: tuple[tuple[int, int], ...] = ()
    if ignores_case and not all(ignores for _, ignores in segments):
        flags = [ignores for text, (_, ignores) in zip(texts, segments, strict=True) for _ in _hash_pieces(text)]
        exact_pieces = tuple(item for item in enumerate(_hash_pieces(joined_text).tolist()) if not flags[item[0]])
    return Phrase(identifier, hashes.copy(), ignores_case, exact_pieces)


class PhraseMatcher:
    """Two tries: one of the phrases whose case must match, and one of the others in lower case.

    Args:
        phrases: The phrases. Of two equal ones, only the first is reported.
    """

    def __init__(self, phrases: Sequence[Phrase]) -> None:
        self._tries: list[tuple[bool, Ints, Ints]] = []
        # Phrases that are equal in lower case share a node, whose value is the identifier of the first.
        self._variants: dict[int, dict[tuple[tuple[int, int], ...], int]] = {}
        for ignores_case in (False, True):
            if group := [phrase for phrase in phrases if phrase.ignores_case == ignores_case]:
                self._tries.append((ignores_case, *self._build_trie(group)))

    def _build_trie(self, phrases: list[Phrase]) -> tuple[Ints, Ints]:
        slot_count = 2 << sum(len(phrase.hashes) for phrase in phrases).bit_length()
        keys = np.zeros(slot_count, np.uint64)
        values = np.full(slot_count, phrase_trie.PREFIX, np.int64)
        for phrase in phrases:
            value = phrase_trie.insert_phrase(phrase.hashes, keys, values, phrase.identifier)
            if value in self._variants or (value == phrase.identifier and phrase.exact_pieces):
                self._variants.setdefault(value, {}).setdefault(phrase.exact_pieces, phrase.identifier)
        return keys, values

    def find_matches(self, texts: Sequence[str]) -> list[list[Match]]:
        """Return every occurrence of every phrase in each text, including those that overlap, in no particular order.

        Args:
            texts: Raw texts.
        """
        matches: list[list[Match]] = [[] for _ in texts]
        if not self._tries:
            return matches
        edits = {index: normalize_text(text) for index, text in enumerate(texts) if needs_normalization(text)}
        texts = [_compose_text(edits[index].text if index in edits else text) for index, text in enumerate(texts)]
        joined_text = " ".join(texts)
        text_starts = list(accumulate((len(text) + 1 for text in texts), initial=0))
        joined_matches: list[Match] = []
        for ignores_case, keys, values in self._tries:
            codes = encode_code_points(_lowercase_text(joined_text) if ignores_case else joined_text)
            joined_matches += phrase_trie.find_phrases(codes, _get_character_classes(), keys, values)
        if self._variants:
            joined_matches = [checked for match in joined_matches if (checked := self._check_case(joined_text, match))]
        for start, end, identifier in joined_matches:
            index = bisect_right(text_starts, start) - 1
            if end < text_starts[index + 1]:
                start, end = start - text_starts[index], end - text_starts[index]
                if index in edits:
                    [(start, end)] = edits[index].restore_offsets([(start, end)])
                matches[index].append((start, end, identifier))
        return matches

    def _check_case(self, text: str, match: Match) -> Match | None:
        """Return `match` with the identifier of the first phrase whose exact pieces it has, if there is one."""
        start, end, value = match
        if value not in self._variants:
            return match
        hashes = _hash_pieces(text[start:end]).tolist()
        for exact_pieces, identifier in self._variants[value].items():
            if all(hashes[index] == piece_hash for index, piece_hash in exact_pieces):
                return start, end, identifier
        return None


def _compose_text(text: str) -> str:
    """Return `text` with ASCII apostrophes and composed accents. Its offsets do not change."""
    if text.isascii():
        return text
    if not unicodedata.is_normalized("NFC", text):
        text = _GRAPHEME.sub(_compose_grapheme, text)
    return normalize_apostrophes(text)


def _compose_grapheme(match: regex.Match[str]) -> str:
    composed = unicodedata.normalize("NFC", match[0])
    return match[0] if len(composed) > len(match[0]) else composed.ljust(len(match[0]), chr(phrase_trie.PADDING))


def _lowercase_text(text: str) -> str:
    return text.replace("İ", "i").lower()  # It is the only character whose lower case is longer.


def _hash_pieces(text: str) -> Ints:
    return phrase_trie.split_pieces(encode_code_points(text), _get_character_classes())[1]


@cache
def _get_character_classes() -> Ints:
    classes = np.full(sys.maxunicode + 1, phrase_trie.SYMBOL, np.uint8)
    characters = np.arange(len(classes), dtype="<u4").tobytes().decode("utf-32-le", "surrogatepass")
    for character_class, pattern in _CHARACTER_CLASSES:
        for match in regex.finditer(f"(?V1){pattern}+", characters):
            classes[match.start() : match.end()] = character_class
    return classes
