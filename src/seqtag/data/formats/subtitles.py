"""Subtitles in SubRip (SRT) and WebVTT: the spoken text, without cue numbers, timestamps and markup.

Cue text is replaced in place, because subtitle libraries reformat the timestamps of a file that they write.
"""

import html
import re
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import regex

from seqtag.core.errors import SeqtagError
from seqtag.data.lines import get_file_suffix
from seqtag.text.edits import split_edited_text

_TIMESTAMP = r"(?:\d+:)?\d{1,2}:\d{1,2}(?:[.,:]\d+)?"
_TIMING = re.compile(rf"\s*{_TIMESTAMP}\s*(?:[-–—]+ ?>|→)\s*{_TIMESTAMP}")
_METADATA = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_TAG = r"</?\w[^<>]*>|\{\\[^{}]*\}"
_SOUND = r"\[[^\[\]]*\]:?|\([^()]*\):?|[♪♫]|>>+|(?:&gt;){2,}"
_NAME = r"(?:\p{Lu}|speaker|spk)[\w.'’-]*+(?: [\p{Lu}\d#][\w.'’-]*+){0,2}"
_SPEAKER = rf"^(?:\s|{_TAG}|{_SOUND}|[-–—](?![-\d]))*+(?:{_NAME}:(?![^\s<]))?"
_MARKUP = regex.compile(rf"({_TAG}|&#?\w+;)")
_NON_SPEECH = regex.compile(rf"({_SPEAKER}|{_TAG}|{_SOUND}|&#?\w+;)")
_ENTITY = re.compile(r"&#?\w+;")
_MIN_ROLLING_FRACTION = 1 / 3


def is_subtitles(name: str, head: Sequence[str]) -> bool:
    """Return whether a file is SRT or WebVTT, by its extension or its first lines.

    Args:
        name: The file name.
        head: The first lines of the file.
    """
    lines = [line for line in head if line.strip()][:2]
    has_header = bool(lines) and lines[0].startswith("WEBVTT")
    return get_file_suffix(name) in ("srt", "vtt") or has_header or any(map(_TIMING.match, lines))


def find_spoken_lines(lines: Sequence[str]) -> list[int]:
    """Return the indices of the lines that hold cue text.

    Args:
        lines: All lines of a subtitle file.
    """
    indices = []
    is_webvtt = any(line.startswith("WEBVTT") for line in lines[:10])
    is_metadata = False
    starts_block = True
    for index, line in enumerate(lines):
        if not line.strip() or _TIMING.match(line):
            is_metadata = False
        elif starts_block and is_webvtt and _METADATA.match(line):
            is_metadata = True
        elif not is_metadata:
            precedes_timing = index + 1 < len(lines) and _TIMING.match(lines[index + 1])
            if not (precedes_timing and (starts_block or line.strip().isdigit())):
                indices.append(index)
        starts_block = not line.strip()
    return indices


class CueText(NamedTuple):
    """A line of cue text, as consecutive pieces.

    Attributes:
        raw_pieces: Each piece as the file has it.
        plain_pieces: Each piece as a model reads it: a tag is empty, and a character reference is decoded.
    """

    raw_pieces: list[str]
    plain_pieces: list[str]

    @classmethod
    def from_line(cls, line: str, *, speech_only: bool) -> "CueText":
        """Split a line at its markup.

        Args:
            line: One line of cue text.
            speech_only: Whether speaker labels and sound descriptions count as markup.
        """
        pieces = (_NON_SPEECH if speech_only else _MARKUP).split(line)
        return cls(pieces, [_decode_markup(piece) if index % 2 else piece for index, piece in enumerate(pieces)])

    @property
    def text(self) -> str:
        """The line without its markup."""
        return "".join(self.plain_pieces)

    def restore_markup(self, edited: str) -> str:
        """Return `edited` with the markup of the line.

        Args:
            edited: `text`, with characters inserted or changed in case, but none removed.
        """
        pieces = zip(self.raw_pieces, self.plain_pieces, split_edited_text(self.plain_pieces, edited), strict=True)
        return "".join(edited_piece.replace(plain, raw, 1) for raw, plain, edited_piece in pieces)


def strip_markup(line: str, *, speech_only: bool = False) -> str:
    """Return cue text without its tags, and with its character references decoded.

    Args:
        line: One line of cue text.
        speech_only: Whether speaker labels and sound descriptions are removed too.
    """
    return CueText.from_line(line, speech_only=speech_only).text


class SubtitleDocument:
    """An SRT or WebVTT file, whose cues are one text because sentences span cues.

    Args:
        lines: All lines of the file.
        source: The name of the input, for messages.
        speech_only: Whether speaker labels and sound descriptions are excluded from the text.

    Attributes:
        texts: One text, with a line for each line of cue text.
    """

    def __init__(self, lines: Sequence[str], source: str, *, speech_only: bool) -> None:
        self._lines = lines
        self._speech_only = speech_only
        texts = {index: strip_markup(lines[index], speech_only=speech_only) for index in find_spoken_lines(lines)}
        if texts and not any(map(_TIMING.match, lines)):
            raise SeqtagError(f"{source} is not SRT or WebVTT: it has no line such as 00:00:01,000 --> 00:00:02,000.")
        indices = [index for index, text in texts.items() if text.strip()]
        # Rolling captions show each line again in the next cue, although it was spoken once.
        repeat_count = sum(texts[first] == texts[second] for first, second in pairwise(indices))
        is_rolling = repeat_count > _MIN_ROLLING_FRACTION * len(indices) and repeat_count < len(indices) - 1
        self._index_groups = [list(group) for _, group in groupby(indices, texts.get if is_rolling else None)]
        self.texts = ["\n".join(texts[group[0]] for group in self._index_groups)]

    def format_content(self, edited_texts: Sequence[str]) -> str:
        """Return the file with edited cue text. Nothing else in it changes.

        Args:
            edited_texts: `texts`, with characters inserted or changed in case, but none removed.
        """
        lines = list(self._lines)
        for group, edited in zip(self._index_groups, edited_texts[0].split("\n"), strict=False):
            for index in group:
                lines[index] = CueText.from_line(lines[index], speech_only=self._speech_only).restore_markup(edited)
        return "\n".join(lines)


def _decode_markup(markup: str) -> str:
    return html.unescape(markup).replace("\n", " ") if _ENTITY.fullmatch(markup) else ""
