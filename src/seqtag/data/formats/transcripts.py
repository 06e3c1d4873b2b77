"""Training text for punctuation: word and mark columns, inline marks, or prose. Each file is read as one stream."""

import re
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, repeat

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import check_sentence
from seqtag.core.records import Document, Mention, Sentence, Token
from seqtag.core.schemes import OUTSIDE, PER_TOKEN
from seqtag.data.formats.column_detection import ColumnChoice
from seqtag.data.formats.column_files import list_token_rows
from seqtag.data.formats.column_kinds import has_marks
from seqtag.data.formats.columns import Table
from seqtag.data.formats.mark_names import MARKS_BY_ALIAS, parse_mark
from seqtag.data.formats.protocol import Annotations, ReadRequest, build_unpaired_error
from seqtag.data.lines import split_paragraphs
from seqtag.text.casing import mask_uninformative_forms
from seqtag.text.marks import CLITICS, PERIOD, classify_gap, find_gaps, find_words, precedes_capital, split_clitics
from seqtag.text.word_tokenizer import normalize_apostrophes

MarkedTokens = Iterator[tuple[str, str, int]]
"""Each token as it was written, the mark after it, and its line number."""

_INLINE_MARK = re.compile(r"[-,.?!;:](COMMA|PERIOD|QUESTION(?:MARK)?|EXCLAMATION(?:MARK)?|SEMICOLON|COLON|DASH)")


def detect_transcript_format(head: Sequence[str]) -> str:
    """Return `inline`, `conll` or `prose` for a plain text file.

    Args:
        head: The first lines of the file.
    """
    rows = list_token_rows(head)
    if not rows:
        return "prose"
    width, row_count = Counter(map(len, rows)).most_common(1)[0]
    columns = map(Counter, zip(*(row for row in rows if len(row) == width), strict=True))
    # Sentences of equal length end with a column of marks too, but none of those is O.
    has_mark_column = any(has_marks(cells) and OUTSIDE in map(parse_mark, cells) for cells in columns)
    if width > 1 and 2 * row_count > len(rows) and has_mark_column:
        return "conll"
    if any(_INLINE_MARK.fullmatch(cell) for row in rows for cell in (row if len(row) > 4 else row[:-1])):
        return "inline"
    mark_row_count = sum(parse_mark(row[-1]) is not None for row in rows)
    is_table = 2 * mark_row_count > len(rows) or row_count >= max(0.9 * len(rows), 5)
    has_tabs = not any(" " in line.strip() for line in head if not line.startswith("#"))
    return "conll" if is_table and width > 1 and (width <= 4 or has_tabs) else "prose"


def build_transcript_annotations(
    marked_tokens: MarkedTokens, source: str, format_name: str, request: ReadRequest
) -> Annotations:
    """Return one document that holds the whole stream, with each mark mapped to the task's label for it.

    Its tokens are in lower case, because capitals would reveal the punctuation.

    Args:
        marked_tokens: Each token with the mark that follows it.
        source: The name of the input, for messages.
        format_name: The format name to report.
        request: The task and the column config.
    """
    assert request.task is not None
    labels = dict(request.task.mark_labels)
    make_token = cache(Token.from_features)
    tokens = list[str]()
    forms = list[str]()
    sentence_starts = []
    starts_sentence = True
    mentions = []
    token_lines = array("I")
    for token, mark, line in marked_tokens:
        if mark in labels:
            mentions.append(Mention(len(tokens), len(tokens) + 1, labels[mark]))
        if starts_sentence:
            sentence_starts.append(len(tokens))
        starts_sentence = mark != OUTSIDE and precedes_capital(mark)
        forms.append(sys.intern(normalize_apostrophes(str(token))))
        word = sys.intern(forms[-1].lower())
        tokens.append(make_token(word, *token.features) if isinstance(token, Token) else word)
        token_lines.append(line)
    if not tokens:
        raise SeqtagError(f"{source} holds no words.")
    check_sentence([max(tokens, key=len)], source)
    written_forms = mask_uninformative_forms(forms, sentence_starts)
    stream = Sentence(tuple(tokens), tuple(mentions), 1, written_forms=written_forms, token_lines=token_lines)
    document = Document((stream,), source)
    return Annotations(source, format_name, PER_TOKEN.name, [document])


def read_running_text(
    lines: Iterable[tuple[int, str]], source: str, format_name: str, request: ReadRequest, *, is_inline: bool
) -> Annotations:
    """Read prose, or text with inline marks, as one stream.

    Args:
        lines: The number and the text of each line.
        source: The name of the input, for messages.
        format_name: The format name to report.
        request: The task and the column config.
        is_inline: Whether the marks are tokens such as `,COMMA`.
    """
    if request.column_config.feature_columns:
        raise SeqtagError(f"{source} holds running text, which has no feature columns.")
    if request.is_paired:
        raise build_unpaired_error(source)
    marked_tokens = read_inline_marks(lines) if is_inline else read_prose_marks(lines)
    annotations = build_transcript_annotations(marked_tokens, source, format_name, request)
    return replace(annotations, ignored_options=frozenset(["tag_column", "tag_names", "unknown_tag"]))


def read_table_marks(table: Table, choice: ColumnChoice, request: ReadRequest) -> MarkedTokens:
    """Yield each word of a table, with the mark in its row.

    Args:
        table: The sentences, as columns.
        choice: The columns of the words and the marks.
        request: The task and the column config.
    """
    [mark_index] = choice.tag_indices
    marks = {name: parse_mark(name or OUTSIDE) for name in table.count_cells(mark_index)}
    for name, mark in marks.items():
        if mark is None:
            raise SeqtagError(
                f"{table.find_cell(mark_index, name)}: {name[:80]!r} is not a mark such as "
                "O, COMMA, PERIOD or QUESTION. If the file is prose, add --format=prose."
            )
    if "" in table.count_cells(choice.token_index) and not request.is_scoring:
        raise SeqtagError(f"{table.find_cell(choice.token_index, '')}: the word is empty. Fill it, or remove the row.")
    columns = [mark_index, choice.token_index, *map(table.get_column_index, request.column_config.feature_columns)]
    for block in table.blocks:
        rows = zip(block.token_lines or repeat(block.line), *(block.columns[index] for index in columns), strict=False)
        for line, name, word, *features in rows:
            yield Token.from_features(word, *features) if features else word, marks[name] or OUTSIDE, line


def get_document_marks(documents: Iterable[Document]) -> MarkedTokens:
    """Yield each word with its mark. A raw text is tokenized like prose.

    Args:
        documents: Documents whose spans are labelled with marks.
    """
    for document in documents:
        if document.original_text is None:
            for sentence in document.sentences:
                words = list(map(str, sentence.tokens))
                labels = {end - 1: label for _, end, label in sentence.mentions}
                marks = _parse_marks(labels, len(words), document, sentence.line)
                yield from zip(words, marks, map(sentence.get_token_line, range(len(words))), strict=True)
            continue
        text = document.original_text.text
        offsets = list(find_words(text))
        labels = {bisect_left(offsets, (span.end, 0)) - 1: span.label for span in document.original_text.spans}
        line = document.original_text.line
        marks = _parse_marks(labels, len(offsets), document, line)
        for (start, end), mark in zip(offsets, marks, strict=True):
            *pieces, last_piece = split_clitics(text[start:end], CLITICS)
            yield from ((piece, OUTSIDE, line) for piece in pieces)
            yield last_piece, mark, line


def _parse_marks(labels: dict[int, str], word_count: int, document: Document, line: int) -> Iterator[str]:
    for index in range(word_count):
        if (mark := parse_mark(labels.get(index, OUTSIDE))) is None:
            raise SeqtagError(
                f"{document.source}:{line}: {labels[index][:80]!r} is not a mark such as COMMA or PERIOD."
            )
        yield mark


def read_inline_marks(lines: Iterable[tuple[int, str]]) -> MarkedTokens:
    """Yield each word with its mark, from text whose marks are tokens such as `,COMMA`.

    Args:
        lines: The number and the text of each line.
    """
    word = ""
    mark = OUTSIDE
    word_line = 0
    for line, token in ((line, token) for line, text in lines for token in text.split()):
        if match := _INLINE_MARK.fullmatch(token):
            mark = MARKS_BY_ALIAS[match[1]]
        else:
            if word:
                yield word, mark, word_line
            word = token
            word_line = line
            mark = OUTSIDE
    if word:
        yield word, mark, word_line


def read_prose_marks(lines: Iterable[tuple[int, str]]) -> MarkedTokens:
    """Yield each word of punctuated text with its mark. A paragraph, such as a heading, always ends with a mark.

    Args:
        lines: The number and the text of each line.
    """
    for paragraph in split_paragraphs(lines):
        text = " ".join(line for _, line in paragraph)
        line_ends = list(accumulate(len(line) + 1 for _, line in paragraph))
        words = list(find_words(text))
        for (start, end), gap in zip(words, find_gaps(text, words), strict=True):
            *pieces, last_piece = split_clitics(text[start:end], CLITICS)
            line_number = paragraph[bisect_right(line_ends, start)][0]
            yield from ((piece, OUTSIDE, line_number) for piece in pieces)
            mark = classify_gap(gap)
            yield last_piece, PERIOD if mark == OUTSIDE and end == words[-1][1] else mark, line_number
