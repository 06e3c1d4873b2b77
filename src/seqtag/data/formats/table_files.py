"""The detectors and readers of the formats that are tables of tokens."""

from dataclasses import replace

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.column_files import read_table
from seqtag.data.formats.conllu import is_conllu, read_conllu
from seqtag.data.formats.headers import Header, find_header
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.spreadsheets import read_spreadsheet
from seqtag.data.formats.tables import build_table_annotations
from seqtag.data.formats.word_tags import find_tag_separator, read_word_tags
from seqtag.data.lines import TextFile, get_file_suffix


def is_conllu_file(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file is CoNLL-U, by its extension or its first row.

    Args:
        file: The input.
        request: Unused.
    """
    return get_file_suffix(file.name) in ("conllu", "conllup") or is_conllu(file.head)


def read_conllu_file(file: TextFile, request: ReadRequest) -> Annotations:
    """Read a CoNLL-U file.

    Args:
        file: The input.
        request: The task and the column config.
    """
    return build_table_annotations(read_conllu(file.lines, file.name), "conllu", request)


def has_word_tags(file: TextFile, request: ReadRequest) -> bool:
    """Return whether nearly every word of a file has a tag attached.

    Args:
        file: The input.
        request: Unused.
    """
    return find_tag_separator(file.head) is not None


def read_word_tag_file(file: TextFile, request: ReadRequest) -> Annotations:
    """Read a file with one sentence per line, and a tag attached to each word.

    Args:
        file: The input.
        request: The task and the column config.
    """
    return build_table_annotations(read_word_tags(file), "word-tag", request)


def has_header(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file is a table with a header, or with a delimiter that plain column files do not have.

    Args:
        file: The input.
        request: The task and the column config.
    """
    return _find_table_header(file, request) is not None


def read_spreadsheet_file(file: TextFile, request: ReadRequest) -> Annotations:
    """Read a CSV or TSV file.

    Args:
        file: The input.
        request: The task and the column config.
    """
    if (header := _find_table_header(file, request)) is None:
        raise SeqtagError(
            f"{file.name} has no header such as token,tag. Name yours with --token-column and --tag-column."
        )
    return read_spreadsheet(file.lines, file.name, header, request)


def read_column_file(file: TextFile, request: ReadRequest) -> Annotations:
    """Read a file with one token per line.

    Args:
        file: The input.
        request: The task and the column config.
    """
    return build_table_annotations(read_table(file.lines, file.name), "conll", request)


def _find_table_header(file: TextFile, request: ReadRequest) -> Header | None:
    """Return the layout of a table. Utterances with intents need no column of tags."""
    header = find_header(file.head, request)
    if header is None and request.reads_intents:
        column_config = request.column_config.with_columns(request.column_config.token_column, INTENT_KEY, ())
        return find_header(file.head, replace(request, column_config=column_config))
    return header
