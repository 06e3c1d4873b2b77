"""Distinguishing line breaks that separate sentences from those that wrap a paragraph."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise, starmap, takewhile

from seqtag.text.word_lists import CLOSERS, FUNCTION_WORDS, SENTENCE_STARTERS, STOP_CHARACTERS, is_abbreviation
from seqtag.text.word_tokenizer import Offsets

_LIST_MARKER = re.compile(r"[-*•·–>#]+\s|\d{1,3}[.)]\s")
_NEIGHBOR_COUNT = 3
_MIN_FULL_WIDTH = 40
_MAX_RAGGED_WIDTH = 100
_MAX_SALUTATION_WORDS = 3


def find_line_breaks(text: str, offsets: Sequence[Offsets]) -> list[int]:
    """Return the index of each token, except the first, that starts a sentence because it starts a line.

    Args:
        text: The normalized text.
        offsets: The character ranges of its tokens.
    """
    return [bisect_left(offsets, (start, 0)) for start in _find_break_offsets(text)][1:]


def _find_break_offsets(text: str) -> Iterator[int]:
    raw_lines = text.splitlines(keepends=True)
    lines = [line.strip() for line in raw_lines]
    paragraph_start = 0
    paragraph: list[str] = []
    for index, offset in enumerate(accumulate(map(len, raw_lines[:-1]), initial=0)):
        if not lines[index]:
            paragraph = []
        elif not paragraph:
            paragraph_start = index
            paragraph = list(takewhile(bool, map(lines.__getitem__, range(index, len(lines)))))
            yield offset
        elif not _is_wrapped(paragraph, index - 1 - paragraph_start):
            yield offset


def _is_wrapped(lines: list[str], index: int) -> bool:
    """Return whether the sentence continues after `lines[index]`, by its words or by the layout of the paragraph."""
    line = lines[index]
    next_line = lines[index + 1]
    if next_line[0].islower():
        return True
    last_word = line.rsplit(maxsplit=1)[-1]
    if _has_final_stop(last_word):
        return last_word[-1] == "." and is_abbreviation(last_word[:-1]) and not _LIST_MARKER.match(next_line)
    if _LIST_MARKER.match(next_line):
        return False
    if _is_continued(line, next_line):
        return True
    first = max(index - _NEIGHBOR_COUNT, 0)
    neighbors = lines[first : index + _NEIGHBOR_COUNT + 1]
    width = max(map(len, neighbors))
    next_word = next_line.split(maxsplit=1)[0]
    # The next word would not have fitted.
    if width >= _MIN_FULL_WIDTH and len(line) + 1 + len(next_word) > width:
        return True
    # Lines of uneven length are joined only where the line break could be inside a name.
    if width > _MAX_RAGGED_WIDTH or not (last_word[0].isalpha() and line[-1].isalpha() and next_word[0].isalpha()):
        return False
    if next_word in SENTENCE_STARTERS:
        return False
    is_long = width < _MIN_FULL_WIDTH or 2 * len(line) >= width
    is_prose = _is_prose(line)
    if any(starmap(_is_continued, pairwise(neighbors))):
        return is_long or is_prose
    # A list has no sentence-final punctuation, and a heading or an address has no lower-case words.
    return is_long and is_prose and any(map(_has_final_stop, neighbors[index + 1 - first :]))


def _has_final_stop(line: str) -> bool:
    return line.rstrip(CLOSERS)[-1:] in STOP_CHARACTERS


def _is_continued(line: str, next_line: str) -> bool:
    """Return whether the words around the line end show that the sentence continues."""
    if next_line[0].islower():
        return True
    words = line.rsplit(maxsplit=_MAX_SALUTATION_WORDS)
    return len(words) > _MAX_SALUTATION_WORDS if line[-1] == "," else words[-1] in FUNCTION_WORDS


def _is_prose(line: str) -> bool:
    words = line.split()
    return words[0] in SENTENCE_STARTERS or any(map(str.islower, words))
