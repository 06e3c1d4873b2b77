"""PubTator's format: a line for each section of a document, then a tab-separated line for each mention."""

import re

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, build_span_annotations
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.lines import TextFile

_SECTION = re.compile(r"([^\s|]+)\|([a-z_]+)\|(.*)", re.DOTALL)
_MENTION = re.compile(r"[^\t]+\t(\d{1,12})\t(\d{1,12})\t([^\t]*)\t([^\t]+)(?:\t(.*))?", re.DOTALL)
_RELATION = re.compile(r"[^\t]+\t[^\t\d][^\t]*\t[^\t]+\t[^\t]+.*", re.DOTALL)


def is_pubtator(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file starts with a title line, and then an abstract line or a mention of the same document.

    Args:
        file: The input.
        request: Unused.
    """
    lines = [line for line in file.head if line.strip()]
    title = _SECTION.fullmatch(lines[0]) if lines[1:] else None
    return title is not None and title[2] == "t" and lines[1].startswith((f"{title[1]}|", f"{title[1]}\t"))


def read_pubtator(file: TextFile, request: ReadRequest) -> Annotations:
    """Read each document as one text. Offsets count one character between its sections.

    Args:
        file: The input.
        request: The task and the column config.
    """
    documents: list[list[tuple[int, str]]] = []
    for number, line in file.lines:
        if ((section := _SECTION.match(line)) and section[2] == "t") or (line.strip() and not documents):
            documents.append([])
        if line.strip():
            documents[-1].append((number, line))
    records = [_read_document(lines, file.name) for lines in documents]
    return build_span_annotations(records, file.name, "pubtator", request, has_columns=False)


def _read_document(lines: list[tuple[int, str]], source: str) -> ToolRecord:
    first_number, first_line = lines[0]
    document_id = first_line.partition("|")[0]
    sections = []
    spans = []
    unread = []
    for number, line in lines:
        has_id = line.startswith((f"{document_id}|", f"{document_id}\t"))
        if has_id and (section := _SECTION.fullmatch(line)):
            sections.append(section[3])
        elif has_id and (mention := _MENTION.fullmatch(line)):
            spans.append(RawSpan(int(mention[1]), int(mention[2]), mention[4].strip(), mention[3]))
            unread += ["concept identifiers"] if (mention[5] or "").strip() else []
        elif has_id and _RELATION.fullmatch(line):
            unread.append("relations")
        else:
            raise SeqtagError(
                f"{source}:{number}: expected a section such as 'ID|t|Title', or a mention of that document such as "
                f"'ID<tab>0<tab>4<tab>Oslo<tab>LOC', not {line[:80]!r}."
            )
    # Offsets count the trailing spaces of a section, unless an editor added those later.
    text = max(
        ("\n".join(sections), "\n".join(map(str.rstrip, sections))),
        key=lambda candidate: sum(candidate[span.start : span.end] == span.quote for span in spans),
    )
    spans = [span._replace(quote=None) if _omits_quotation_marks(span, text) else span for span in spans]
    return ToolRecord(text, spans, first_number, f"{source}:{first_number}", {"id": document_id}, unread=unread)


def _omits_quotation_marks(span: RawSpan, text: str) -> bool:
    """Return whether a mention has a space for each double quote of its text, as in the NCBI disease corpus."""
    covered_text = text[span.start : span.end]
    return '"' in covered_text and str(span.quote).split() == covered_text.replace('"', " ").split()
