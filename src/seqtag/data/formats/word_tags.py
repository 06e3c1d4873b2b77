"""One sentence per line, with each tag attached to its word: `Ada|B-PER`, `Ada|NNP|B-PER` or `Ada/PERSON`."""

from collections import Counter
from collections.abc import Sequence

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.columns import DOCUMENT_START, SentenceBlock, Table, split_row
from seqtag.data.lines import TextFile

_SEPARATORS = "|/"
_MIN_TAGGED_FRACTION = 0.9
_MAX_HEAD_CHARACTERS = 10_000


def find_tag_separator(head: Sequence[str]) -> str | None:
    """Return the character that joins nearly every word of the lines to its tag, or None.

    Args:
        head: The first lines of the file.
    """
    lines = (line for line in head if line.strip() and not line.startswith(("# ", DOCUMENT_START)))
    rows = [line[:_MAX_HEAD_CHARACTERS].split() for line in lines]
    items = [item for row in rows for item in row]
    for separator in _SEPARATORS:
        # With one item per line, `|` is the delimiter of a table.
        has_sentences = separator == "/" or 2 * sum(len(row) > 1 for row in rows) >= len(rows)
        tagged_count = sum(separator in item[1:-1] for item in items)
        if items and has_sentences and tagged_count >= _MIN_TAGGED_FRACTION * len(items):
            return separator
    return None


def read_word_tags(file: TextFile) -> Table:
    """Read the fields of each item as columns. Only the word may contain the separator.

    Args:
        file: The input.
    """
    separator = find_tag_separator(file.head) or _SEPARATORS[0]
    separator_counts = Counter(item.count(separator) for line in file.head for item in line.split())
    width = max(filter(None, separator_counts), key=lambda count: (separator_counts[count], -count), default=1) + 1
    blocks = []
    document_number = 0
    for line_number, line in file.lines:
        if not line.strip() or line.startswith("# "):
            continue
        rows = [item.rsplit(separator, width - 1) for item in split_row(line.replace("\t", " "))]
        if rows[0][0] == DOCUMENT_START:
            document_number += 1
            continue
        for row in rows:
            if len(row) != width or not all(row):
                raise SeqtagError(
                    f"{file.name}:{line_number}: {separator.join(row)[:80]!r} is not {width} fields joined by "
                    f"{separator!r}, such as a word and its tag."
                )
        blocks.append(SentenceBlock.from_rows(rows, line_number, document_number, [line_number]))
    if len(blocks) > 1 and all(len(block.columns[0]) == 1 for block in blocks):
        raise SeqtagError(
            f"{file.name} has one word per line. Put each sentence on one line, or replace {separator!r} with a tab."
        )
    return Table(file.name, blocks)
