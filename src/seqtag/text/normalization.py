"""Decoding HTML entities and removing invisible characters and line-end hyphens, with offsets into the original."""

import html
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

from seqtag.text.word_lists import COMPOUND_PREFIXES, COMPOUND_SUFFIXES, CONJUNCTIONS
from seqtag.text.word_tokenizer import Offsets

_MAX_WORD_LENGTH = 30
_INVISIBLE = "\xad\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u2069\ufeff"
_JOINERS = "\u200c\u200d"
# Joiners are part of the spelling in Arabic and Indic scripts, and of emoji sequences.
_USES_JOINERS = "\u0590-\u1dff\u2070-\ufefe\uff00-\U0010ffff"
_LINE_END = r"[ \t]*+(?:\r\n?|\n)[ \t]*+"
_EDIT = re.compile(
    # The lookahead rejects most positions quickly. A search holds the GIL, so it delays a server's other requests.
    rf"(?=[-&\u2010{_INVISIBLE}{_JOINERS}])(?:"
    r"(?P<entity>&(?:amp;){0,2}(?:[a-zA-Z][a-zA-Z0-9]{1,31}|#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6});)"
    rf"|(?<=\w)(?P<hyphen>[-\u2010\xad]){_LINE_END}(?=(?P<suffix>\w{{1,{_MAX_WORD_LENGTH}}}))"
    rf"|[{_INVISIBLE}]++|(?<![{_USES_JOINERS}])[{_JOINERS}]++)"
)
_HYPHEN_AT_LINE_END = re.compile(r"-[ \t]*+[\r\n]")
_NON_ASCII_EDIT = re.compile(f"[\u2010{_INVISIBLE}{_JOINERS}]")
_PREFIX = re.compile(r"(?<![-\w])[-\w]++$")
_COMPOUND = re.compile(r"\b\w++-\w++")
# In Thai, Lao, Burmese and Khmer, U+200B separates words.
_SEPARATOR = re.compile("(?<=[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff])\u200b")


class NormalizedText(NamedTuple):
    """A text after its edits. Edit `i` is at `starts[i]:ends[i]`, and what follows it moved left by `shifts[i + 1]`."""

    text: str
    starts: list[int]
    ends: list[int]
    shifts: list[int]

    def restore_offsets(self, offsets: list[Offsets]) -> list[Offsets]:
        """Map `offsets` in the normalized text to the original. A range excludes characters removed at its edges.

        Args:
            offsets: Character ranges in the normalized text.
        """
        _, starts, ends, shifts = self
        return [
            (start + shifts[bisect_right(ends, start)], end + shifts[bisect_left(starts, end)])
            for start, end in offsets
        ]


def needs_normalization(text: str) -> bool:
    """Return whether `normalize_text` might change `text`. It is much faster than that function.

    Args:
        text: Raw text.
    """
    if "&" in text or (("\n" in text or "\r" in text) and _HYPHEN_AT_LINE_END.search(text)):
        return True
    return not text.isascii() and _NON_ASCII_EDIT.search(text) is not None


def normalize_text(text: str) -> NormalizedText:
    """Return `text` as a model reads it: `AT&amp;T` becomes `AT&T`, and a word hyphenated at a line end is joined.

    Args:
        text: Raw text.
    """
    parts: list[str] = []
    starts: list[int] = []
    ends: list[int] = []
    shifts = [0]
    position = 0
    for start, end, replacement in _find_edits(text):
        parts += text[position:start], replacement
        starts.append(start - shifts[-1])
        ends.append(starts[-1] + len(replacement))
        shifts.append(end - ends[-1])
        position = end
    parts.append(text[position:])
    return NormalizedText("".join(parts), starts, ends, shifts)


def _find_edits(text: str) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, replacement). A replacement has at most one character, so no token ends inside it."""
    compounds: set[str] | None = None
    for match in _EDIT.finditer(text):
        replacement: str | None
        if match["entity"]:
            replacement = _decode_entity(match[0])
        elif match["hyphen"]:
            if compounds is None:
                compounds = {compound[0] for compound in _COMPOUND.finditer(text.lower())}
            replacement = _choose_hyphen(match, compounds)
        else:
            replacement = " " if _SEPARATOR.match(text, match.start()) else ""
        if replacement is not None:
            yield match.start(), match.end(), replacement


def _decode_entity(entity: str) -> str | None:
    """Return the character of `entity`, which may be escaped twice, or None if it is not an HTML entity."""
    character = html.unescape("&" + entity[entity.rfind(";", 0, -1) + 1 :].removeprefix("&"))
    if len(character) > 1:
        return None
    return "" if _EDIT.fullmatch(character) else character


def _choose_hyphen(match: re.Match[str], compounds: set[str]) -> str | None:
    """Return what replaces a hyphen and the line end after it: nothing, a hyphen, or None to keep both.

    Args:
        match: The hyphen and the line end.
        compounds: The lower-case words that the text hyphenates within a line.
    """
    if match["hyphen"] == "\xad":
        return ""
    suffix = match["suffix"]
    if suffix in CONJUNCTIONS:
        return None
    before = _PREFIX.search(match.string[max(match.start() - _MAX_WORD_LENGTH, 0) : match.start()])
    prefix = before[0] if before else ""
    is_compound = (
        prefix.lower() in COMPOUND_PREFIXES
        or suffix.lower() in COMPOUND_SUFFIXES
        or f"{prefix}-{suffix}".lower() in compounds
    )
    is_one_word = len(prefix) > 1 and (prefix + suffix).isalpha() and prefix[1:].isupper() == suffix[0].isupper()
    return "" if is_one_word and not is_compound else "-"
