"""CoNLL-U, the format of Universal Dependencies, and CoNLL-U Plus, whose first line declares its columns."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import chain

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.columns import SentenceBlock, Table, split_row
from seqtag.data.formats.comments import find_intent, is_comment, starts_document
from seqtag.data.lines import peek_lines

_COLUMNS = ("id", "form", "lemma", "upos", "xpos", "feats", "head", "deprel", "deps", "misc")
_DECLARATION = re.compile(r"#\s*global\.columns\s*=(.*)")
_TOKEN_ID = re.compile(r"\d+([-.]\d+)?")
_ENTITY = re.compile(r"(?:^|\|)(?:NER|NE|name)=([^|]+)", re.IGNORECASE)
_SPAN_NUMBERS = re.compile(r"\d+(?::[^;]+)?(?:;\d+(?::[^;]+)?)*")


def is_conllu(head: Sequence[str]) -> bool:
    """Return whether the lines declare their columns, or the first row has the ten fields of CoNLL-U and the id 1.

    Args:
        head: The first lines of the file.
    """
    row = next((line.split("\t") for line in head if line.strip() and not line.startswith("#")), [])
    return any(map(_DECLARATION.match, head)) or (len(row) == len(_COLUMNS) and row[0].partition("-")[0] == "1")


def find_column_names(head: Sequence[str]) -> Sequence[str]:
    """Return the names that a CoNLL-U Plus file declares, in lower case, or else the ten standard names.

    Args:
        head: The first lines of the file.
    """
    match = next(filter(None, map(_DECLARATION.match, head)), None)
    return _COLUMNS if match is None else match[1].lower().split() or _COLUMNS


def read_conllu(lines: Iterable[tuple[int, str]], source: str, names: Sequence[str] = ()) -> Table:
    """Read the words, skipping multiword ranges and empty nodes. Entity tags in MISC become an extra column, `ner`.

    Args:
        lines: The number and the text of each line.
        source: The name of the input, for messages.
        names: The column names, if `lines` do not include the start of the file.
    """
    head, lines = peek_lines(iter(lines))
    names = names or find_column_names(head)
    id_index = names.index("id") if "id" in names else None
    blocks = list[SentenceBlock]()
    rows = list[list[str]]()
    line_numbers = list[int]()
    document_number = 0
    unread_counts = Counter[str]()
    intent = None
    for line_number, line in chain(lines, [(0, "")]):
        fields = [field.strip(" ") for field in line.rstrip().split("\t")] if "\t" in line else split_row(line)
        # With no id column first, a row may start with the token `#`.
        if line.lstrip().startswith("#") and (id_index == 0 or is_comment(line.lstrip(), fields, names)):
            document_number += starts_document(line.lstrip())
            if (value := find_intent(line.lstrip())) is not None:
                intent = value
            elif line.strip("# ") != "newdoc" and not _DECLARATION.match(line):
                unread_counts["comment line(s)"] += 1
        elif line.strip():
            has_all_fields = len(fields) == len(names)
            if not has_all_fields or not (match := _TOKEN_ID.fullmatch("1" if id_index is None else fields[id_index])):
                raise SeqtagError(f"{source}:{line_number}: a row needs the tab-separated fields {', '.join(names)}.")
            if match[1]:
                unread_counts["multiword range(s) or empty node(s)"] += 1
            else:
                rows.append(fields)
                line_numbers.append(line_number)
        elif rows:
            blocks.append(SentenceBlock.from_rows(rows, line_numbers[0], document_number, line_numbers))
            blocks[-1].intent = intent
            intent = None
            rows = []
            line_numbers = []
    unread = [f"{count:,} {kind}" for kind, count in unread_counts.items()]
    table = Table(source, blocks, names)
    for index, name in enumerate(names):
        if name not in _COLUMNS and _has_span_numbers(table.count_cells(index)):
            for block in blocks:
                block.columns[index] = _convert_span_numbers(block, index, source)
    if "misc" in names and "ner" not in names and any(map(_ENTITY.search, table.count_cells("misc"))):
        _move_entity_tags(table, names.index("misc"))
        names = (*names, "ner")
    return Table(source, blocks, names, unread)


def _move_entity_tags(table: Table, index: int) -> None:
    """Move the entity tags of the MISC column into a new last column."""
    cells = table.count_cells(index)
    tags = {cell: match[1] if (match := _ENTITY.search(cell)) else OUTSIDE for cell in cells}
    remainders = {cell: _ENTITY.sub("", cell, count=1).lstrip("|") or "_" for cell in cells}
    for block in table.blocks:
        block.columns.append(tuple(map(tags.__getitem__, block.columns[index])))
        block.columns[index] = tuple(map(remainders.__getitem__, block.columns[index]))


def _has_span_numbers(cells: Iterable[str]) -> bool:
    """Return whether a column numbers its spans as PARSEME does: `1:PER`, then `1`, and `*` outside any span."""
    values = set(cells) - {"_", "*"}
    return "*" in cells and any(":" in value for value in values) and all(map(_SPAN_NUMBERS.fullmatch, values))


def _convert_span_numbers(block: SentenceBlock, index: int, source: str) -> tuple[str, ...]:
    """Return stacked BIO tags. Each fragment of a discontinuous span becomes a span, and `_` is unannotated."""
    labels: dict[str, str] = {}
    levels: dict[str, int] = {}
    tags = []
    for row, cell in enumerate(block.columns[index]):
        items = dict(item.partition(":")[::2] for item in cell.split(";")) if cell not in ("_", "*") else {}
        levels = {number: level for number, level in levels.items() if number in items}
        stack = {level: f"I-{labels[number]}" for number, level in levels.items()}
        for number, label in items.items():
            if not labels.setdefault(number, label):
                raise SeqtagError(f"{source}:{block.get_line_number(row)}: span {number} starts without a label.")
            if number not in levels:
                levels[number] = min(set(range(len(stack) + 1)) - stack.keys())
                stack[levels[number]] = f"B-{labels[number]}"
        tag = "|".join(stack.get(level, OUTSIDE) for level in range(max(stack, default=0) + 1))
        tags.append(DEFAULT_UNKNOWN_TAG if cell == "_" else tag)
    return tuple(tags)
