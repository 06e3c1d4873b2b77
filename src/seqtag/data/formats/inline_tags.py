"""One text per line, with its spans between tags: `<PER>Ada</PER>`, MUC's `<ENAMEX TYPE="PER">`, or OpenNLP's."""

import html
import re
from dataclasses import replace

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE, UNTYPED
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, build_span_annotations
from seqtag.data.formats.columns import SentenceBlock, Table
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.tables import build_table_annotations
from seqtag.data.formats.text_records import detect_text_format
from seqtag.data.lines import TextFile

_FORMAT_NAME = "inline-tags"
_TAG = re.compile(r"<(?P<close>/)?(?P<name>[^\W\d][\w.:-]*)(?P<attributes>\s[^<>]*)?/?>")
_LABEL_ATTRIBUTE = re.compile(r"""\s(?:type|label|category|categ|class)\s*=\s*["']?([^"'>]+)""", re.IGNORECASE)
_WRAPPER = r"</?(?:doc|document|corpus|root|body|text|sent|sentence)(?:\s[^<>]*)?>"
# A name such as `document` may be a label too, so it denotes structure only at the ends of a line.
_STRUCTURE = re.compile(
    rf"<\?xml[^<>]*>|</?[sp](?:\s[^<>]*)?>|^(?:{_WRAPPER}\s*)+|(?:{_WRAPPER}){{1,3}}$", re.IGNORECASE
)
_HTML_START = re.compile(r"\s*<(?:!doctype html|html|div|p |meta|style)", re.IGNORECASE)
_OPENNLP_TAG = re.compile(r"(<START(?::[^\s>]+)?>|<END>)")
_TABLE_ROW = re.compile(r"\t| (?:O|[BIELSUM][-_]\S+)$")
_ENTITY = re.compile(r"&#?\w{1,32};")


def has_inline_tags(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a plain text file, other than HTML, closes a span in its first lines.

    Args:
        file: The input.
        request: Unused.
    """
    rows = [line.strip() for line in file.head if line.strip()]
    if 2 * sum(_TABLE_ROW.search(row[-1000:]) is not None for row in rows) > len(rows):
        return False  # A token of a column file can be markup too.
    lines = (_STRUCTURE.sub("", line[:10_000].strip()) for line in file.head if "</" in line)
    has_elements = any(tag["close"] for line in lines for tag in _TAG.finditer(line))
    has_spans = _has_opennlp_tags(file.head) or (has_elements and not any(map(_HTML_START.match, file.head)))
    return has_spans and detect_text_format(file.name, file.head) == "text"


def read_inline_tags(file: TextFile, request: ReadRequest) -> Annotations:
    """Read each line as raw text or, in OpenNLP's notation, as the tokens of a sentence.

    Args:
        file: The input.
        request: The task and the column config.
    """
    if _has_opennlp_tags(file.head):
        blocks = [_parse_opennlp_line(line, number, file.name) for number, line in file.lines if line.strip()]
        table = Table(file.name, [block for block in blocks if block.columns], ("token", "tag"))
        return replace(build_table_annotations(table, _FORMAT_NAME, request), columns="")
    records = [_parse_line(_STRUCTURE.sub("", line.strip()), number, file.name) for number, line in file.lines]
    records = [record for record in records if record.text.strip()]
    return build_span_annotations(records, file.name, _FORMAT_NAME, request, has_columns=False)


def _has_opennlp_tags(head: list[str]) -> bool:
    return any("<START" in line and "<END>" in line for line in head)


def _parse_opennlp_line(line: str, line_number: int, source: str) -> SentenceBlock:
    rows = []
    tag = OUTSIDE
    for index, part in enumerate(_OPENNLP_TAG.split(line)):
        if index % 2 == 0:
            for token in part.split():
                rows.append((token, tag))
                tag = tag if tag == OUTSIDE else f"I{tag[1:]}"
        elif (part == "<END>") == (tag == OUTSIDE):
            raise SeqtagError(f"{source}:{line_number}: {part[:80]} is unexpected. <START> and <END> must alternate.")
        else:
            tag = OUTSIDE if part == "<END>" else f"B-{part[:-1].partition(':')[2] or UNTYPED}"
    if tag != OUTSIDE:
        raise SeqtagError(f"{source}:{line_number}: the last <START> of the line has no <END>.")
    return SentenceBlock.from_rows(rows, line_number, 0, [line_number])


def _parse_line(line: str, line_number: int, source: str) -> ToolRecord:
    location = f"{source}:{line_number}"
    parts = []
    length = 0
    position = 0
    open_tags: list[tuple[re.Match[str], int]] = []
    spans = []
    for tag in _TAG.finditer(line):
        parts.append(_decode_entities(line[position : tag.start()]))
        length += len(parts[-1])
        position = tag.end()
        if tag["close"]:
            if not open_tags or open_tags[-1][0]["name"].lower() != tag["name"].lower():
                raise SeqtagError(f"{location}: {tag[0][:80]} does not match the last open tag of its line.")
            opening_tag, start = open_tags.pop()
            attribute = _LABEL_ATTRIBUTE.search(opening_tag["attributes"] or "")
            spans.append(RawSpan(start, length, attribute[1].strip() if attribute else opening_tag["name"]))
        elif not tag[0].endswith("/>"):
            open_tags.append((tag, length))
    if open_tags:
        raise SeqtagError(
            f"{location}: {open_tags[-1][0][0][:80]} is not closed on its line. Close it, or write its < as &lt;."
        )
    return ToolRecord("".join(parts) + _decode_entities(line[position:]), spans, line_number, location)


def _decode_entities(text: str) -> str:
    """Decode only entities that end with a semicolon, since `html.unescape` would also change `&copy` in plain text."""
    return _ENTITY.sub(lambda entity: html.unescape(entity[0]), text)
