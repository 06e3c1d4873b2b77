"""Finding sentence boundaries in raw text that has been split into tokens."""

import re
from bisect import bisect_left
from collections.abc import Sequence

from seqtag.text.line_breaks import find_line_breaks
from seqtag.text.word_lists import (
    CLOSERS,
    LOWERCASE_STARTERS,
    MONTH_NAMES,
    NON_FINAL_ABBREVIATIONS,
    NUMBER_PREFIXES,
    ORDINAL_PREFIXES,
    SENTENCE_STARTERS,
    STOP_CHARACTERS,
    is_abbreviation,
)
from seqtag.text.word_tokenizer import Offsets

_FULL_STOPS = frozenset("。！？")
STOPS = STOP_CHARACTERS | {"..."}
_STOP = re.compile(f"[{''.join(STOP_CHARACTERS)}](?!(?<=[.])[0-9])")
_CLOSERS = frozenset(CLOSERS)
_CONTINUATIONS = frozenset(",;:") | STOP_CHARACTERS
_CURRENCY_SIGNS = frozenset("$€£¥₹#")
_EMOTICON = re.compile(r"[:;=]-?[()DP]+(?!\S)")
_NUMBER_START = re.compile(r"\d|[IVX]{2,}$")
_MAX_ORDINAL_DIGITS = 3
_MAX_ABBREVIATION_LENGTH = 5


def find_boundaries(text: str, tokens: Sequence[str], offsets: Sequence[Offsets]) -> tuple[list[int], list[int]]:
    """Return the index of each sentence's first token, and of each period that belongs to an ordinal number.

    Args:
        text: The normalized text.
        tokens: Its tokens.
        offsets: Their character ranges in `text`.
    """
    if not tokens:
        return [], []
    line_starts = [] if text.isprintable() else find_line_breaks(text, offsets)
    head = text[: offsets[-1][0]]
    has_stop = ("." in head or "!" in head or "?" in head) if head.isascii() else _STOP.search(head)
    if not has_stop:
        return [0, *line_starts], []
    scanner = _StopScanner(text, tokens, offsets, {0, *line_starts})
    for match in _STOP.finditer(head):
        index = bisect_left(offsets, (match.end(), 0)) - 1
        if offsets[index][1] == match.end():
            scanner.visit_stop(index)
    return sorted(scanner.starts), scanner.ordinal_periods


class _StopScanner:
    """Decides for each stop (`.`, `!`, `?` or an equivalent), from left to right, whether it ends a sentence."""

    def __init__(self, text: str, tokens: Sequence[str], offsets: Sequence[Offsets], starts: set[int]) -> None:
        self.text = text
        self.tokens = tokens
        self.offsets = offsets
        self.starts = starts
        self.ordinal_periods: list[int] = []
        self.last_start = 0
        self.next_ordinal: int | None = None

    def visit_stop(self, index: int) -> None:
        """Record the sentence start after the token at `index`, which ends with a stop, if there is one."""
        tokens = self.tokens
        next_index = index + 1
        while next_index < len(tokens) and tokens[next_index] in _CLOSERS and self._is_attached(next_index):
            next_index += 1
        emoticon = next_index < len(tokens) and _EMOTICON.match(self.text, self.offsets[next_index][0])
        if emoticon:
            next_index = bisect_left(self.offsets, (emoticon.end(), 0), next_index)
        if next_index == len(tokens) or tokens[next_index][0] in _CONTINUATIONS:
            return
        if emoticon or self._is_sentence_end(index, next_index):
            self.starts.add(next_index)
            self.last_start = next_index

    def _is_attached(self, index: int) -> bool:
        return index > 0 and self.offsets[index - 1][1] == self.offsets[index][0]

    def _is_sentence_end(self, index: int, next_index: int) -> bool:
        stop = self.tokens[index]
        next_word = self.tokens[next_index]
        if stop in _FULL_STOPS:
            return True
        word = self.tokens[index - 1] if self._is_attached(index) else ""
        if stop[-1] == "." and stop[0] != ".":
            return self._ends_after_abbreviation(stop[:-1], index, next_index)
        if stop == "." and word:
            if is_abbreviation(word):
                return self._ends_after_abbreviation(word, index, next_index)
            if word.lower() in NUMBER_PREFIXES and _NUMBER_START.match(next_word):
                return False
            if next_index == index + 1 and word.isdecimal() and self._is_ordinal(index - 1):
                self.ordinal_periods.append(index)
                self.next_ordinal = int(word) + 1
                return False
        if self._is_attached(next_index):
            # The space is missing, as in `Paris.Then`.
            is_word_start = next_word.istitle() or next_word in LOWERCASE_STARTERS
            return next_index == index + 1 and len(word) > 1 and stop in ".!?" and is_word_start
        if not next_word[0].islower():
            return len(stop) == 1 or next_word.istitle()
        # In `"Why?" he asked` and `well... maybe` the sentence continues.
        if next_index > index + 1 or stop[-1] == "…" or stop.startswith("..."):
            return False
        if next_word in LOWERCASE_STARTERS or next_word.startswith(("http", "www.")):
            return True
        if stop != ".":
            return stop == "?" or not word.istitle()  # `Yahoo! said`
        # Where sentences start with a capital, a short word before a lower-case one is an unlisted abbreviation.
        is_short = 0 < len(word) <= _MAX_ABBREVIATION_LENGTH or "." in word
        return not (is_short and self.tokens[self.last_start].istitle())

    def _ends_after_abbreviation(self, abbreviation: str, index: int, next_index: int) -> bool:
        next_word = self.tokens[next_index]
        if abbreviation.lower() in NON_FINAL_ABBREVIATIONS:
            return False
        if abbreviation == "etc" or (next_index > index + 1 and self.tokens[index + 1] in '"”»'):
            return next_word[0].isupper()
        is_initial = len(next_word) == 1 and self.text.startswith(".", self.offsets[next_index][1])
        return next_word in SENTENCE_STARTERS and not is_initial

    def _is_ordinal(self, index: int) -> bool:
        """Return whether the number at `index`, before a period, numbers a list item or is a date such as `3. Mai`."""
        number = self.tokens[index]
        previous = self.tokens[index - 1] if index else ""
        next_word = self.tokens[index + 2]
        if len(number) > _MAX_ORDINAL_DIGITS or previous in _CURRENCY_SIGNS or self._is_attached(index + 2):
            return False
        if index in self.starts or (previous == ":" and number == "1"):
            return True
        if next_word in SENTENCE_STARTERS:
            return False
        is_english = previous == "am" and self.tokens[index - 2] in ("I", "i")
        if (previous.lower() in ORDINAL_PREFIXES and not is_english) or next_word.lower() in MONTH_NAMES:
            return True
        return int(number) == self.next_ordinal
