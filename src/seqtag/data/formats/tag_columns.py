"""Decoding a column of tags, in any scheme, into mentions."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention
from seqtag.core.schemes import BIO, IOB1, OUTSIDE, PER_TOKEN, Scheme, infer_scheme, read_mentions, split_tag
from seqtag.data.formats.column_kinds import (
    BARE_LABEL,
    PLACEHOLDERS,
    ColumnKind,
    classify_column,
    has_marks,
    is_span_tag,
)
from seqtag.data.formats.columns import Table
from seqtag.data.formats.span_labels import choose_label_spellings

IO = Scheme("IO", "I-", "I-", "I-", "I-")
"""Labels without a prefix: each run of one label is a mention."""

_DECISIVE_VOTE_MARGIN = 1000
_SUFFIXED_TAG = re.compile(r"(.+)[-_]([BIES])")


@dataclass(frozen=True)
class TagColumn:
    """Each sentence's normalized tags, and the mentions that they encode. Unknown span tags are normalized to O."""

    scheme: Scheme
    tags: Sequence[Sequence[str]]
    mentions: list[tuple[Mention, ...]]

    def find_violations(self) -> Iterator[tuple[int, int]]:
        """Yield the sentence index and token index of each sentence's first tag that violates the scheme."""
        if self.scheme is PER_TOKEN:
            return
        # In a scheme with no tag for the last token, only the first tag of a mention can be wrong.
        first_prefix = self.scheme.first[0] if self.scheme.last == self.scheme.inside else ""
        for index, (tags, mentions) in enumerate(zip(self.tags, self.mentions, strict=True)):
            for start, _, _ in mentions:
                if tags[start][0] != first_prefix:
                    if list(tags) != (expected := self.scheme.encode_mentions(mentions, len(tags))):
                        yield index, next(row for row, tag in enumerate(tags) if tag != expected[row])
                    break

    def find_ill_formed(self, sentence_index: int, scheme: Scheme) -> tuple[Mention, ...]:
        """Return the mentions of one sentence whose tags differ from what `scheme` writes for them.

        Args:
            sentence_index: Index into `tags` and `mentions`.
            scheme: The scheme that the tags must follow.
        """
        tags = list(self.tags[sentence_index])
        mentions = self.mentions[sentence_index]
        expected = scheme.encode_mentions(mentions, len(tags))
        return tuple(
            mention
            for mention in mentions
            if tags[mention.start : mention.end] != expected[mention.start : mention.end]
        )

    def filter_well_formed(self, scheme: Scheme) -> list[tuple[Mention, ...]]:
        """Return, for each sentence, the mentions whose tags are exactly their encoding in a scheme.

        Args:
            scheme: The scheme that the tags must follow.
        """
        well_formed_mentions = []
        for tags, mentions in zip(self.tags, self.mentions, strict=True):
            expected = scheme.encode_mentions(mentions, len(tags))
            well_formed_mentions.append(
                tuple(
                    mention
                    for mention in mentions
                    if list(tags[mention.start : mention.end]) == expected[mention.start : mention.end]
                )
            )
        return well_formed_mentions


def has_span_tags(table: Table, index: int, unknown_tag: str | None = None) -> bool:
    """Return whether most tags of a column, other than O, are span tags with a prefix.

    Args:
        table: The sentences, as columns.
        index: The index of the column.
        unknown_tag: The tag that marks an unannotated token, if any.
    """
    kind = classify_column(table.count_cells(index), unknown_tag)
    return kind in (ColumnKind.SPAN_TAGS, ColumnKind.CHUNK_TAGS, ColumnKind.UNTYPED_TAGS)


def read_token_labels(table: Table, index: int, unknown_tag: str | None = None) -> TagColumn:
    """Read a column with one label per token. Each label other than O is a mention of one token.

    Args:
        table: The sentences, as columns.
        index: The index of the column.
        unknown_tag: The tag that marks an unannotated token, if any.
    """
    tags = table.get_column(index)
    unlabelled = (OUTSIDE, unknown_tag)
    mentions = [
        tuple([Mention(start, start + 1, tag) for start, tag in enumerate(row) if tag not in unlabelled])
        for row in tags
    ]
    return TagColumn(PER_TOKEN, tags, mentions)


def read_span_tags(
    table: Table,
    index: int,
    labels: Iterable[str] = (),
    unknown_tag: str | None = None,
    *,
    is_inner_layer: bool = False,
) -> TagColumn:
    """Detect the scheme of a column of span tags, and decode it.

    Args:
        table: The sentences, as columns.
        index: The index of the column.
        labels: Known labels, which restore the case of labels that are written in another one.
        unknown_tag: The tag that marks an unannotated token, if any.
        is_inner_layer: Whether another column has the main layer. Empty cells then mean O.
    """
    pairs, is_bare = _parse_distinct_tags(table, index, unknown_tag, is_inner_layer=is_inner_layer)
    pairs = _unify_label_case(table, index, pairs, set(labels))
    tags = table.get_column(index)
    # Short sentences often have the same tags.
    mentions_by_tags = {sentence: read_mentions(map(pairs.__getitem__, sentence)) for sentence in set(tags)}
    mentions = [mentions_by_tags[sentence] for sentence in tags]
    normalized_tags = {tag: f"{prefix}-{label}" if label else prefix for tag, (prefix, label) in pairs.items()}
    if any(tag != normalized for tag, normalized in normalized_tags.items()):
        tags = [tuple(map(normalized_tags.__getitem__, sentence)) for sentence in tags]
    scheme = IO if is_bare else infer_scheme(prefix for prefix, _ in pairs.values())
    return TagColumn(IOB1 if scheme is BIO and _is_iob1(tags, mentions) else scheme, tags, mentions)


def _is_iob1(tags: Sequence[Sequence[str]], mentions: list[tuple[Mention, ...]]) -> bool:
    """Return whether most mentions that do not directly follow one of the same label start with I-."""
    votes = 0
    for row, row_mentions in zip(tags, mentions, strict=True):
        previous = -1, ""
        for start, end, label in row_mentions:
            votes += 0 if previous == (start, label) else 1 if row[start][0] == "I" else -1
            previous = end, label
        if abs(votes) > _DECISIVE_VOTE_MARGIN:
            break
    return votes > 0


def _parse_distinct_tags(
    table: Table, index: int, unknown_tag: str | None, *, is_inner_layer: bool
) -> tuple[dict[str, tuple[str, str]], bool]:
    """Return the prefix and the label of each distinct tag, and whether the tags are bare labels."""
    tag_counts = table.count_cells(index)
    kind = classify_column(tag_counts, unknown_tag)
    outside_tags = {OUTSIDE, OUTSIDE.lower(), unknown_tag}
    if is_inner_layer:
        outside_tags |= PLACEHOLDERS
    elif kind > ColumnKind.EMPTY and OUTSIDE not in tag_counts:  # Beside O, a placeholder may mean unannotated.
        outside_tags |= PLACEHOLDERS - {""}
    pairs = {tag: (OUTSIDE, "") for tag in tag_counts if tag in outside_tags}
    tags = [tag for tag in tag_counts if tag not in pairs]
    if kind is ColumnKind.BARE_LABELS and not has_marks(tag_counts) and PLACEHOLDERS.isdisjoint(tags):
        matches = list(filter(None, map(_SUFFIXED_TAG.fullmatch, tags)))
        if len(matches) == len(tags):
            return pairs | {match[0]: (match[2], match[1]) for match in matches}, False
        if not matches:
            return pairs | {tag: ("I", tag) for tag in tags}, True
    for tag in tags:
        if (pair := split_tag(tag) or split_tag(tag.upper())) and not _is_tag_sequence(tag):
            pairs[tag] = pair
    if len(pairs) < len(tag_counts):
        invalid_tags = tag_counts.keys() - pairs.keys()
        if OUTSIDE in tag_counts and kind is ColumnKind.OTHER:  # The others would be valid as bare labels.
            invalid_tags = {tag for tag in invalid_tags if not BARE_LABEL.fullmatch(tag)} or invalid_tags
        invalid_tag = next(tag for row in table.get_column(index) for tag in row if tag in invalid_tags)
        raise _build_tag_error(table, index, invalid_tag, tags)
    return pairs, False


def _is_tag_sequence(tag: str) -> bool:
    return " " in tag and all(map(is_span_tag, tag.split()))


def _build_tag_error(table: Table, index: int, tag: str, tags: list[str]) -> SeqtagError:
    hint = "Fix it, or choose another column."
    if all(other.removeprefix("-").isdigit() for other in tags):
        hint = "Give the name of each integer tag, from 0, as in --tag-names=O,B-PER,I-PER."
    elif has_marks(table.count_cells(index)):
        hint = "For punctuation marks, use the task punct."
    elif _is_tag_sequence(tag):
        hint = "A table with one sentence per row needs a header, such as: tokens,tags"
    location = table.get_column_name(index) + ("" if table.names else " (the first is 0)")
    return SeqtagError(
        f"{table.find_cell(index, tag)}: {tag[:80]!r} in column {location} "
        f"is not a span tag such as O, B-PER or I-PER. {hint}"
    )


def _unify_label_case(
    table: Table, index: int, pairs: dict[str, tuple[str, str]], known_labels: set[str]
) -> dict[str, tuple[str, str]]:
    spelling_counts = Counter[str]()
    for tag, count in table.count_cells(index).items():
        label = pairs[tag][1]
        # The label of `b-per` was put in upper case, which is no evidence of its spelling.
        spelling_counts[label] += count if label in tag else 0
    unified = choose_label_spellings(spelling_counts, known_labels, table.source)
    return {tag: (prefix, unified[label]) for tag, (prefix, label) in pairs.items()}
