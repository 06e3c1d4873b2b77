"""Several layers of spans over one text: in separate tag columns, or stacked in one, as in `B-ORG|B-LOC`."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention, Sentence, sort_mentions
from seqtag.core.schemes import OUTSIDE, read_mentions, split_tag
from seqtag.data.formats.column_kinds import PLACEHOLDERS, is_span_tag
from seqtag.data.formats.columns import Table

_MAX_CONFLICT_FRACTION = 0.2
_MAX_REPEATED_FRACTION = 0.5
_MAX_COVERAGE = 0.8
_MIN_TOKENS_FOR_COVERAGE = 30
_MAX_STACK_DEPTH = 50


def are_layers(table: Table, indices: Sequence[int]) -> bool:
    """Return whether tag columns complement each other, unlike gold and predicted tags or two label sets.

    Each column is compared with the one that has the most spans. A further layer has other spans: nested ones, or
    ones with other labels. A second annotation of the same entities repeats their ranges or their labels.

    Args:
        table: The sentences, as columns.
        indices: The columns, each of which has at least one span.
    """
    *columns, main_column = sorted((_parse_column(table, index) for index in indices), key=_count_mentions)
    token_count = sum(map(len, table.get_column(indices[0])))
    covered_count = sum(end - start for start, end, _ in chain.from_iterable(main_column))
    if token_count >= _MIN_TOKENS_FOR_COVERAGE and covered_count > _MAX_COVERAGE * token_count:
        return False  # The column segments the text, into phrases or words.
    main_labels = {mention.label for mention in chain.from_iterable(main_column)}
    for column in columns:
        relations = Counter(
            _compare_mention(mention, main_mentions, main_labels)
            for mentions, main_mentions in zip(column, main_column, strict=True)
            for mention in mentions
        )
        if relations["conflict"] > _MAX_CONFLICT_FRACTION * relations.total():
            return False
        if relations["repeated"] > _MAX_REPEATED_FRACTION * _count_mentions(main_column):
            return False
    return True


def _compare_mention(mention: Mention, main_mentions: Sequence[Mention], main_labels: set[str]) -> str:
    index = bisect_right(main_mentions, mention.start, key=lambda other: other.end)
    if index == len(main_mentions) or main_mentions[index].start >= mention.end:
        return "conflict" if mention.label in main_labels else "distinct"
    other = main_mentions[index]
    is_crossing = (mention.start - other.start) * (mention.end - other.end) > 0
    if is_crossing or mention == other:
        return "conflict"
    return "repeated" if mention[:2] == other[:2] or mention.label == other.label else "distinct"


def _parse_column(table: Table, index: int) -> list[tuple[Mention, ...]]:
    pairs = {
        tag: (OUTSIDE, "") if tag in PLACEHOLDERS else split_tag(tag.upper()) or ("I", tag.upper())
        for tag in table.count_cells(index)
    }
    pairs["?"] = OUTSIDE, ""
    return [read_mentions(map(pairs.__getitem__, tags)) for tags in table.get_column(index)]


def _count_mentions(column: list[tuple[Mention, ...]]) -> int:
    return sum(map(len, column))


def split_stacked_tags(table: Table, index: int) -> list[Table]:
    """Return a copy of the table for each layer of a column, which has only that layer's tags in the column.

    Args:
        table: The sentences, as columns. It is the only result if no tags are stacked.
        index: The index of the tag column.
    """
    stacks = {
        tag: parts if all(map(is_span_tag, parts := tag.split("|"))) else [tag] for tag in table.count_cells(index)
    }
    depth = max(map(len, stacks.values()))
    if depth > _MAX_STACK_DEPTH:
        location = table.find_cell(index, max(stacks, key=lambda tag: len(stacks[tag])))
        raise SeqtagError(f"{location}: {depth:,} tags are stacked in one cell, and the limit is {_MAX_STACK_DEPTH}.")
    if depth == 1:
        return [table]
    return [
        table.map_column(index, {tag: parts[level] if level < len(parts) else OUTSIDE for tag, parts in stacks.items()})
        for level in range(depth)
    ]


def merge_layers(*layers: Sentence) -> Sentence:
    """Return one sentence with the annotations of all layers.

    Args:
        layers: The same tokens, with the annotations of each layer.
    """
    return replace(
        layers[0],
        mentions=sort_mentions(mention for layer in layers for mention in layer.mentions),
        unknown_indices=tuple(sorted({index for layer in layers for index in layer.unknown_indices})),
        ill_formed_mentions=sort_mentions(mention for layer in layers for mention in layer.ill_formed_mentions),
    )
