"""Splitting raw text into tokens, by the conventions of a training corpus."""

import re
from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, pairwise

import regex

from seqtag.text.segmentation import GRAPHEME, UNSPACED, UNSPACED_RUN, segment_run
from seqtag.text.word_hashes import hash_word
from seqtag.text.word_lists import LOWERCASE_STARTERS, SENTENCE_STARTERS, is_abbreviation

_LETTER = rf"[[\p{{L}}\p{{N}}]--[{UNSPACED}ー]]"
_PIECE = regex.compile(rf"(?V1)({_LETTER}(?:{_LETTER}|[[\p{{M}}\p{{Cf}}]--\u200b])*+)|\.{{2,}}|-{{2,}}|{GRAPHEME}")
_ASCII_PIECE = re.compile(r"([a-zA-Z0-9]+)|\.{2,}|-{2,}|.", re.DOTALL)
_ADDRESS = re.compile(
    r"(?:https?://|www\.)[!-~]*[\w/]|\w[-+.\w]{0,63}@[-.\w]{1,255}\.[a-z]+"
    r"|(?:\w[-\w]{0,62}+\.){1,4}(?:com|org|net|edu|gov|io)\b(?![-.]\w)",
    re.ASCII | re.I,
)
_CHARACTER = regex.compile(GRAPHEME)
_DIGIT_BOUNDARY = regex.compile(r"\p{L}(?=\d)|\d(?=\p{L})")
_INITIALS = regex.compile(r"(?:\p{L}\.)+\p{L}")
_NUMBER = re.compile(r"[0-9]+([-.,:/])[0-9]+(?:\1[0-9]+)*")
_ORDINAL = re.compile(r"\d+\.")
# The space after a sentence's period is missing, as in `Paris.Then`.
_MISSING_SPACE = regex.compile(r"(?<=[\p{L}\p{N}]{2})\.(?=(\p{L}++)(?![.@/(]\w))")
_UNJOINED_PERIOD = "period"
MAX_KNOWN_TOKEN_LENGTH = 40
_MAX_PIECES = 8
_MAX_CACHED_CHUNKS = 50_000

Offsets = tuple[int, int]


@dataclass(frozen=True, eq=False)
class WordTokenizer:
    """The tokenization conventions of a corpus. It stores no word of the corpus, only hashes.

    The field names are keys in `model.json`.

    Attributes:
        joins: The marks that stay inside a token, between a letter `a`, a digit `0` or the token's start `^`,
            such as `a-a` or `^#a`.
        whole: Tokens that are never split, such as `Corp.`. Construction moves them to `whole_hashes`.
        clitics: Lower-case affixes that are split from a word's end, such as `n't`.
        elisions: Lower-case affixes that are split from a word's start, such as `l'`.
        characters: Whether every character is a token.
        parts_digits: Whether `500mg` is two tokens.
        whole_hashes: The hashes of the tokens that are never split.
        joins_abbreviations: Whether a built-in abbreviation keeps its period.
        joins_ordinals: Whether an ordinal number, as in `2. Ada` or `3. Mai`, keeps its period.
        word_hashes: The hashes of the words of unspaced scripts. With none, each such character is a token.
        non_word_hashes: The hashes of the default segmentation's words that the corpus segments differently.
        inner_marks: The keys of the marks that training had inside sentences, or None if they were not recorded.
        final_marks: The keys of the marks that training had at sentence ends.
    """

    joins: frozenset[str]
    whole: frozenset[str]
    clitics: frozenset[str]
    elisions: frozenset[str]
    characters: bool = False
    parts_digits: bool = False
    whole_hashes: frozenset[int] = frozenset()
    joins_abbreviations: bool = True
    joins_ordinals: bool = False
    word_hashes: frozenset[int] = frozenset()
    non_word_hashes: frozenset[int] = frozenset()
    inner_marks: frozenset[str] | None = None
    final_marks: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        # Formats 1 and 2 store `whole` as text, and a model trained from such a model inherits its tokenizer.
        ordinals = set(filter(_ORDINAL.fullmatch, self.whole))
        object.__setattr__(self, "joins_ordinals", self.joins_ordinals or bool(ordinals))
        object.__setattr__(self, "whole_hashes", self.whole_hashes.union(map(hash_word, self.whole - ordinals)))
        object.__setattr__(self, "whole", frozenset())

    def split_tokens(self, text: str) -> list[str]:
        """Return the tokens of `text`. Concatenated, they equal `text` without its whitespace.

        Args:
            text: Normalized text.
        """
        return list(chain.from_iterable(self.split_chunks(text.split())))

    def split_chunks(self, chunks: list[str]) -> list[tuple[str, ...]]:
        """Return the tokens of each chunk.

        Args:
            chunks: Non-empty strings without whitespace.
        """
        cache = _get_chunk_cache(self)
        if self.characters:
            return list(map(cache.__getitem__, chunks))
        is_plain = str.isalpha if self.parts_digits else str.isalnum
        return [(chunk,) if is_plain(chunk) and chunk.isascii() else cache[chunk] for chunk in chunks]


class _ChunkCache(dict[str, tuple[str, ...]]):
    """Maps the text between two spaces to its tokens."""

    def __init__(self, word_tokenizer: WordTokenizer) -> None:
        self.word_tokenizer = word_tokenizer

    def __missing__(self, chunk: str) -> tuple[str, ...]:
        tokens = _split_chunk(self.word_tokenizer, chunk)
        if len(self) >= _MAX_CACHED_CHUNKS:
            self.clear()
        if len(chunk) <= MAX_KNOWN_TOKEN_LENGTH:
            self[chunk] = tokens
        return tokens


_get_chunk_cache = lru_cache(maxsize=4)(_ChunkCache)


def find_token_offsets(text: str, tokens: Iterable[str]) -> list[Offsets]:
    """Return the character range of each token.

    Args:
        text: The text that was tokenized.
        tokens: Its tokens, in order.
    """
    offsets = []
    end = 0
    for token in tokens:
        start = text.find(token, end)
        end = start + len(token)
        offsets.append((start, end))
    return offsets


def normalize_apostrophes(text: str) -> str:
    """Replace each typographic apostrophe with the ASCII one.

    Args:
        text: Any string. Its length does not change.
    """
    return text.replace("’", "'")


def split_pieces(chunk: str) -> list[tuple[int, str]]:
    """Return the start offset and the kind of each piece: a run of letters and digits, or a mark.

    The kind is `0` for a run of digits, `a` for any other run, and the mark itself for a mark.

    Args:
        chunk: A string without whitespace.
    """
    matches = _ASCII_PIECE.finditer(chunk) if chunk.isascii() else _PIECE.finditer(chunk)
    return [(match.start(), classify_word(match[0]) if match[1] else match[0]) for match in matches]


def classify_word(word: str) -> str:
    """Return the piece kind of `word`: `0` if it has only digits, otherwise `a`.

    Args:
        word: A run of letters and digits.
    """
    return "0" if word.isdigit() else "a"


def _find_token_boundaries(word_tokenizer: WordTokenizer, chunk: str) -> tuple[int, ...]:
    """Return the offsets of the token boundaries in `chunk`, including 0 and its length."""
    if word_tokenizer.characters:
        return (0, *(match.end() for match in _CHARACTER.finditer(chunk)))
    chunk = normalize_apostrophes(chunk)
    starts, kinds = zip(*split_pieces(chunk), (len(chunk), ""), strict=True)
    has_period = "." in chunk and "a" in kinds  # A number is neither an address nor a sentence end.
    if has_period and (sentence_ends := _find_missing_spaces(chunk)):
        kinds = tuple(
            _UNJOINED_PERIOD if start in sentence_ends else kind for start, kind in zip(starts, kinds, strict=True)
        )
    boundaries = [0]
    first_piece = 0
    while kinds[first_piece]:
        if has_period and (address := _ADDRESS.match(chunk, starts[first_piece])):
            end = bisect_left(starts, address.end())
        else:
            end = _find_joined_end(word_tokenizer, kinds, first_piece)
            for candidate_end in range(min(first_piece + _MAX_PIECES, len(kinds) - 1), end, -1):
                ends_word = not {kinds[candidate_end - 1], kinds[candidate_end]} <= {"a", "0"}
                if (
                    ends_word
                    and hash_word(chunk[starts[first_piece] : starts[candidate_end]]) in word_tokenizer.whole_hashes
                ):
                    end = candidate_end
                    break
            if kinds[end] in (".", _UNJOINED_PERIOD) and _should_keep_period(
                chunk[starts[first_piece] : starts[end]], word_tokenizer
            ):
                end += 1
            word = chunk[starts[first_piece] : starts[end]]
            inner_boundaries = (
                find_affix_boundaries(word, word_tokenizer.clitics, word_tokenizer.elisions) if "'" in word else []
            )
            if word_tokenizer.parts_digits:
                inner_boundaries = sorted(
                    {*inner_boundaries, *(match.end() for match in _DIGIT_BOUNDARY.finditer(word))}
                )
            if inner_boundaries:
                boundaries += [starts[first_piece] + offset for offset in inner_boundaries]
        boundaries.append(starts[end])
        first_piece = end
    if word_tokenizer.word_hashes and not chunk.isascii():
        return _segment_unspaced_runs(word_tokenizer, chunk, boundaries)
    return tuple(boundaries)


def _find_missing_spaces(chunk: str) -> set[int]:
    """Return the offset of each period that has a sentence's first word right after it, unlike `example.org`."""
    return {
        match.start()
        for match in _MISSING_SPACE.finditer(chunk)
        if (len(word := match[1]) > 1 and word.istitle())
        or (word in SENTENCE_STARTERS or (len(word) != 2 and word in LOWERCASE_STARTERS))
    }


def _segment_unspaced_runs(
    word_tokenizer: WordTokenizer, chunk: str, character_boundaries: list[int]
) -> tuple[int, ...]:
    """Replace the boundaries between the characters of unspaced scripts with word boundaries."""
    boundaries = set(character_boundaries)
    for match in UNSPACED_RUN.finditer(chunk):
        boundaries.difference_update(range(match.start() + 1, match.end()))
        ends = segment_run(match[0], word_tokenizer.word_hashes, word_tokenizer.non_word_hashes)
        boundaries.update(match.start() + end for end in ends[:-1])
    return tuple(sorted(boundaries))


def _split_chunk(word_tokenizer: WordTokenizer, chunk: str) -> tuple[str, ...]:
    # Most chunks that are not plain consist of a word and one mark.
    if chunk.isascii() and not word_tokenizer.characters:
        if len(chunk) == 1:
            return (chunk,)
        is_plain = str.isalpha if word_tokenizer.parts_digits else str.isalnum
        if chunk[-1] in ',.;:!?)"' and is_plain(word := chunk[:-1]):
            is_one_token = hash_word(chunk) in word_tokenizer.whole_hashes or (
                chunk[-1] == "." and _should_keep_period(word, word_tokenizer)
            )
            return (chunk,) if is_one_token else (word, chunk[-1])
        # A number such as `1996-08-30` or `4.5`, with one kind of mark.
        if (number := _NUMBER.fullmatch(chunk)) and f"0{number[1]}0" in word_tokenizer.joins:
            return (chunk,)
        has_opening_mark = chunk[0] in '("' and is_plain(word := chunk[1:])
        if (
            has_opening_mark
            and f"^{chunk[0]}{classify_word(word)}" not in word_tokenizer.joins
            and hash_word(chunk) not in word_tokenizer.whole_hashes
        ):
            return chunk[0], word
    return tuple([chunk[start:end] for start, end in pairwise(_find_token_boundaries(word_tokenizer, chunk))])


def _find_joined_end(word_tokenizer: WordTokenizer, kinds: tuple[str, ...], first_piece: int) -> int:
    """Return the index of the piece after the run of words and joining marks that starts at `first_piece`."""
    has_joined_prefix = f"^{kinds[first_piece]}{kinds[first_piece + 1]}" in word_tokenizer.joins and (
        first_piece == 0 or kinds[first_piece - 1] not in "a0"
    )
    end = first_piece + 1 + has_joined_prefix
    while kinds[end] and "".join(kinds[end - 1 : end + 2]) in word_tokenizer.joins:
        end += 2
    return end


def _should_keep_period(word: str, word_tokenizer: WordTokenizer) -> bool:
    """Return whether the period after `word` is part of its token, as it is for initials and abbreviations."""
    if len(word) == 1 and word.isupper():
        return word != "I" and "^A." in word_tokenizer.joins
    if word_tokenizer.joins_abbreviations and (is_abbreviation(word) if len(word) > 1 else word == "v"):
        return True
    return "." in word and _INITIALS.fullmatch(word) is not None


def find_affix_boundaries(word: str, clitics: frozenset[str], elisions: frozenset[str]) -> list[int]:
    """Return the sorted offsets in `word` at which an elision ends or a clitic starts.

    Args:
        word: A word whose apostrophes are normalized.
        clitics: Lower-case suffixes that are separate tokens, such as `n't`.
        elisions: Lower-case prefixes that are separate tokens, such as `l'`.
    """
    elision_end = word.find("'") + 1
    last_apostrophe = word.rfind("'")
    if last_apostrophe <= 0:
        return []
    boundaries = [elision_end] if elision_end < len(word) and word[:elision_end].lower() in elisions else []
    clitic_start = next(
        (
            offset
            for offset in (last_apostrophe - 1, last_apostrophe)
            if offset > 0 and word[offset:].lower() in clitics
        ),
        0,
    )
    return sorted({*boundaries, clitic_start} - {0})
