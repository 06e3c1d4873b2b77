"""Raw text to words and sentences. Training on raw text and tagging both go through `tokenize_texts`."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from seqtag.text.normalization import needs_normalization, normalize_text
from seqtag.text.sentences import find_boundaries
from seqtag.text.word_hashes import hash_word
from seqtag.text.word_lists import CLOSERS, is_abbreviation
from seqtag.text.word_tokenizer import Offsets, WordTokenizer, find_token_offsets

SplitFunction = Callable[[Sequence[str], WordTokenizer], Iterable[tuple[list[str], list[Offsets]]]]
# One line of ASCII, with no stop before its last character.
_ONE_SENTENCE = re.compile(r'[ "-\-/->@-~]*+(?:[.!?]|(?<=\S))')


class TokenizedText(NamedTuple):
    """`tokens` are slices of the original text at `offsets`, and `words` are their normalized forms."""

    tokens: list[str]
    words: list[str]
    offsets: list[Offsets]
    sentence_starts: list[int]

    def split_sentences(self) -> list[list[str]]:
        """Return the words of each sentence."""
        if len(self.sentence_starts) == 1:
            return [self.words]
        return [self.words[start:end] for start, end in pairwise([*self.sentence_starts, len(self.words)])]


def tokenize_text(text: str, word_tokenizer: WordTokenizer) -> TokenizedText:
    """Split `text` into tokens and sentences, in linear time.

    Args:
        text: Raw text of any length.
        word_tokenizer: The conventions of the training corpus.
    """
    return tokenize_texts([text], word_tokenizer, _split_each_text)[0]


def tokenize_texts(texts: list[str], word_tokenizer: WordTokenizer, split_texts: SplitFunction) -> list[TokenizedText]:
    """Return the result of `tokenize_text` for each text.

    Args:
        texts: Raw texts.
        word_tokenizer: The conventions of the training corpus.
        split_texts: Yields the tokens and the offsets of each normalized text.
    """
    edits = {index: normalize_text(text) for index, text in enumerate(texts) if needs_normalization(text)}
    normalized_texts = (
        [edits[index].text if index in edits else text for index, text in enumerate(texts)] if edits else texts
    )
    results = [
        TokenizedText(words, words, offsets, [0])
        if _ONE_SENTENCE.fullmatch(text) and (text[-1] != "." or words[-1] == ".")
        else _find_sentences(text, words, offsets, word_tokenizer)
        for text, (words, offsets) in zip(normalized_texts, split_texts(normalized_texts, word_tokenizer), strict=True)
    ]
    for index, normalized in edits.items():
        offsets = normalized.restore_offsets(results[index].offsets)
        tokens = [texts[index][start:end] for start, end in offsets]
        results[index] = results[index]._replace(tokens=tokens, offsets=offsets)
    return results


def _split_each_text(texts: Sequence[str], word_tokenizer: WordTokenizer) -> list[tuple[list[str], list[Offsets]]]:
    return [(words := word_tokenizer.split_tokens(text), find_token_offsets(text, words)) for text in texts]


def _find_sentences(
    text: str, words: list[str], offsets: list[Offsets], word_tokenizer: WordTokenizer
) -> TokenizedText:
    starts, ordinal_periods = find_boundaries(text, words, offsets)
    tokenized = TokenizedText(words, words, offsets, starts)
    if ordinal_periods and word_tokenizer.joins_ordinals:
        tokenized = _join_periods(tokenized, ordinal_periods)
    if word_tokenizer.joins_abbreviations and (abbreviations := _find_final_abbreviations(tokenized, word_tokenizer)):
        tokenized = _separate_periods(tokenized, abbreviations)
    return tokenized


def _find_final_abbreviations(tokenized: TokenizedText, word_tokenizer: WordTokenizer) -> list[int]:
    """Return the index of each abbreviation that ends a sentence, if training did not have it with its period."""
    words = tokenized.words
    indices = []
    index = len(words) - 1
    for start in reversed(tokenized.sentence_starts):
        while index > start and words[index] in CLOSERS:
            index -= 1
        word = words[index]
        has_final_period = len(word) > 2 and word[-1] == "." and "." not in word[:-1]
        if has_final_period and is_abbreviation(word[:-1]) and hash_word(word) not in word_tokenizer.whole_hashes:
            indices.append(index)
        index = start - 1
    return indices[::-1]


def _join_periods(tokenized: TokenizedText, indices: list[int]) -> TokenizedText:
    """Join the period at each of the sorted `indices` to the token before it."""
    words: list[str] = []
    offsets: list[Offsets] = []
    position = 0
    for index in indices:
        words += tokenized.words[position:index]
        offsets += tokenized.offsets[position:index]
        words[-1] += "."
        offsets[-1] = (offsets[-1][0], tokenized.offsets[index][1])
        position = index + 1
    words += tokenized.words[position:]
    offsets += tokenized.offsets[position:]
    starts = [start - bisect_left(indices, start) for start in tokenized.sentence_starts]
    return TokenizedText(words, words, offsets, starts)


def _separate_periods(tokenized: TokenizedText, indices: list[int]) -> TokenizedText:
    """Make a token of the period that ends the token at each of the sorted `indices`."""
    words: list[str] = []
    offsets: list[Offsets] = []
    position = 0
    for index in indices:
        start, end = tokenized.offsets[index]
        words += [*tokenized.words[position:index], tokenized.words[index][:-1], "."]
        offsets += [*tokenized.offsets[position:index], (start, end - 1), (end - 1, end)]
        position = index + 1
    words += tokenized.words[position:]
    offsets += tokenized.offsets[position:]
    starts = [start + bisect_left(indices, start) for start in tokenized.sentence_starts]
    return TokenizedText(words, words, offsets, starts)
