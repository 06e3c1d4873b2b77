"""Distinguishing comment rows and id rows from token rows. A token may start with `#` too."""

import re
from collections.abc import Sequence

from seqtag.data.formats.column_kinds import could_be_tag, is_span_tag

_METADATA = re.compile(r"# +(?:[\w.:-]+ *=|new(?:doc|par)\b)")
_ID_ROW = re.compile(r"</?(?:s|p|sentence|text|doc|document)(?: [^<>]*)?>|\w*id[:=]\S+", re.IGNORECASE)
_SENTENCE_START = re.compile(r"# *(?:sent_id|id|new(?:doc|par))\b|[^#]")
_INTENT = re.compile(r"# *intent *[=:](.*)")
_DOCUMENT_START = re.compile(r"# *(?:newdoc|begin document)\b|<doc", re.IGNORECASE)


def is_comment(line: str, cells: Sequence[str], token_row: Sequence[str], *, is_in_sentence: bool = False) -> bool:
    """Return whether a line is a comment or an id row: it looks like one, and does not fit the file's columns.

    Args:
        line: One line of a column file.
        cells: Its cells.
        token_row: The cells of a token row of the same file. It is empty if none is known.
        is_in_sentence: Whether the line follows a token row. There, a malformed token row is more likely.
    """
    if not line.startswith("#"):
        return len(token_row) != 1 and _ID_ROW.fullmatch(line.rstrip()) is not None
    if _METADATA.match(line):
        return True
    if any(map(is_span_tag, cells[1:])):
        return False
    if len(cells) != len(token_row):
        return (bool(token_row) or len(cells) > 2) and (not is_in_sentence or line.startswith("# "))
    tag_cells = [cell for cell, other in zip(cells[1:], token_row[1:], strict=True) if is_span_tag(other)]
    has_no_tag = bool(tag_cells) and not any(map(could_be_tag, tag_cells))
    return has_no_tag and not is_in_sentence and cells[0].partition(" ")[0] == "#"


def starts_sentence(comment: str) -> bool:
    """Return whether a comment or an id row ends the sentence before it, even with no blank line.

    Args:
        comment: A line for which `is_comment` is true.
    """
    return _SENTENCE_START.match(comment) is not None


def find_intent(comment: str) -> str | None:
    """Return the value of a comment such as `# intent = greet`, or None for any other comment.

    Args:
        comment: A line for which `is_comment` is true.
    """
    return None if (match := _INTENT.match(comment)) is None else match[1]


def starts_document(comment: str) -> bool:
    """Return whether a comment or an id row starts a document.

    Args:
        comment: A line for which `is_comment` is true.
    """
    return _DOCUMENT_START.match(comment) is not None
