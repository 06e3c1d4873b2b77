"""Training text for punctuation in any file format: plain text, columns, spreadsheets, JSON or subtitles."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, islice

from seqtag.core.errors import SeqtagError
from seqtag.data.formats import transcripts
from seqtag.data.formats.column_choice import find_named_column, get_tag_column_names
from seqtag.data.formats.column_detection import choose_columns
from seqtag.data.formats.column_files import read_table
from seqtag.data.formats.columns import Table
from seqtag.data.formats.conllu import read_conllu
from seqtag.data.formats.headers import infer_header
from seqtag.data.formats.json_values import Record, read_json_records
from seqtag.data.formats.mark_names import parse_mark
from seqtag.data.formats.prediction_columns import select_tag_columns
from seqtag.data.formats.prediction_records import CHECKSUM_KEY, is_prediction
from seqtag.data.formats.protocol import Annotations, ReadRequest, build_unpaired_error
from seqtag.data.formats.records import build_record_annotations
from seqtag.data.formats.spreadsheets import parse_cell, read_token_table
from seqtag.data.formats.subtitles import find_spoken_lines, strip_markup
from seqtag.data.formats.text_records import (
    detect_text_format,
    find_text_header,
    get_text,
    has_token_rows,
    read_text_rows,
    require_text_header,
)
from seqtag.data.formats.word_tags import find_tag_separator, read_word_tags
from seqtag.data.lines import Lines, TextFile, get_file_suffix, peek_lines
from seqtag.text.marks import MARKS

TRANSCRIPT_FORMATS = ("conll", "conllu", "inline", "prose", "csv", "tsv", "jsonl", "json", "subtitles")
_MARK_LABEL = re.compile(rf"""['"]({"|".join(MARKS)})['"]""")
_SAMPLE_RECORD_COUNT = 100


def read_transcript(lines: Lines, source: str, request: ReadRequest) -> Annotations:
    """Read a file as one stream of words, each labelled with the mark after it.

    Args:
        lines: All lines of the file.
        source: The file's name.
        request: Its `format` option overrides detection, and its `token_column` may name the text field.
    """
    head, lines = peek_lines(lines)
    format_name = request.column_config.format or _detect_format(source, head, request)
    if format_name == "word-tag":
        return read_transcript_table(read_word_tags(TextFile(source, head, lines)), format_name, request)
    if format_name in ("conll", "csv", "tsv") and (header := infer_header(head, request)):
        table = read_token_table(islice(lines, header.line_index + 1, None), source, header, request)
        return read_transcript_table(table, header.format_name, request)
    if format_name in ("csv", "tsv"):
        return _read_spreadsheet(lines, head, source, format_name, request)
    if format_name in ("jsonl", "json"):
        return read_transcript_records(read_json_records(lines, source, allow_pairs=False), source, "jsonl", request)
    if format_name == "conll":
        return read_transcript_table(read_table(lines, source, is_stream=True), format_name, request)
    if format_name == "conllu":
        table = read_conllu(lines, source)
        tags = table.count_cells("upos").keys() if "upos" in table.names else {"_"}
        if tags != {"_"} and all(map(parse_mark, tags)):
            column_config = request.column_config.with_columns("form", "upos", ())
            return read_transcript_table(table, format_name, replace(request, column_config=column_config))
        lines = _split_paragraphs(
            (block.line, " ".join(words)) for block, words in zip(table.blocks, table.get_column("form"), strict=True)
        )
    if format_name == "subtitles":  # A sentence may span cues, so they form one paragraph.
        texts = [line for _, line in lines]
        spoken_lines = ((index + 1, strip_markup(texts[index], speech_only=True)) for index in find_spoken_lines(texts))
        lines = (line for line in spoken_lines if line[1].strip())
    annotations = transcripts.read_running_text(lines, source, format_name, request, is_inline=format_name == "inline")
    return replace(annotations, ignored_options=annotations.ignored_options | {"token_column"})


def read_transcript_records(
    records: Iterable[Record], source: str, format_name: str, request: ReadRequest
) -> Annotations:
    """Read records of punctuated text, each of which is a paragraph, or of words that are labelled with marks.

    Args:
        records: JSON values, spreadsheet rows or Python objects.
        source: The name of their file or list.
        format_name: The format to report.
        request: Its `token_column` option may name the text field.
    """
    records = iter(records)
    sample = list(islice(records, _SAMPLE_RECORD_COUNT))
    records = chain(sample, records)
    if any(_has_mark_labels(record.value, request) for record in sample):
        # Marks are tags in some formats and spans in others, so the reader gets no task.
        role = request.role or ("gold" if request.needs_gold else "any")
        annotations = build_record_annotations(records, source, replace(request, task=None, role=role), format_name)
        marked_tokens = transcripts.get_document_marks(annotations.documents)
        stream = transcripts.build_transcript_annotations(marked_tokens, source, format_name, request)
        return replace(stream, unread=annotations.unread, ignored_options=annotations.ignored_options)
    text_field = _get_text_field(request)
    head, lines = peek_lines(_split_paragraphs((record.line, get_text(record, text_field)) for record in records))
    is_inline = transcripts.detect_transcript_format(head) == "inline"
    annotations = transcripts.read_running_text(lines, source, format_name, request, is_inline=is_inline)
    has_other_fields = any(isinstance(record.value, Mapping) and len(record.value) > 1 for record in sample)
    return replace(annotations, unread=["all fields but the text"] if has_other_fields else [])


def _detect_format(source: str, head: Sequence[str], request: ReadRequest) -> str:
    format_name = detect_text_format(source, head, _get_text_field(request))
    if format_name not in ("conll", "csv", "text"):
        return format_name
    if find_tag_separator(head):
        return "word-tag"
    if format_name == "csv" and find_text_header(head, _get_text_field(request)):
        return format_name
    if infer_header(head, request):
        return "csv"
    plain_format = transcripts.detect_transcript_format(head)
    return format_name if format_name == "csv" and plain_format != "conll" else plain_format


def _get_text_field(request: ReadRequest) -> str | None:
    return request.column_config.token_column if isinstance(request.column_config.token_column, str) else None


def _has_mark_labels(value: object, request: ReadRequest) -> bool:
    if not isinstance(value, Mapping):
        return False
    if is_prediction(value) or CHECKSUM_KEY in value:
        return True
    keys = [key for key in value if isinstance(key, str)]
    index = find_named_column(get_tag_column_names(request), keys)
    tags = None if index is None else value[keys[index]]
    tags = tags.split() if isinstance(tags, str) and " " in tags else tags
    if isinstance(tags, list) and tags and all(isinstance(tag, str) and parse_mark(tag) for tag in tags):
        return True
    return any(_MARK_LABEL.search(repr(item)) for item in value.values() if isinstance(item, list))


def _read_spreadsheet(
    lines: Lines, head: list[str], source: str, format_name: str, request: ReadRequest
) -> Annotations:
    text_field = _get_text_field(request)
    header = require_text_header(head, source, text_field, "--token-column")
    format_name = (
        "tsv" if header.delimiter == "\t" and (len(header.names) > 1 or get_file_suffix(source) == "tsv") else "csv"
    )
    if has_token_rows(head, header, text_field):
        table = read_token_table(islice(lines, header.line_index + 1, None), source, header, request)
        return read_transcript_table(table, format_name, request)
    records = (_parse_tag_cell(record, request) for record in read_text_rows(lines, source, header, text_field))
    return read_transcript_records(records, source, format_name, request)


def _parse_tag_cell(record: Record, request: ReadRequest) -> Record:
    keys = list(record.value) if isinstance(record.value, dict) else []
    if (index := find_named_column(get_tag_column_names(request), keys)) is not None:
        record.value[keys[index]] = parse_cell(record.value[keys[index]])
    return record


def read_transcript_table(table: Table, format_name: str, request: ReadRequest) -> Annotations:
    """Read a table of words and marks as one stream.

    Args:
        table: One word per row, with the mark that follows it.
        format_name: The format to report.
        request: The task and the column config.
    """
    if request.is_paired and table.width < 3:
        raise build_unpaired_error(table.source)
    table, request = select_tag_columns(table, request)
    choice = choose_columns(table, request)
    if len(choice.tag_indices) > 1:
        raise SeqtagError(f"{table.source}: task={request.task_name} takes one mark per word. Name one tag column.")
    marked_tokens = transcripts.read_table_marks(table, choice, request)
    annotations = transcripts.build_transcript_annotations(marked_tokens, table.source, format_name, request)
    unread_columns = max(table.width - 2 - len(request.column_config.feature_columns), 0)
    return replace(
        annotations,
        unread_columns=unread_columns,
        ignored_options=frozenset(["tag_names", "unknown_tag"]),
        columns=choice.describe_columns(table),
    )


def _split_paragraphs(texts: Iterable[tuple[int, str]]) -> Lines:
    return ((number, line) for number, text in texts for line in [*text.splitlines(), ""])
