"""Unlabelled text for distillation: running text, JSON records, or the tokens of a column file."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import check_sentence
from seqtag.core.records import AnnotatedText, Document, Sentence, flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig
from seqtag.data.formats.columns import DOCUMENT_START, split_row
from seqtag.data.formats.json_values import read_json_records
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.subtitles import find_spoken_lines, strip_markup
from seqtag.data.formats.text_records import (
    detect_text_format,
    get_text,
    has_token_rows,
    read_text_rows,
    require_text_header,
)
from seqtag.data.formats.transcripts import read_prose_marks
from seqtag.data.formats.workbooks import is_workbook, read_text_sheet
from seqtag.data.lines import peek_lines, read_bounded_lines, split_paragraphs
from seqtag.text.alignment import split_annotated_text

log = logging.getLogger(__name__)


def read_unlabelled(path: str, request: ReadRequest) -> list[Document]:
    """Read a file as documents without annotations. Any labels in it are ignored.

    Args:
        path: The file.
        request: The task, the encoding and the word tokenizer.
    """
    if request.column_config.feature_columns or request.is_numeric:
        raise SeqtagError("data.unlabelled gives words alone, and this model needs feature columns or numbers.")
    if is_workbook(Path(path)):
        _, head, lines = read_text_sheet(path, None)
        format_name = "csv"
    else:
        head, lines = peek_lines(read_bounded_lines(path, request.column_config.encoding))
        format_name = detect_text_format(path, head)
    header = require_text_header(head, path, None, "the header `text`") if format_name == "csv" else None
    texts: Iterable[str]
    if format_name == "json":
        texts = (get_text(record, None) for record in read_json_records(lines, path, allow_pairs=False))
    elif header is not None and not has_token_rows(head, header, None):
        texts = (get_text(record, None) for record in read_text_rows(lines, path, header, None))
    elif format_name == "subtitles":
        all_lines = [line for _, line in lines]
        texts = [" ".join(strip_markup(all_lines[index]) for index in find_spoken_lines(all_lines))]
    elif format_name == "text" and not _has_tags(head):
        texts = ("\n".join(line for _, line in paragraph) for paragraph in split_paragraphs(lines))
    else:
        task = request.task if request.task is not None and request.task.is_stream else None
        column_config = ColumnConfig(encoding=request.column_config.encoding)
        annotated = read_annotations(path, ReadRequest(task, column_config, role="predicted")).documents
        return [
            Document(tuple(Sentence(sentence.tokens) for sentence in document.sentences), path)
            for document in annotated
        ]
    documents = [
        Document(sentences, path, AnnotatedText(text, ()))
        for text in texts
        if (sentences := tuple(_tokenize_text(text, request, path)))
    ]
    if not documents:
        raise SeqtagError(f"{path} holds no words.")
    log.info(
        "%s: %s tokens of text", path, f"{sum(len(sentence.tokens) for sentence in flatten_sentences(documents)):,}"
    )
    return documents


def _has_tags(head: list[str]) -> bool:
    """Return whether the rows have equal width, and the first or last column has few distinct values."""
    rows = [split_row(line[:10_000]) for line in head if line.strip() and DOCUMENT_START not in line]
    has_equal_widths = len({len(row) for row in rows}) == 1 and len(rows[0]) > 1
    return has_equal_widths and any(3 * len({row[column] for row in rows}) <= len(rows) for column in (0, -1))


def _tokenize_text(text: str, request: ReadRequest, source: str) -> Iterator[Sentence]:
    assert request.word_tokenizer is not None
    sentences: Iterable[Sentence]
    if request.task is not None and request.task.is_stream:
        sentences = [Sentence(tuple(word.lower() for word, _, _ in read_prose_marks([(1, text)])))]
    else:
        sentences = split_annotated_text(AnnotatedText(text, ()), request.word_tokenizer, None, cut=False)
    for sentence in sentences:
        if sentence.tokens:
            check_sentence(sentence.tokens, source)
            yield sentence
