"""Serializing documents in each format. `lossy_conversion` first checks that the format can store them."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

from seqtag.core.records import (
    AnnotatedText,
    Document,
    Mention,
    Sentence,
    flatten_sentences,
    has_overlap,
    sort_mentions,
)
from seqtag.core.schemes import OUTSIDE, PER_TOKEN, Scheme
from seqtag.data.formats.columns import DOCUMENT_START, format_sentence
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.parallel import INTENTS_FILE, TAGS_FILE, WORDS_FILE
from seqtag.data.formats.spreadsheets import escape_formula
from seqtag.data.formats.tool_records import TOOL_RECORD_BUILDERS
from seqtag.text.alignment import join_sentences

FileContents = dict[str, str]
"""The content of each output file, by name. A single-file format uses the empty name."""


@dataclass(frozen=True)
class WriteRequest:
    """The documents to write, with their tagging scheme and the tag for unannotated tokens."""

    documents: list[Document]
    scheme: Scheme
    unknown_tag: str

    @cached_property
    def sentences(self) -> list[Sentence]:
        """The sentences of all documents."""
        return flatten_sentences(self.documents)

    @cached_property
    def has_documents(self) -> bool:
        """Whether any document has several sentences, so that document boundaries must be written."""
        return any(len(document.sentences) > 1 for document in self.documents)

    @cached_property
    def has_intents(self) -> bool:
        """Whether any sentence has an intent."""
        return any(sentence.intent is not None for sentence in self.sentences)

    def enumerate_sentences(self) -> Iterator[tuple[int, bool, Sentence]]:
        """Yield each sentence's document number, whether a document marker precedes it, and the sentence."""
        for number, document in enumerate(self.documents, 1):
            for index, sentence in enumerate(document.sentences):
                yield number, self.has_documents and index == 0, sentence

    def encode_tags(self, sentence: Sentence) -> list[str]:
        """Return one tag per token, in the output scheme.

        Args:
            sentence: An annotated sentence.
        """
        tags = self.scheme.encode_mentions(sentence.mentions, len(sentence.tokens))
        for index in sentence.unknown_indices:
            tags[index] = self.unknown_tag
        return tags

    def build_texts(self) -> list[AnnotatedText]:
        """Return each document as a raw text with character spans. Tokens are joined if there is no original text.

        A text has one intent, so with intents each such sentence becomes a text.
        """
        texts = []
        for document in self.documents:
            if document.original_text is not None:
                texts.append(document.original_text)
            elif self.has_intents:
                texts += [
                    replace(join_sentences([sentence], self.unknown_tag), intent=sentence.intent)
                    for sentence in document.sentences
                ]
            else:
                texts.append(join_sentences(document.sentences, self.unknown_tag))
        return texts


def _format_conll(output: WriteRequest) -> FileContents:
    blocks = []
    for _, starts_document, sentence in output.enumerate_sentences():
        if starts_document:
            blocks.append(format_sentence([DOCUMENT_START], [OUTSIDE]))
        blocks.append(format_sentence(sentence.tokens, output.encode_tags(sentence)))
    return {"": "".join(blocks)}


def _format_conllu(output: WriteRequest) -> FileContents:
    lines = []
    per_token = output.scheme is PER_TOKEN
    for _, starts_document, sentence in output.enumerate_sentences():
        if starts_document:
            lines.append("# newdoc")
        if sentence.intent is not None:
            lines.append(f"# {INTENT_KEY} = {sentence.intent}")
        for number, (token, tag) in enumerate(zip(sentence.tokens, output.encode_tags(sentence), strict=True), 1):
            upos, misc = (tag, "_") if per_token else ("_", f"NER={tag}")
            lines.append("\t".join([str(number), token, "_", upos, *"_____", misc]))
        lines.append("")
    return {"": _join_lines(lines)}


def _format_parallel(output: WriteRequest) -> FileContents:
    words = (sentence.tokens for sentence in output.sentences)
    tags = map(output.encode_tags, output.sentences)
    files = {WORDS_FILE: _join_lines(map(" ".join, words)), TAGS_FILE: _join_lines(map(" ".join, tags))}
    if output.has_intents:
        files[INTENTS_FILE] = _join_lines(sentence.intent or "" for sentence in output.sentences)
    return files


def _format_token_table(delimiter: str, output: WriteRequest) -> FileContents:
    rows: list[Sequence[object]] = [("document", "sentence", "token", "tag", INTENT_KEY)]
    for number, (document, _, sentence) in enumerate(output.enumerate_sentences(), 1):
        cells = zip(sentence.tokens, output.encode_tags(sentence), strict=True)
        rows += [(document, number, token, tag, sentence.intent or "") for token, tag in cells]
    columns = slice(0 if output.has_documents else 1, None if output.has_intents else -1)
    return {"": format_spreadsheet((row[columns] for row in rows), delimiter)}


def format_spreadsheet(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    """Return CSV text with formulas escaped, and with a byte order mark, from which Excel detects UTF-8.

    Args:
        rows: The cells of each row, including the header.
        delimiter: The cell delimiter.
    """
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([escape_formula(str(cell)) for cell in row] for row in rows)
    return "\ufeff" + text.getvalue()


def build_token_records(output: WriteRequest) -> Iterator[dict[str, Any]]:
    """Yield one JSON record per sentence: with tags or, if any spans in the data overlap, with token spans.

    Args:
        output: The documents and their tag scheme.
    """
    is_nested = any(has_overlap(sentence.mentions) for sentence in output.sentences)
    for number, _, sentence in output.enumerate_sentences():
        record: dict[str, Any] = {"document": number} if output.has_documents else {}
        record["tokens"] = list(sentence.tokens)
        if is_nested:
            unknown_mentions = (Mention(index, index + 1, output.unknown_tag) for index in sentence.unknown_indices)
            record["spans"] = [mention._asdict() for mention in sort_mentions([*sentence.mentions, *unknown_mentions])]
        else:
            record["tags"] = output.encode_tags(sentence)
        if output.has_intents:
            record[INTENT_KEY] = sentence.intent
        yield record


def _format_jsonl(output: WriteRequest) -> FileContents:
    return {"": _join_lines(map(_format_json, build_token_records(output)))}


def _format_tool_records(name: str, output: WriteRequest) -> FileContents:
    records = [_format_json(TOOL_RECORD_BUILDERS[name](text)) for text in output.build_texts()]
    return {"": "[" + ",\n".join(records) + "]\n" if name == "label-studio" else _join_lines(records)}


def _format_brat(output: WriteRequest) -> FileContents:
    files = {}
    texts = output.build_texts()
    for number, annotated in enumerate(texts, 1):
        name = f"{number:0{len(str(len(texts)))}}"
        files[f"{name}.txt"] = annotated.text
        files[f"{name}.ann"] = _join_lines(
            f"T{span_number}\t{label} {start} {end}\t{' '.join(annotated.text[start:end].splitlines())}"
            for span_number, (start, end, label, _) in enumerate(annotated.spans, 1)
        )
    return files


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _join_lines(lines: Iterable[str]) -> str:
    return "".join(line + "\n" for line in lines)


WRITERS: dict[str, Callable[[WriteRequest], FileContents]] = {
    "conll": _format_conll,
    "conllu": _format_conllu,
    "parallel": _format_parallel,
    "csv": partial(_format_token_table, ","),
    "tsv": partial(_format_token_table, "\t"),
    "jsonl": _format_jsonl,
    **{name: partial(_format_tool_records, name) for name in TOOL_RECORD_BUILDERS},
    "brat": _format_brat,
}
