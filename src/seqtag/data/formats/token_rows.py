"""Streaming the tokens of a column file or table whose tags are optional, one sentence at a time."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.column_choice import find_named_column, get_token_column_names
from seqtag.data.formats.column_files import read_blocks
from seqtag.data.formats.columns import SentenceBlock, Table, split_row
from seqtag.data.formats.conllu import find_column_names, read_conllu
from seqtag.data.formats.headers import Header, find_header
from seqtag.data.formats.json_values import Record
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.formats.spreadsheets import SENTENCE_NAMES, read_token_blocks
from seqtag.data.formats.token_affixes import TokenAffix, detect_token_affix
from seqtag.data.formats.token_detection import choose_token_column
from seqtag.data.lines import Lines, split_paragraphs


def find_token_header(head: Sequence[str], request: ReadRequest) -> Header | None:
    """Return the header of a column file, which names its tokens and either its tags or an id.

    Args:
        head: The first lines of the file.
        request: Its column config may name the token column.
    """
    if header := find_header(head, request) or find_header(head, ReadRequest()):
        return header
    names = split_row(head[0]) if head else []
    has_id = find_named_column(("id", "index", *SENTENCE_NAMES), names) is not None
    is_named = isinstance(request.column_config.token_column, str)
    if find_named_column(get_token_column_names(request), names) is not None and (
        is_named or (has_id and len(names) > 1)
    ):
        return Header(0, "\t" if "\t" in head[0] else " ", names)
    return None


def read_token_rows(
    lines: Lines, head: Sequence[str], source: str, format_name: str, header: Header | None, request: ReadRequest
) -> Iterator[Record]:
    """Yield a record for each sentence. Its value is a list of columns, the tokens and then each feature, or an error.

    Args:
        lines: All lines of the file, which are read lazily.
        head: The first of them, which determine the columns.
        source: The file's name.
        format_name: `conllu`, or any other name for plain columns.
        header: The table's header, if it has one.
        request: The task and the column config. For a numeric task, every column is returned.
    """
    conllu_names = find_column_names(head) if format_name == "conllu" else ()
    names = header.names if header is not None and header.line_index >= 0 else conllu_names
    sample: Table | None = None
    indices: list[int] = []
    affix: TokenAffix | None = None
    for line, block in _read_sentences(lines, source, conllu_names, header, request):
        location = f"{source}:{line}"
        if isinstance(block, SeqtagError):
            yield Record(line, location, block)
            continue
        if sample is None:
            head_sentences = _read_sentences(enumerate(head, 1), source, conllu_names, header, request)
            sample = _build_sample([block, *(head_block for _, head_block in head_sentences)], source, names)
            indices = _choose_indices(sample, request)
            affix = detect_token_affix(sample.get_column(indices[0]), sample.count_cells(indices[0]))
        if not names and indices != [0] and len(block.columns) != sample.width:
            message = f"the rows have {len(block.columns)} column(s), but the file's first rows have {sample.width}."
            yield Record(line, location, SeqtagError(message))
            continue
        columns = [block.columns[index] for index in indices]
        if affix is not None:
            columns[0] = tuple(map(affix.remove, columns[0]))
        yield Record(line, location, columns)


def _read_sentences(
    lines: Iterable[tuple[int, str]],
    source: str,
    conllu_names: Sequence[str],
    header: Header | None,
    request: ReadRequest,
) -> Iterator[tuple[int, SentenceBlock | SeqtagError]]:
    """Yield each sentence with its line. With no header each is parsed separately, to isolate errors."""
    if header is not None:
        blocks = read_token_blocks(
            islice(lines, header.line_index + 1, None), source, header, request, needs_tags=False
        )
        yield from ((block.line, block) for block in blocks)
        return
    for paragraph in split_paragraphs(lines):
        try:
            if not conllu_names:
                yield from ((block.line, block) for block in read_blocks(paragraph, source))
            elif not all(line.lstrip().startswith("#") for _, line in paragraph):
                yield from ((block.line, block) for block in read_conllu(paragraph, source, conllu_names).blocks)
        except SeqtagError as error:
            yield paragraph[0][0], error


def _build_sample(sentences: list[SentenceBlock | SeqtagError], source: str, names: Sequence[str]) -> Table:
    blocks = list({block.line: block for block in reversed(sentences) if isinstance(block, SentenceBlock)}.values())
    [(width, _)] = Counter(len(block.columns) for block in blocks).most_common(1)
    return Table(source, [block for block in blocks if len(block.columns) == width], names)


def _choose_indices(sample: Table, request: ReadRequest) -> list[int]:
    if request.is_numeric:
        return list(range(sample.width))
    indices = [choose_token_column(sample, request)]
    for index, column in enumerate(request.column_config.feature_columns, 1):
        is_unnamed = isinstance(column, str) and not sample.names
        indices.append(sample.get_column_index(index if is_unnamed else column))
    return indices
