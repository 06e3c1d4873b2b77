"""Converting a table of tokens and tags into documents."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import groupby
from operator import itemgetter

from seqtag.core import limits
from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Sentence, Token
from seqtag.core.schemes import IOB1, OUTSIDE
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.column_detection import ColumnChoice, choose_columns
from seqtag.data.formats.columns import Table, find_column_index
from seqtag.data.formats.intent_fields import INTENT_KEY, attach_intents, read_table_intents
from seqtag.data.formats.prediction_columns import select_tag_columns
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.sentence_ids import has_token_numbers, split_at_ids
from seqtag.data.formats.span_layers import merge_layers, split_stacked_tags
from seqtag.data.formats.tag_columns import IO, TagColumn, has_span_tags, read_span_tags, read_token_labels
from seqtag.data.formats.token_affixes import detect_token_affix
from seqtag.data.numbers import parse_steps

log = logging.getLogger(__name__)


def build_table_annotations(table: Table, format_name: str, request: ReadRequest) -> Annotations:
    """Select the token and tag columns of a table, and decode the tags into documents.

    Args:
        table: The sentences, as columns.
        format_name: The format name to report.
        request: The task and the column config.
    """
    table, request = select_tag_columns(table, request)
    column_config = request.column_config
    choice = choose_columns(table, request)
    tag_index = choice.tag_indices[0]
    read_indices = {
        choice.token_index,
        *choice.tag_indices,
        *map(table.get_column_index, column_config.feature_columns),
    }
    if not request.is_numeric:
        table = split_at_ids(table, read_indices)
    ignored_options = frozenset[str]()
    if column_config.tag_names:
        if not any(map(str.isdigit, table.count_cells(tag_index))):
            ignored_options = frozenset(["tag_names"])
        for index in choice.tag_indices:
            table = _apply_tag_names(
                table, index, column_config.tag_names, column_config.unknown_tag or DEFAULT_UNKNOWN_TAG
            )
    per_token = _has_token_labels(table, choice, request)
    unknown_tag = column_config.get_unknown_tag(per_token=per_token)
    if per_token:
        layers = [(table, tag_index, read_token_labels(table, tag_index, unknown_tag))]
    else:
        layers = [
            (layer, index, read_span_tags(layer, index, request.labels, unknown_tag, is_inner_layer=index != tag_index))
            for index in choice.tag_indices
            for layer in split_stacked_tags(table, index)
        ]
    tokens = _read_tokens(table, choice, request)
    violation_lines = set[int]()
    sentences, *other_layers = (_build_sentences(*layer, tokens, unknown_tag, violation_lines) for layer in layers)
    if other_layers:
        sentences = list(map(merge_layers, sentences, *other_layers))
    tag_column = layers[0][2]
    if table.blocks[-1].document == 0:
        documents = [Document((sentence,), table.source) for sentence in sentences]
    else:
        groups = groupby(zip((block.document for block in table.blocks), sentences, strict=True), itemgetter(0))
        documents = [Document(tuple(sentence for _, sentence in group), table.source) for _, group in groups]
    intent_index = find_column_index(INTENT_KEY, table.names) if request.reads_intents else None
    intent_index = None if intent_index in read_indices else intent_index
    unread_indices = [
        index for index in range(table.width) if index not in (*read_indices, intent_index) and not request.is_numeric
    ]
    annotations = Annotations(
        table.source,
        format_name,
        tag_column.scheme.name,
        documents,
        sorted(violation_lines),
        unread_columns=0 if table.names else len(unread_indices),
        unread=[*_describe_columns(table, unread_indices), *table.unread],
        ignored_options=ignored_options,
        tags=None if other_layers else tag_column,
        tag_column=table.names[tag_index] if table.names else tag_index,
        columns="" if request.is_numeric else choice.describe_columns(table),
    )
    if intent_index is None and all(block.intent is None for block in table.blocks):
        return annotations
    if not request.reads_intents:
        return replace(annotations, unread=[*annotations.unread, "the intents"])
    return attach_intents(annotations, read_table_intents(table, intent_index))


def _has_token_labels(table: Table, choice: ColumnChoice, request: ReadRequest) -> bool:
    """Return whether each token has one label: by the task or, with no task, by the tags."""
    tag_index, *other_indices = choice.tag_indices
    has_spans = has_span_tags(table, tag_index, request.column_config.unknown_tag)
    if request.task is None:
        if not request.is_scoring and all(map(str.isdigit, table.count_cells(tag_index))):
            log.warning("%s: the tags are numbers. To read them as spans, add --tag-names=O,B-PER,...", table.source)
        unlabelled = {OUTSIDE, OUTSIDE.lower(), request.column_config.get_unknown_tag(per_token=False)}
        return not has_spans and not other_indices and not unlabelled.issuperset(table.count_cells(tag_index))
    if request.per_token and other_indices:
        raise SeqtagError(f"{table.source}: task={request.task_name} takes one label per token. Name one tag column.")
    if request.per_token and has_spans and request.column_config.tag_column is None:
        raise SeqtagError(
            f"{table.source}: column {tag_index} (the first is 0) holds span tags, but task={request.task_name} "
            "takes one label per token. Choose another task, or name the tag column."
        )
    return request.per_token


def _build_sentences(
    table: Table,
    tag_index: int,
    tag_column: TagColumn,
    tokens: list[tuple[str, ...]],
    unknown_tag: str | None,
    violation_lines: set[int],
) -> list[Sentence]:
    """Return the sentences of one layer, and add the lines that violate its scheme to `violation_lines`."""
    sentences = [
        Sentence(words, mentions, block.line, token_lines=block.token_lines)
        for words, mentions, block in zip(tokens, tag_column.mentions, table.blocks, strict=True)
    ]
    if unknown_tag is not None and unknown_tag in table.count_cells(tag_index):
        sentences = _mark_unknown_tokens(sentences, table.get_column(tag_index), unknown_tag, tag_column)
    for index, row in tag_column.find_violations():
        if not sentences[index].unknown_indices:
            violation_lines.add(table.blocks[index].get_line_number(row))
            sentences[index] = replace(
                sentences[index], ill_formed_mentions=tag_column.find_ill_formed(index, tag_column.scheme)
            )
    return sentences


def _describe_columns(table: Table, indices: list[int]) -> list[str]:
    """Name the columns that have a header and content, other than the numbering that every format implies."""
    if not table.names:
        return []
    names = [
        table.names[index] or f"number {index}"
        for index in indices
        if not _is_numbering(table, index) and table.count_cells(index).keys() - {"", "_"}
    ]
    return [f"the columns {', '.join(names)}"] if names else []


def _is_numbering(table: Table, index: int) -> bool:
    """Return whether a column counts the tokens of each sentence, the sentences or the documents."""
    cells = table.get_column(index)
    return (
        has_token_numbers(table, index)
        or all(set(row) == {str(number)} for number, row in enumerate(cells, 1))
        or all(set(block.columns[index]) == {str(block.document)} for block in table.blocks)
    )


def _apply_tag_names(table: Table, index: int, names: Sequence[str], unknown_tag: str) -> Table:
    names_by_id = {"-100": unknown_tag} | {str(number): name for number, name in enumerate(names)}
    tags = table.count_cells(index)
    for tag in tags:
        if tag not in names_by_id and tag.lstrip("-").isdigit():
            raise SeqtagError(
                f"{table.find_cell(index, tag)}: the tag {tag} has no name. --tag-names has {len(names)}, from 0."
            )
    return table.map_column(index, {tag: names_by_id.get(tag, tag) for tag in tags})


def _read_tokens(table: Table, choice: ColumnChoice, request: ReadRequest) -> list[tuple[str, ...]]:
    feature_indices = [table.get_column_index(column) for column in request.column_config.feature_columns]
    if shared_indices := set(feature_indices).intersection(choice.tag_indices):
        raise SeqtagError(
            f"{table.source}: column {min(shared_indices)} holds the tags, so it cannot be a feature too."
        )
    if request.is_numeric:
        other_indices = (*choice.tag_indices, *feature_indices)
        tokens = _read_numeric_steps(table, [index for index in range(table.width) if index not in other_indices])
    else:
        tokens = _read_words(table, choice.token_index, request)
    if not feature_indices:
        return tokens
    make_token = cache(Token.from_features)
    return [
        tuple(map(make_token, *columns))
        for columns in zip(tokens, *map(table.get_column, feature_indices), strict=True)
    ]


def _read_words(table: Table, index: int, request: ReadRequest) -> list[tuple[str, ...]]:
    sentences = table.get_column(index)
    token_counts = table.count_cells(index)
    if "" in token_counts and not (request.is_scoring and len(token_counts) == 1):
        raise SeqtagError(f"{table.find_cell(index, '')}: the token is empty. Fill it, or remove the row.")
    has_long_token = max(map(len, token_counts)) > limits.MAX_TOKEN_CHARACTERS
    if has_long_token or max(map(len, sentences)) > limits.MAX_SENTENCE_TOKENS:
        for block, sentence in zip(table.blocks, sentences, strict=True):
            limits.check_sentence(sentence, f"{table.source}:{block.line}")
    if (affix := detect_token_affix(sentences, token_counts)) is None:
        return sentences
    log.info("%s: %s is removed from the tokens.", table.source, affix.description)
    return table.map_column(index, {token: affix.remove(token) for token in token_counts}).get_column(index)


def _read_numeric_steps(table: Table, columns: list[int]) -> list[tuple[str, ...]]:
    steps = [
        tuple(map(",".join, zip(*parts, strict=True))) for parts in zip(*map(table.get_column, columns), strict=True)
    ]
    for block, sequence in zip(table.blocks, steps, strict=True):
        try:
            parse_steps(sequence, steps[0][0].count(",") + 1)
        except SeqtagError as error:
            raise SeqtagError(f"{table.source}:{block.line}: {error}") from None
    return steps


def _mark_unknown_tokens(
    sentences: list[Sentence], tags: list[tuple[str, ...]], unknown_tag: str, column: TagColumn
) -> list[Sentence]:
    """Record the unknown tokens. If unknown tags split mentions, a mention that may extend into one is unknown too."""

    def find_open_boundaries(
        row: Sequence[str], normalized_tags: Sequence[str], start: int, end: int
    ) -> tuple[bool, bool]:
        is_start_open = start > 0 and row[start - 1] == unknown_tag and normalized_tags[start][0] in "IMEL"
        return is_start_open, end < len(row) and row[end] == unknown_tag and normalized_tags[end - 1][0] in "BIM"

    boundaries = [
        [find_open_boundaries(row, normalized_tags, start, end) for start, end, _ in sentence.mentions]
        for sentence, row, normalized_tags in zip(sentences, tags, column.tags, strict=True)
    ]
    splits_mentions = (
        column.scheme.first
        and column.scheme not in (IOB1, IO)
        and any(is_open[0] for row in boundaries for is_open in row)
    )
    marked_sentences = []
    for sentence, row, open_boundaries in zip(sentences, tags, boundaries, strict=True):
        uncertain_mentions = [
            mention
            for mention, is_open in zip(sentence.mentions, open_boundaries, strict=True)
            if splits_mentions and any(is_open)
        ]
        unknown_indices = {index for index, tag in enumerate(row) if tag == unknown_tag}
        unknown_indices.update(*(range(start, end) for start, end, _ in uncertain_mentions))
        mentions = tuple(mention for mention in sentence.mentions if mention.start not in unknown_indices)
        marked_sentences.append(replace(sentence, mentions=mentions, unknown_indices=tuple(sorted(unknown_indices))))
    return marked_sentences
