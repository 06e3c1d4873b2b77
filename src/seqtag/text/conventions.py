"""Fitting tokenization conventions to the tokens of a training corpus."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import regex

from seqtag.text.mark_usage import fit_marks
from seqtag.text.segmentation import fit_segmentation
from seqtag.text.word_lists import ELISIONS, is_listed_abbreviation
from seqtag.text.word_tokenizer import (
    MAX_KNOWN_TOKEN_LENGTH,
    WordTokenizer,
    classify_word,
    normalize_apostrophes,
    split_pieces,
)

# A corpus cannot show that these marks were split from a word, only that they also occur between words.
_ALWAYS_JOINED = {"0.0", "0,0", "0:0", "a'a", "0'a", "a_a", "a_0", "0_a", "0_0", "a&a"}
_JOINED_BY_DEFAULT = {"a-a", "a-0", "0-a", "0-0", "a.a", "^A."}
_CLITIC = regex.compile(r"n't|'\p{L}{1,2}")
# A longer elision must be a listed one, or a name such as `James'` would be saved with the model.
_ELISION = regex.compile("|".join([r"\p{L}{1,2}'", *ELISIONS]))


def fit_word_tokenizer(sentences: Sequence[Sequence[str]]) -> WordTokenizer:
    """Return a word tokenizer whose built-in defaults are refined by the training tokens.

    Args:
        sentences: The tokens of each training sentence.
    """
    punctuated_counts: Counter[str] = Counter()
    separate_counts: Counter[str] = Counter()
    before_period_counts: Counter[str] = Counter()
    for sentence in sentences:
        for index, token in enumerate(sentence):
            if token.isalnum() or len(token) > MAX_KNOWN_TOKEN_LENGTH:
                continue
            punctuated_counts[normalize_apostrophes(token)] += 1
            left = sentence[index - 1] if index else ""
            right = sentence[index + 1] if index + 1 < len(sentence) else ""
            if token == "." and left:
                before_period_counts[left + token] += 1
            if len(token) == 1 and right.isalnum():
                separate_counts[f"^{token}{classify_word(right)}"] += 1
                if left.isalnum():
                    separate_counts[f"{classify_word(left)}{token}{classify_word(right)}"] += 1
    separate_counts["^A."] = sum(count for token, count in before_period_counts.items() if _is_initial(token))
    # A word such as `Smith.`, which has a period only where it ends a sentence, is not an abbreviation.
    inner_counts = punctuated_counts - Counter(
        sentence[-1] for sentence in sentences if sentence and sentence[-1].endswith(".")
    )
    unsplit_tokens = {
        token
        for token in inner_counts
        if punctuated_counts[token] > before_period_counts[token]
        and _is_tokenizer_exception(token, punctuated_counts[token])
    }
    inner_marks, final_marks = fit_marks(sentences)
    word_hashes, non_word_hashes = fit_segmentation(sentences)
    joins = _fit_joins(punctuated_counts, separate_counts)
    has_periods = "." in inner_marks | final_marks
    if not has_periods and not any(map(_is_initial, punctuated_counts)):
        joins -= {"^A."}
    word_tokenizer = WordTokenizer(
        joins=joins,
        whole=frozenset(),
        clitics=_fit_affixes(punctuated_counts, _CLITIC, at_end=True),
        elisions=_fit_affixes(punctuated_counts, _ELISION, at_end=False),
        characters=not word_hashes and _is_character_tokenized(sentences),
        joins_abbreviations=has_periods
        and _count_abbreviations(punctuated_counts) >= _count_abbreviations(before_period_counts),
        word_hashes=word_hashes,
        non_word_hashes=non_word_hashes,
        inner_marks=inner_marks,
        final_marks=final_marks,
    )
    # A token that the rules do not split, such as an email address or a hyphenated name, needs no hash.
    exceptions = (
        token for token in unsplit_tokens if token.endswith(".") or word_tokenizer.split_tokens(token) != [token]
    )
    return replace(word_tokenizer, whole=frozenset(exceptions))


def extend_word_tokenizer(word_tokenizer: WordTokenizer, sentences: Sequence[Sequence[str]]) -> WordTokenizer:
    """Return `word_tokenizer` with the marks of further training data, which a fine-tuned model must not ignore.

    Args:
        word_tokenizer: The word tokenizer of the model that training starts from.
        sentences: The new training tokens.
    """
    if word_tokenizer.inner_marks is None:
        return word_tokenizer
    inner_marks, final_marks = fit_marks(sentences)
    return replace(
        word_tokenizer,
        inner_marks=word_tokenizer.inner_marks | inner_marks,
        final_marks=word_tokenizer.final_marks | final_marks,
    )


def _count_abbreviations(counts: Counter[str]) -> int:
    return sum(count for token, count in counts.items() if token.endswith(".") and is_listed_abbreviation(token[:-1]))


def _is_character_tokenized(sentences: Sequence[Sequence[str]]) -> bool:
    """Return whether even Latin words and numbers have one token per character, as in most Chinese corpora."""
    return all(len(token) == 1 for sentence in sentences for token in sentence if token.isascii()) and any(
        first.isascii() and second.isascii() and (first + second).isalnum()
        for sentence in sentences
        for first, second in pairwise(sentence)
    )


def _is_initial(token: str) -> bool:
    return len(token) == 2 and token[0].isupper() and token[1] == "."


def _is_tokenizer_exception(token: str, count: int) -> bool:
    """Return whether `token` should never be split: an abbreviation, or a repeated token such as `AT&T` or `2.`."""
    if len(split_pieces(token)) < 2 or token.startswith("'"):
        return False
    if token.endswith("."):
        return count > 1 or token[0].isupper()
    return count > 1 and not any(character.isdigit() for character in token)


def _fit_joins(punctuated_counts: Counter[str], separate_counts: Counter[str]) -> frozenset[str]:
    joined_counts: Counter[str] = Counter()
    for token, count in punctuated_counts.items():
        kinds = ["^", *(piece for _, piece in split_pieces(token))]
        for left, mark, right in zip(kinds, kinds[1:], kinds[2:], strict=False):
            if left in "^a0" and mark != "'" and not mark[0].isalnum() and right in "a0":
                joined_counts[left + mark + right] += count
        if _is_initial(token):
            joined_counts["^A."] += count
    # A separate mark may have had spaces around it in the raw text, so joined occurrences have twice the weight.
    observed_joins = {key for key, count in joined_counts.items() if count > 1 and 2 * count > separate_counts[key]}
    default_joins = {key for key in _JOINED_BY_DEFAULT if 2 * joined_counts[key] + 2 > separate_counts[key]}
    return frozenset(_ALWAYS_JOINED | observed_joins | default_joins)


def _fit_affixes(punctuated_counts: Counter[str], pattern: regex.Pattern[str], *, at_end: bool) -> frozenset[str]:
    """Return the affixes that occur more often as separate tokens than as part of a word."""
    counts: Counter[str] = Counter()
    for token, count in punctuated_counts.items():
        if "'" in token:
            counts[token.lower()] += count
    return frozenset(
        affix
        for affix in filter(pattern.fullmatch, counts)
        if 2 * counts[affix]
        > sum(
            count for token, count in counts.items() if (token.endswith(affix) if at_end else token.startswith(affix))
        )
    )
