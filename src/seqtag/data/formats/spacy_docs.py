"""spaCy's formats: a `DocBin`, the output of `Doc.to_json`, and the training JSON of spaCy 2."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.errors import SeqtagError, import_extra
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.formats.json_values import Record, convert_value
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import read_common_records
from seqtag.data.lines import check_decompressed_size

_ATTRIBUTE_KEYS = ("pos", "tag", "lemma", "dep", "morph", "ner")
_CHUNK_BYTES = 1 << 14


class _Range(msgspec.Struct):
    start: int
    end: int


class _Sentence(msgspec.Struct):
    tokens: list[dict[str, Any]]


class _Paragraph(msgspec.Struct):
    sentences: list[_Sentence]


def is_doc_bin(path: Path) -> bool:
    """Return whether a path has the extension of a `DocBin`.

    Args:
        path: A file or a directory.
    """
    return path.suffix.lower() == ".spacy"


def read_doc_bin(path: Path, request: ReadRequest) -> Annotations:
    """Read a `DocBin` with spaCy. Tokens whose entity annotation is missing are unknown.

    Args:
        path: The file.
        request: Its `tag_column` option may name a span group.
    """
    check_decompressed_size(path, _count_decompressed_bytes(path))
    spacy = import_extra("spacy", "spacy")
    try:
        docs = list(spacy.tokens.DocBin().from_disk(path).get_docs(spacy.Vocab()))
    except Exception as error:  # A damaged file raises the errors of msgpack, numpy and spaCy.
        raise SeqtagError(f"Cannot read {path} as a spaCy DocBin: {str(error)[:200]}") from None
    reads_entities = any(doc.ents for doc in docs) or not any(doc.spans for doc in docs)
    # `spacy convert` does not know the spacing of a column file, so its tokens are kept.
    keeps_tokens = not request.per_token and all(doc.has_unknown_spaces for doc in docs)
    unknown_tag = request.column_config.unknown_tag or DEFAULT_UNKNOWN_TAG
    records = []
    for number, doc in enumerate(docs, 1):
        value = doc.to_json()
        if reads_entities:
            missing_tokens = (token for token in doc if not token.ent_iob and not token.is_space)
            value.setdefault("ents", []).extend(
                {"start": token.idx, "end": token.idx + len(token), "label": unknown_tag} for token in missing_tokens
            )
        records.append(Record(number, f"{path}, document {number}", value))
    annotations = _read_docs(records, str(path), request, keeps_tokens=keeps_tokens)
    return replace(annotations, format="spacy", ignored_options=annotations.ignored_options | {"encoding"})


def has_spacy_records(values: Sequence[Mapping[str, Any]], request: ReadRequest) -> bool:
    """Return whether the first record has `paragraphs` of sentences, or tokens that have offsets and no text.

    Args:
        values: All records of one file.
        request: Unused.
    """
    paragraph, token = (_get_first_object(values[0].get(key)) for key in ("paragraphs", "tokens"))
    return "sentences" in paragraph or (token.keys() >= {"id", "start", "end"} and "text" not in token)


def read_spacy_records(records: Sequence[Record], source: str, request: ReadRequest) -> Annotations:
    """Read the output of `Doc.to_json`, or the training JSON of spaCy 2.

    Args:
        records: All records of one file.
        source: The file's name.
        request: Its `tag_column` option may name a span group or a token attribute.
    """
    if "paragraphs" not in records[0].value:
        return _read_docs(records, source, request, keeps_tokens=False)
    sentences = []
    for record in records:
        paragraphs = convert_value(record.value.get("paragraphs"), list[_Paragraph], record.location)
        for index, paragraph in enumerate(paragraphs):
            for sentence in paragraph.sentences:
                value = _collect_attributes([(token.get("orth"), token) for token in sentence.tokens])
                sentences.append(record._replace(value=value | {"document": (record.location, index)}))
    return read_common_records(sentences, source, request)


def _get_first_object(items: Any) -> Mapping[str, Any]:
    return items[0] if isinstance(items, list) and items and isinstance(items[0], Mapping) else {}


def _read_docs(records: Sequence[Record], source: str, request: ReadRequest, *, keeps_tokens: bool) -> Annotations:
    """Convert each `Doc` to a text with its entities and span groups or, if tokens are needed, to its sentences."""
    groups = [convert_value(record.value.get("spans", {}), dict[str, list[Any]], record.location) for record in records]
    empty_groups: dict[str, list[Any]] = {name: [] for group in groups for name in group}
    common_records: list[Record] = []
    for record, group in zip(records, groups, strict=True):
        value = {key: item for key, item in record.value.items() if key not in ("spans", "sents", "tokens")}
        span_lists = empty_groups | group | {key: value.pop(key) for key in ("ents",) if key in value}
        if request.per_token or keeps_tokens:
            common_records += _split_sentences(record, {} if request.per_token else span_lists)
        else:
            common_records.append(record._replace(value=value | span_lists))
    return read_common_records(common_records, source, request)


def _split_sentences(record: Record, span_lists: Mapping[str, list[Any]]) -> Iterator[Record]:
    """Yield a record for each sentence, with token spans. No sentence ends inside a span."""
    value = record.value
    text = convert_value(value.get("text"), str, record.location)
    ranges = convert_value(value.get("tokens"), list[_Range], record.location)
    tokens = [(text[item.start : item.end], token) for item, token in zip(ranges, value["tokens"], strict=True)]
    indices_by_start = {item.start: index for index, item in enumerate(ranges)}
    indices_by_end = {item.end: index + 1 for index, item in enumerate(ranges)}
    sentence_ranges = convert_value(value.get("sents", []), list[_Range], record.location)
    spans_by_start: dict[int, list[tuple[str, int, str]]] = {}
    starts = {indices_by_start.get(item.start, 0) for item in sentence_ranges}
    for key, spans in span_lists.items():
        for span in spans:
            start = indices_by_start[span["start"]]
            end = indices_by_end[span["end"]]
            spans_by_start.setdefault(start, []).append((key, end, span["label"]))
            starts.difference_update(range(start + 1, end))
    for first, last in pairwise(sorted({0, *starts, len(tokens)})):
        if not span_lists:
            yield record._replace(value=_collect_attributes(tokens[first:last]) | {"document": record.location})
            continue
        sentence: dict[str, Any] = {key: [] for key in span_lists}
        for start in range(first, last):
            for key, end, label in spans_by_start.get(start, ()):
                sentence[key].append([start - first, end - first, label])
        words = [word for word, _ in tokens[first:last]]
        yield record._replace(value=sentence | {"tokens": words, "document": record.location})


def _collect_attributes(tokens: Sequence[tuple[Any, Mapping[str, Any]]]) -> dict[str, Any]:
    """Return the words, without whitespace tokens, and a list for each attribute. spaCy's missing values are None."""
    tokens = [(word, token) for word, token in tokens if not str(word).isspace()]
    columns = {key: [token.get(key) or None for _, token in tokens] for key in _ATTRIBUTE_KEYS}
    value: dict[str, Any] = {key: items for key, items in columns.items() if any(items)}
    if "ner" in value:  # `-` is a missing tag, and `!` only excludes a label.
        value["ner"] = [None if tag == "-" or "!" in str(tag) else tag for tag in value["ner"]]
    return value | {"tokens": [word for word, _ in tokens]}


def _count_decompressed_bytes(path: Path) -> Iterator[int]:
    """Yield the decompressed size of each chunk of a zlib stream."""
    decompressor = zlib.decompressobj()
    try:
        with path.open("rb") as file:
            while not decompressor.eof and (chunk := file.read(_CHUNK_BYTES)):
                yield len(decompressor.decompress(chunk))
    except OSError as error:
        raise SeqtagError(f"Cannot read {path}: {error.strerror}.") from None
    except zlib.error:
        raise SeqtagError(f"{path} is not a spaCy DocBin. For spaCy's JSON, use --format spacy-json.") from None
