"""Classifying a column by the values of its cells."""

import re
from collections import Counter
from enum import IntEnum

from seqtag.core.limits import MAX_LABELS
from seqtag.core.schemes import OUTSIDE, split_tag
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.mark_names import parse_mark

PLACEHOLDERS = frozenset(["", "_", "-", "*"])
_MAX_DISTINCT_TAGS = 5 * MAX_LABELS
_MIN_OUTSIDE_FRACTION = 0.2  # Some part-of-speech tag sets have a tag O, which is rarer than this.
_CHUNK_LABELS = frozenset(["NP", "VP", "PP", "ADJP", "ADVP", "SBAR", "PRT", "CONJP", "NC", "VC", "PC", "VN", "AP"])
_TAG_START = re.compile(r"(?![a-z][-_]\d).(?:[-_|]|$)")  # `s_1` is an id.
# A malformed tag, such as `B-`, `B:PER`, `O.` or a full-width `O`, is not a label.
BARE_LABEL = re.compile(r"(?![BIESLUM](?:[\W_]|$))[^\W\dＡ-ｚ][^=|*()\[\]]*(?<![.,;:!?])", re.IGNORECASE)


class ColumnKind(IntEnum):
    """What a column holds. For a span task, a greater kind is stronger evidence of the tag column."""

    OTHER = 0
    EMPTY = 1
    """Only placeholders, such as `_`."""
    CHUNK_TAGS = 2
    """Span tags of phrases, such as `B-NP`."""
    ONLY_OUTSIDE = 3
    UNTYPED_TAGS = 4
    """`B`, `I` and `O`."""
    BARE_LABELS = 5
    """Labels without a prefix, such as `PERSON`, and `O`."""
    SPAN_TAGS = 6


def classify_column(cell_counts: Counter[str], unknown_tag: str | None = None) -> ColumnKind:
    """Return the kind of a column. Span tags are recognized by their majority, so that a typo is reported as one.

    Args:
        cell_counts: The number of cells with each value.
        unknown_tag: The tag that marks an unannotated token. None is the default one.
    """
    if len(cell_counts) > _MAX_DISTINCT_TAGS:
        return ColumnKind.OTHER
    outside_count = cell_counts[OUTSIDE] + cell_counts[OUTSIDE.lower()]
    unlabelled = PLACEHOLDERS | {OUTSIDE, OUTSIDE.lower(), unknown_tag or DEFAULT_UNKNOWN_TAG}
    value_count = cell_counts.total() - sum(cell_counts[cell] for cell in unlabelled)
    if not value_count:
        return ColumnKind.ONLY_OUTSIDE if outside_count else ColumnKind.EMPTY
    label_counts = Counter[str]()
    for cell in filter(_TAG_START.match, cell_counts):
        if cell not in unlabelled and (pair := split_tag(cell.upper().removeprefix(f"{OUTSIDE}|"))):
            label_counts[pair[1] if len(cell) > 1 else ""] += cell_counts[cell]
    if 2 * label_counts.total() > value_count:
        if label_counts.keys() == {""}:
            return ColumnKind.UNTYPED_TAGS
        chunk_count = sum(label_counts[label] for label in _CHUNK_LABELS)
        return ColumnKind.CHUNK_TAGS if 2 * chunk_count > label_counts.total() else ColumnKind.SPAN_TAGS
    has_outside = outside_count >= _MIN_OUTSIDE_FRACTION * (outside_count + value_count)
    if has_outside and all(map(BARE_LABEL.fullmatch, cell_counts.keys() - unlabelled)):
        return ColumnKind.BARE_LABELS
    return ColumnKind.OTHER


def has_marks(cell_counts: Counter[str]) -> bool:
    """Return whether nearly all cells of a column name punctuation marks or their absence, and one names a mark.

    Args:
        cell_counts: The number of cells with each value.
    """
    if len(cell_counts) > _MAX_DISTINCT_TAGS or cell_counts.keys() <= PLACEHOLDERS:
        return False
    mark_counts = Counter[str | None]()
    for cell, count in cell_counts.items():
        if cell:
            mark_counts[parse_mark(cell)] += count
    return 10 * mark_counts[None] <= mark_counts.total() and bool(mark_counts.keys() - {None, OUTSIDE})


def is_span_tag(cell: str) -> bool:
    """Return whether a cell is O, or a span tag with a label. Unlike `I` or `e-mail`, those are rarely words.

    Args:
        cell: The text of the cell.
    """
    return cell == OUTSIDE or (len(cell) > 2 and split_tag(cell) is not None)


def could_be_tag(cell: str) -> bool:
    """Return whether a cell of a tag column is a tag of some kind, as opposed to a column name or part of a comment.

    Args:
        cell: The text of the cell.
    """
    return cell.isupper() or cell in PLACEHOLDERS or bool(split_tag(cell.upper()) or parse_mark(cell))
