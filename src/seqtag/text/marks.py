"""Punctuation as a label on the preceding word: extracting it from prose, and inserting it into text."""

from collections.abc import Iterator, Sequence

import regex

from seqtag.core.schemes import OUTSIDE
from seqtag.text.segmentation import GRAPHEME, UNSPACED
from seqtag.text.word_tokenizer import Offsets, find_affix_boundaries, normalize_apostrophes

COMMA, PERIOD, QUESTION = DEFAULT_MARKS = "COMMA", "PERIOD", "QUESTION"
EXCLAMATION, COLON, SEMICOLON, ENUMERATION = _OPTIONAL_MARKS = "EXCLAMATION", "COLON", "SEMICOLON", "ENUMERATION"
MARKS = DEFAULT_MARKS + _OPTIONAL_MARKS
SENTENCE_ENDS = (PERIOD, QUESTION, EXCLAMATION, SEMICOLON)
TITLES = frozenset(["dr", "jr", "mr", "mrs", "ms", "mt", "prof", "sr", "st", "vs"])
CLITICS = frozenset(["'s", "n't", "'re", "'m", "'ll"])
"""The clitics that are tokens in the TED benchmark. Prose is split the same way, so the two are interchangeable."""

# The `;` of an HTML entity is not a mark.
_LETTER = rf"(?:&#?[a-zA-Z0-9]{{2,8}};|[[^\s\p{{P}}{UNSPACED}][&%#@]])"
_INNER = r"(?!--|\.\.)[\p{P}--[—―…\u3001-\u303f\uff01-\uff65]]"
_WORD = regex.compile(
    rf"(?V1)(?=[{UNSPACED}])(?:{GRAPHEME})"
    rf"|(?:(?<!\S)(?:[-.]|['’](?=(?i:s|m|d|re|ll|ve)\b)))?{_LETTER}++(?:(?:{_INNER})++{_LETTER}++)*"
)
_INITIALS = regex.compile(r"(?:\p{L}{1,2}\.)+\p{L}|[\p{Lu}--I]", regex.V1)
_MARK_PATTERNS = {
    QUESTION: regex.compile("[?？؟]"),
    EXCLAMATION: regex.compile("[!！]"),
    SEMICOLON: regex.compile("[;；]"),
    PERIOD: regex.compile(r"[…。।]|\.(?![,:])"),
    COLON: regex.compile("[:：]"),
    ENUMERATION: regex.compile("、"),
    COMMA: regex.compile(r"[,，،—―–]|--|\s-\s"),
}
_CLOSERS = regex.compile(r"[\p{Pe}\p{Pf}\"'*_/]*")
_PLAIN_WORD = regex.compile(r"[\p{Ll}\p{M}'’-]+")
_ENGLISH_I = regex.compile(r"i(?:['’](?:m|d|ll|ve))?")
_WIDE_SCRIPT = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_MARK_CHARACTERS = dict(zip(MARKS, [",，", ".。", "?？", "!！", ":：", ";；", ",、"], strict=True))


def map_marks_to_labels(labels: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Return each mark with its label. A mark that is not in `labels` counts as a period or a comma, if that is.

    Args:
        labels: The marks that a model learns.
    """
    pairs = ((mark, mark if mark in labels else PERIOD if mark in SENTENCE_ENDS else COMMA) for mark in MARKS)
    return tuple((mark, label) for mark, label in pairs if label in labels)


def find_words(text: str) -> Iterator[Offsets]:
    """Yield the character range of each word, without the punctuation around it.

    Marks inside a word are part of it, and so is the period of an abbreviation.

    Args:
        text: Raw text.
    """
    for match in _WORD.finditer(text):
        start, end = match.span()
        has_period = text.startswith(".", end) and not text.startswith("..", end)
        yield start, end + (has_period and (match[0].lower() in TITLES or _INITIALS.fullmatch(match[0]) is not None))


def find_gaps(text: str, words: Sequence[Offsets]) -> list[str]:
    """Return the text between each word and the next one, or the end of `text`.

    Args:
        text: Raw text.
        words: The character ranges of its words.
    """
    starts = [*(start for start, _ in words[1:]), len(text)]
    return [text[end:next_start] for (_, end), next_start in zip(words, starts, strict=False)]


def classify_gap(gap: str) -> str:
    """Return the mark in `gap`, or O. An ellipsis counts as a period, and a dash as a comma.

    Args:
        gap: The text between two words.
    """
    return (
        OUTSIDE
        if gap == " "
        else next((mark for mark, pattern in _MARK_PATTERNS.items() if pattern.search(gap)), OUTSIDE)
    )


def split_clitics(word: str, clitics: frozenset[str]) -> list[str]:
    """Return the tokens of `word`, with plain apostrophes.

    Args:
        word: One word of the text.
        clitics: The lower-case suffixes that are separate tokens.
    """
    word = normalize_apostrophes(word)
    if "'" not in word:
        return [word]
    boundaries = [0, *find_affix_boundaries(word, clitics, frozenset()), len(word)]
    return [word[boundaries[index] : boundaries[index + 1]] for index in range(len(boundaries) - 1)]


def insert_punctuation(
    text: str, words: Sequence[Offsets], marks: Sequence[str], language: str, *, starts_sentence: bool = True
) -> str:
    """Return `text` with each word's mark inserted after it, unless it has one, and with capitals restored.

    Args:
        text: The text to punctuate.
        words: The character ranges of its words.
        marks: The punctuation label of each word.
        language: The language code. With `en`, the pronoun `i` is capitalized, and with `zh` all marks are full-width.
        starts_sentence: Whether the first word starts a sentence.
    """
    parts = [text[: words[0][0]] if words else text]
    for (start, end), gap, mark in zip(words, find_gaps(text, words), marks, strict=True):
        word = text[start:end]
        if starts_sentence or (language == "en" and word[:1] == "i" and _ENGLISH_I.fullmatch(word)):
            word = _capitalize_word(word)
        if mark != OUTSIDE and classify_gap(gap) == OUTSIDE and not (mark == PERIOD and word.endswith(".")):
            closers_end = _CLOSERS.match(gap).end()  # type: ignore[union-attr]
            is_wide = language == "zh" or _WIDE_SCRIPT.match(word) is not None
            gap = gap[:closers_end] + _MARK_CHARACTERS[mark][is_wide] + gap[closers_end:]
        parts += word, gap
        starts_sentence = precedes_capital(mark, gap)
    return "".join(parts)


def precedes_capital(mark: str, gap: str = "") -> bool:
    """Return whether the word after a mark starts with a capital.

    Args:
        mark: The mark's label.
        gap: The text before that word, which may have a semicolon that is labelled as a period.
    """
    return mark in SENTENCE_ENDS and mark != SEMICOLON and not _MARK_PATTERNS[SEMICOLON].search(gap)


def _capitalize_word(word: str) -> str:
    """Return `word` with an initial capital. Words such as `iPhone`, `example.org` and `ßa` are unchanged."""
    capital = word[:1].title()
    is_plain = _PLAIN_WORD.fullmatch(word) or word.removesuffix(".") in TITLES
    return capital + word[1:] if is_plain and capital.lower() == word[:1] else word
