"""Rejecting inputs that are iterable, but are not a sequence of texts or tokens."""

from collections.abc import Mapping, Sequence

import regex

from seqtag.core.errors import SeqtagError
from seqtag.text.segmentation import UNSPACED
from seqtag.text.word_lists import parse_words

_MAX_TOKEN_WORDS = 4
_MIN_UNSPACED_PHRASE_LENGTH = 4
_MAX_HAN_TOKEN_LENGTH = 40
_UNSPACED_WORD_LENGTH = 5
_NAME_PARTICLES = parse_words("of the and for de del della di da do dos du des la le las los van von der den al")
_UNSPACED_RUN = regex.compile(rf"[{UNSPACED}ー]{{{_MIN_UNSPACED_PHRASE_LENGTH},}}")
_HAN_RUN = regex.compile(rf"\p{{Han}}{{1,{_MAX_HAN_TOKEN_LENGTH}}}")
_UNSPACED_SENTENCE = regex.compile(rf"[{UNSPACED}]{{2}}[。！？，!?]")
_FINAL_MARK = regex.compile(r"(?:[\p{L}\p{N}] ?[!?؟।]|(?:\b\p{Ll}{3}|[\p{L}\p{N}]{5}|\d)\.|[\p{L}\p{N}] \.)\W{0,3}$")
_FINAL_MARK_LENGTH = 12


def check_container(value: object, expected: str) -> None:
    """Reject a table, a mapping, a set or bytes: iterating over them does not give texts or tokens in order.

    Args:
        value: The caller's argument.
        expected: The start of the error message, which says what the argument must be.
    """
    if hasattr(value, "columns"):
        advice = 'Select the text column: tagger.predict(table["text"]).'
    elif isinstance(value, Mapping):
        advice = 'Select the text field, as in record["text"], or pass list(mapping.values()) to tagger.predict.'
    elif isinstance(value, set | frozenset):
        advice = "A set has no order. Pass a list."
    elif isinstance(value, bytes | bytearray | memoryview):
        advice = "Decode it first."
    else:
        return
    raise SeqtagError(f"{expected}, not an object of type {type(value).__name__}. {advice}")


def check_tokens(tokens: Sequence[str], *, is_nested: bool) -> None:
    """Reject a list of texts that was passed as a list of tokens. Tokens such as `10 000` or `New York` pass.

    Args:
        tokens: The strings that would be tagged as tokens.
        is_nested: Whether they came as a list of sentences. That form is rejected only for a complete sentence.
    """
    joined = "".join(tokens)
    if joined.isascii() and " " not in joined and joined.isprintable():
        return
    items = [token.strip() for token in tokens if token.strip()]
    if not items:
        return
    word_counts = [_count_phrase_words(item) for item in items]
    texts = [item for item, count in zip(items, word_counts, strict=True) if _is_sentence(item, count)]
    if not texts and not is_nested:
        phrases = [item for item, count in zip(items, word_counts, strict=True) if count > 1]
        has_single_word = any(count == 1 for count in word_counts)
        long_phrase_count = sum(count > 2 for count in word_counts)
        if not has_single_word and 2 * len(phrases) >= len(items):
            texts = phrases
        elif 2 * long_phrase_count >= len(items) or max(word_counts) > _MAX_TOKEN_WORDS:
            texts = [items[word_counts.index(max(word_counts))]]
    if texts:
        advice = "" if is_nested else " If these are tokens, pass them as a document of one sentence: tagger([tokens])."
        raise SeqtagError(
            f"A list of strings is read as the tokens of one sentence, but {texts[0][:60]!r} is a text, not a token. "
            f"For several texts, call tagger.predict(texts), with one string for each text.{advice}"
        )


def _is_sentence(item: str, word_count: int) -> bool:
    """Return whether `item` is several words with a sentence-final mark, and not a name such as `Acme Corp.`."""
    if _UNSPACED_SENTENCE.search(item):
        return True
    if word_count > 2 and item.endswith("."):
        return True
    return word_count != 1 and _FINAL_MARK.search(item[-_FINAL_MARK_LENGTH:]) is not None


def _count_phrase_words(item: str) -> int:
    """Return the number of words in `item`, or 0 for a name or a number of several words."""
    words = item.split()
    unspaced_count = sum(map(_count_unspaced_words, _UNSPACED_RUN.findall(item)))
    if len(words) == 1 or unspaced_count:
        return max(len(words), unspaced_count)
    if len(words) > _MAX_TOKEN_WORDS and all(map(str.isalpha, words)):
        return len(words)
    is_name = all(word in _NAME_PARTICLES or not word[0].isalpha() or word[0].isupper() for word in words)
    return 0 if is_name else len(words)


def _count_unspaced_words(run: str) -> int:
    if not _HAN_RUN.fullmatch(run):
        return len(run) // _UNSPACED_WORD_LENGTH
    import rjieba

    return len(rjieba.cut(run))
