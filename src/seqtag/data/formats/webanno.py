"""WebAnno TSV 3, which WebAnno and INCEpTION export: a header of layers, then a row for each token or part of one."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.core.limits import check_sentence
from seqtag.core.records import Document, Mention, Sentence, sort_mentions
from seqtag.core.schemes import PER_TOKEN
from seqtag.data.formats.columns import find_column_index
from seqtag.data.formats.headers import split_cells
from seqtag.data.formats.protocol import Annotations, ReadRequest, build_unpaired_error
from seqtag.data.lines import TextFile

_FORMAT_PREFIX = "#FORMAT=WebAnno TSV 3"
_LAYER = re.compile(r"#T_(SP|CH|RL)=(.*)")
_ROW_START = re.compile(r"(\d+)-\d+(\.\d+)?\t(\d{1,12})-(\d{1,12})")
_STACKED_VALUE = re.compile(r"(?:\\.|[^|\\])+")
_VALUE = re.compile(r"(.*?)(?:\[(\d+)\])?", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)")
_TOKEN_LAYERS = ("POS", "Lemma", "Stem", "MorphologicalFeatures", "SurfaceForm", "Token")
_LABEL_FEATURES = ("value", "PosValue", "label", "entity", "type", "category", "tag")
_NO_ANNOTATION = "_"
_NO_VALUE = "*"


class _Feature(NamedTuple):
    """A column of a span layer. `layer` is the last part of the layer's name, and `name` may be empty."""

    layer: str
    name: str
    column_index: int

    def __str__(self) -> str:
        return f"{self.layer}.{self.name}".rstrip(".")


class _Row(NamedTuple):
    """A token or a sub-token. Its offsets count UTF-16 code units."""

    line: int
    start: int
    end: int
    cells: list[str]


@dataclass
class _Document:
    """The rows of one export. Each token's row is followed by those of its sub-tokens."""

    features: list[_Feature] = field(default_factory=list)
    column_count: int = 3
    other_layers: list[str] = field(default_factory=list)
    tokens: list[list[_Row]] = field(default_factory=list)
    sentence_offsets: list[int] = field(default_factory=list)


def is_webanno(file: TextFile, request: ReadRequest) -> bool:
    """Return whether a file starts with the format line of WebAnno TSV 3.

    Args:
        file: The input.
        request: Unused.
    """
    return next((line for line in file.head if line.strip()), "").startswith(_FORMAT_PREFIX)


def read_webanno(file: TextFile, request: ReadRequest) -> Annotations:
    """Read the file's own sentences and tokens, with the spans of one feature. Exports may be concatenated.

    Args:
        file: The input.
        request: Its `tag_column` may name a layer, a feature, or several of them joined by `+`.
    """
    if request.is_paired:
        raise build_unpaired_error(file.name)
    if request.column_config.feature_columns:
        raise SeqtagError(f"{file.name} is WebAnno TSV, from which no feature columns are read.")
    parts = [part for part in _parse_documents(file) if part.tokens]
    if not parts:
        raise SeqtagError(f"{file.name} holds no sentences.")
    has_values = _find_annotated_features(parts)
    names = _choose_features(has_values, file.name, request)
    documents = [
        Document(tuple(_build_sentences(part, {name: has_values[name] for name in names}, file.name)), file.name)
        for part in parts
    ]
    unread = dict.fromkeys([*(name for name in has_values if name not in names), *parts[0].other_layers])
    return Annotations(
        file.name,
        "webanno",
        PER_TOKEN.name if request.per_token else "token spans",
        documents,
        unread=[f"the layers {', '.join(unread)}"] if unread else [],
        ignored_options=frozenset(["token_column", "tag_names", "unknown_tag"]),
        columns=f"spans in {' and '.join(names)}" if names else "",
    )


def _parse_documents(file: TextFile) -> list[_Document]:
    documents = [_Document()]
    sentence_number = ""
    for number, line in file.lines:
        document = documents[-1]
        if line.startswith(_FORMAT_PREFIX):
            documents.append(_Document())
            sentence_number = ""
        elif layer := _LAYER.match(line):
            _add_layer(document, layer[2].strip(), is_span_layer=layer[1] == "SP")
        elif line.strip() and not line.startswith(("#", '"#')):
            cells = [cell.strip(" ") or cell for cell in split_cells(line, "\t")[: document.column_count]]
            match = _ROW_START.fullmatch("\t".join(cells[:2]))
            if match is None or len(cells) < document.column_count or not all(cells):
                raise SeqtagError(
                    f"{file.name}:{number}: expected an id, offsets, a token and {document.column_count - 3} more "
                    f"tab-separated field(s), not {line[:80]!r}."
                )
            row = _Row(number, int(match[3]), int(match[4]), cells)
            previous = document.tokens[-1][0] if document.tokens else _Row(0, 0, 0, [])
            is_in_order = (
                previous.start <= row.start and row.end <= previous.end if match[2] else previous.end <= row.start
            )
            if not is_in_order or row.start > row.end or (not match[2] and row.start == row.end):
                raise SeqtagError(f"{file.name}:{number}: the offsets {cells[1]} do not fit those of the token above.")
            if match[2] and document.tokens:
                document.tokens[-1].append(row)
                continue
            document.tokens.append([row])
            if match[1] != sentence_number:
                sentence_number = match[1]
                document.sentence_offsets.append(row.start)
    return documents


def _add_layer(document: _Document, declaration: str, *, is_span_layer: bool) -> None:
    layer, *names = declaration.split("|")
    layer = layer.rpartition(".")[2]
    names = names or [""]
    for index, name in enumerate(names):
        # A slot feature has two columns: its roles, and their targets.
        is_slot = name.startswith("ROLE_") or (index > 0 and names[index - 1].startswith("ROLE_"))
        if is_span_layer and not is_slot:
            document.features.append(_Feature(layer, name, document.column_count + index))
    if not is_span_layer:
        document.other_layers.append(layer)
    document.column_count += len(names)


def _parse_values(cell: str) -> list[tuple[str, str | None]]:
    """Return the escaped value of each annotation in a cell, and the id that joins its rows if it has several."""
    items = map(_VALUE.fullmatch, _STACKED_VALUE.findall(cell.strip()))
    return [(item[1], item[2]) for item in items if item and item[0] != _NO_ANNOTATION]


def _find_annotated_features(documents: list[_Document]) -> dict[str, bool]:
    """Return whether any annotation has a value, for each feature that has annotations."""
    has_values: dict[str, bool] = {}
    for document in documents:
        for feature in document.features:
            cells = {row.cells[feature.column_index] for rows in document.tokens for row in rows}
            if values := {value for cell in cells for value, _ in _parse_values(cell)}:
                has_values[str(feature)] = has_values.get(str(feature), False) or values != {_NO_VALUE}
    return has_values


def _choose_features(has_values: dict[str, bool], source: str, request: ReadRequest) -> list[str]:
    """Return the features whose values are the labels. A layer with no values has its own name as the label."""
    names_by_layer: dict[str, list[str]] = {}
    for name in has_values:
        names_by_layer.setdefault(name.partition(".")[0], []).append(name)
    for layer, names in names_by_layer.items():
        names = [name for name in names if has_values[name]] or names[:1]
        usual_indices = (find_column_index(f"{layer}.{name}", names) for name in _LABEL_FEATURES)
        names_by_layer[layer] = next(([names[index]] for index in usual_indices if index is not None), names)
    option = request.column_config.tag_column
    if isinstance(option, int) and request.is_tag_column_explicit:
        raise SeqtagError(f"{source}: give --tag-column the name of a layer: {', '.join(has_values)}.")
    if isinstance(option, str) and has_values:
        return [_find_feature(name, names_by_layer, has_values, source) for name in option.split("+")]
    if request.per_token:
        layers = ["POS"] if "POS" in names_by_layer else []
    else:
        layers = [layer for layer in names_by_layer if layer not in _TOKEN_LAYERS]
    if not layers and (request.per_token or (has_values and request.task is None)):
        raise SeqtagError(
            f"{source} has no usual layer for this task. Name one with --tag-column: {', '.join(has_values)}."
        )
    names = [name for layer in layers for name in names_by_layer[layer]]
    if len(names) > 1 and any(has_values[name] for name in names):
        raise SeqtagError(
            f"{source}: the labels could be in {', or in '.join(names)}. Choose one, as in --tag-column={names[0]}, "
            f"or read them all with --tag-column={'+'.join(names)}."
        )
    return names


def _find_feature(name: str, names_by_layer: dict[str, list[str]], has_values: dict[str, bool], source: str) -> str:
    matches = names_by_layer.get(name) or [other for other in has_values if name in (other, other.partition(".")[2])]
    if len(matches) != 1:
        hint = suggest_choice(name, has_values)
        raise SeqtagError(f"{source} has {len(matches)} annotated features that match {name!r}, not one. {hint}")
    return matches[0]


def _collect_spans(document: _Document, feature: _Feature) -> list[tuple[int, int, str]]:
    """Return the offsets and the escaped value of each annotation."""
    spans: dict[object, tuple[int, int, str]] = {}
    for rows in document.tokens:
        sub_token_ids = set[str | None]()
        for row in (*rows[1:], rows[0]):
            for value, span_id in _parse_values(row.cells[feature.column_index]):
                if row is rows[0] and span_id is not None and span_id in sub_token_ids:
                    continue  # The span covers only that part of the token.
                sub_token_ids.add(span_id)
                start, end, _ = spans.get(span_id, (row.start, row.end, value))
                spans[span_id or len(spans)] = min(start, row.start), max(end, row.end), value
    return [span for span in spans.values() if span[0] < span[1]]


def _split_tokens(document: _Document, boundaries: set[int]) -> Iterator[tuple[int, str, int]]:
    """Yield the start offset, the text and the line of each token, split where a span starts or ends inside it."""
    for row, *sub_rows in document.tokens:
        units = row.cells[2].encode("utf-16-le")
        if len(units) > 2 * (row.end - row.start):  # Only some versions escape the token.
            units = _ESCAPE.sub(r"\1", row.cells[2]).encode("utf-16-le")
        cuts = {offset for sub_row in sub_rows for offset in (sub_row.start, sub_row.end) if offset in boundaries}
        for start, end in pairwise(sorted({row.start, row.end, *cuts})):
            piece = units[2 * (start - row.start) : None if end == row.end else 2 * (end - row.start)]
            if text := piece.decode("utf-16-le", "replace"):
                yield start, text, row.line


def _build_sentences(document: _Document, has_values: dict[str, bool], source: str) -> Iterator[Sentence]:
    """Yield the sentences, joining those that a span crosses. A span without a label marks unannotated tokens."""
    spans = [
        (start, end, feature.layer if not has_values[str(feature)] else "" if value == _NO_VALUE else value)
        for feature in document.features
        if str(feature) in has_values
        for start, end, value in _collect_spans(document, feature)
    ]
    offsets, tokens, lines = zip(
        *_split_tokens(document, {offset for span in spans for offset in span[:2]}), strict=True
    )
    mentions = sort_mentions(
        Mention(bisect_left(offsets, start), bisect_left(offsets, end), _ESCAPE.sub(r"\1", label))
        for start, end, label in spans
    )
    known_mentions = tuple(mention for mention in mentions if mention.label and mention.start < mention.end)
    unknown_indices = {index for start, end, label in mentions if not label for index in range(start, end)}
    unknown_indices.difference_update(*(range(start, end) for start, end, _ in known_mentions))
    stream = Sentence(tokens, known_mentions, lines[0], tuple(sorted(unknown_indices)), token_lines=lines)
    inner_indices = {index for start, end, _ in known_mentions for index in range(start + 1, end)}
    starts = {bisect_left(offsets, offset) for offset in document.sentence_offsets} - inner_indices
    for start, end in pairwise(sorted({0, len(tokens), *starts})):
        check_sentence(tokens[start:end], f"{source}:{lines[start]}")
        yield replace(stream.slice_tokens(start, end), line=lines[start])
