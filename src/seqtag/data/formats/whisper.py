"""The JSON that Whisper, whisper.cpp, WhisperX and the Hugging Face speech recognition pipeline write."""

import json
import re
from collections.abc import Sequence
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.subtitles import CueText, SubtitleDocument
from seqtag.text.edits import split_edited_text

_SEGMENT_KEYS = ("segments", "transcription", "chunks")
_WORD_KEYS = ("words", "word_segments")
_TIMED_LIST = re.compile(rf'"(?:{"|".join(_SEGMENT_KEYS + _WORD_KEYS)})"\s*:\s*\[\s*[{{\]]')
_TIME_KEYS = frozenset(["start", "timestamp", "timestamps"])
_WHITESPACE = re.compile(r"(\s+)")

_Fields = list[tuple[dict[str, Any], str]]
"""The object and the key of each string of one copy of the transcript."""


def has_timed_list(head: Sequence[str]) -> bool:
    """Return whether a JSON file starts like a recognizer's result, so that it must be parsed as a whole.

    Args:
        head: The first lines of the file.
    """
    text = "\n".join(head).lstrip()
    return text.startswith("{") and _TIMED_LIST.search(text) is not None


class WhisperDocument:
    """A recognizer's result. It holds the transcript up to three times: in segments, as one text, and in words.

    Args:
        result: The parsed JSON, which `format_content` changes.
        content: The JSON as text, whose style the output follows.

    Attributes:
        texts: The speech of each distinct copy. Copies that differ only in whitespace are edited as one.
    """

    def __init__(self, result: dict[str, Any], content: str) -> None:
        self._result = result
        self._indent = 2 if "\n" in content.strip() else None
        self._is_ascii = content.isascii()
        segments = _list_objects([result], _SEGMENT_KEYS)
        word_lists = [_list_objects(segments, ["words"]), *(_list_objects([result], [key]) for key in _WORD_KEYS)]
        copies_by_characters: dict[str, list[_Fields]] = {}
        for fields in map(_find_text_fields, [segments, [result], *word_lists]):
            characters = "".join(_join_fields(fields).split())
            if characters:
                copies_by_characters.setdefault(characters, []).append(fields)
        self._copy_groups = list(copies_by_characters.values())
        self._cues = [CueText.from_line(_join_fields(copies[0]), speech_only=True) for copies in self._copy_groups]
        self.texts = [cue.text for cue in self._cues]

    @classmethod
    def from_content(cls, content: str) -> "WhisperDocument | None":
        """Return the document, or None if `content` is not one JSON object with timed segments or words.

        Args:
            content: The content of a file.
        """
        try:
            result = json.loads(content)  # msgspec rejects the NaN that WhisperX writes for an unaligned word.
        except (ValueError, RecursionError):
            return None
        if not isinstance(result, dict):
            return None
        is_timed = any(_TIME_KEYS & item.keys() for item in _list_objects([result], _SEGMENT_KEYS + _WORD_KEYS))
        is_silent = any(result.get(key) == [] for key in _SEGMENT_KEYS)
        return cls(result, content) if is_timed or is_silent else None

    def format_content(self, edited_texts: Sequence[str]) -> str:
        """Return the JSON with edited text in each copy of the transcript. No other value changes.

        Args:
            edited_texts: `texts`, with characters inserted or changed in case, but none removed.
        """
        for copies, cue, edited in zip(self._copy_groups, self._cues, edited_texts, strict=True):
            characters = "".join(cue.restore_markup(edited).split())
            for fields in copies:
                _replace_fields(fields, characters)
        content = json.dumps(self._result, indent=self._indent, ensure_ascii=self._is_ascii)
        return content.encode(errors="backslashreplace").decode()  # A lone surrogate stays a JSON escape.


def parse_timed_text(content: str, source: str) -> SubtitleDocument | WhisperDocument:
    """Return the speech of SRT, WebVTT or a recognizer's JSON, as a document that can be written back.

    Args:
        content: The content of a file.
        source: The name of the input, for messages.
    """
    content = content.removeprefix("\ufeff")
    if not content.lstrip().startswith("{"):
        return SubtitleDocument(re.split(r"\r\n?|\n", content), source, speech_only=True)
    document = WhisperDocument.from_content(content)
    if document is None:
        raise SeqtagError(f"{source} is not Whisper's JSON: one valid object whose `segments` have `start` and `text`.")
    return document


def _list_objects(parents: Sequence[dict[str, Any]], keys: Sequence[str]) -> list[dict[str, Any]]:
    lists = [parent[key] for parent in parents for key in keys if isinstance(parent.get(key), list)]
    return [item for items in lists for item in items if isinstance(item, dict)]


def _find_text_fields(items: Sequence[dict[str, Any]]) -> _Fields:
    keys = ["word" if "word" in item else "text" for item in items]
    return [(item, key) for item, key in zip(items, keys, strict=True) if isinstance(item.get(key), str)]


def _join_fields(fields: _Fields) -> str:
    """Join the strings. If most start with a space, as Whisper's do, one without it continues a word."""
    strings = [item[key] for item, key in fields]
    return ("" if 2 * sum(string[:1].isspace() for string in strings) > len(strings) else " ").join(strings)


def _replace_fields(fields: _Fields, characters: str) -> None:
    """Distribute `characters`, an edited transcript without whitespace, over fields that keep their own whitespace."""
    pieces_by_field = [_WHITESPACE.split(item[key]) for item, key in fields]
    words = iter(split_edited_text([word for pieces in pieces_by_field for word in pieces[::2]], characters))
    for (item, key), pieces in zip(fields, pieces_by_field, strict=True):
        item[key] = "".join(piece if index % 2 else next(words) for index, piece in enumerate(pieces))
