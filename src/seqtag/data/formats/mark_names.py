"""The names that files give to punctuation marks."""

from seqtag.core.schemes import OUTSIDE
from seqtag.text.marks import COLON, COMMA, ENUMERATION, EXCLAMATION, PERIOD, QUESTION, SEMICOLON

_MARK_ALIASES = {
    OUTSIDE: ["O", "0", "_", "NONE", "SPACE", "_SPACE"],
    COMMA: ["COMMA", "DASH", ",", "，", "-", "--"],
    PERIOD: ["PERIOD", "FULLSTOP", ".", "。"],
    QUESTION: ["QUESTION", "QUESTIONMARK", "?", "？"],
    EXCLAMATION: ["EXCLAMATION", "EXCLAMATIONMARK", "!", "！"],
    COLON: ["COLON", ":", "："],
    SEMICOLON: ["SEMICOLON", ";", "；"],
    ENUMERATION: ["ENUMERATION", "、"],
}
MARKS_BY_ALIAS = {name: mark for mark, names in _MARK_ALIASES.items() for name in names}


def parse_mark(name: str) -> str | None:
    """Return the mark that a name denotes, or None if it denotes none.

    Args:
        name: A label such as `FULLSTOP` or `Question mark`, or a punctuation character.
    """
    name = name.upper()
    return MARKS_BY_ALIAS.get(name) or MARKS_BY_ALIAS.get(name.lstrip("-,.?!;:").replace("_", "").replace(" ", ""))
