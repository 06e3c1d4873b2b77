"""The output formats of `seqtag audit`. A record keeps its annotation, and gets the suggested fixes as fields."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seqtag.core.records import AnnotatedText, Mention
from seqtag.core.schemes import Scheme
from seqtag.data.formats.tool_records import rename_fields
from seqtag.data.formats.writers import WRITERS, WriteRequest, build_token_records
from seqtag.reports.label_errors import RankedRecord
from seqtag.text.tokenization import tokenize_text
from seqtag.text.word_tokenizer import Offsets, WordTokenizer, find_token_offsets

_CONTEXT_CHARACTERS = 60


@dataclass(frozen=True)
class AuditWriter:
    """Formats ranked records.

    Attributes:
        word_tokenizer: The one that split the raw texts of the input.
        scheme: The tagging scheme of tokenized records.
        unknown_tag: The tag of an unannotated token.
    """

    word_tokenizer: WordTokenizer
    scheme: Scheme
    unknown_tag: str

    def format_records(self, records: Sequence[RankedRecord], output_format: str) -> str:
        """Return the whole output.

        Args:
            records: At least one record, in the order to write.
            output_format: A choice of `--output-format`.
        """
        output = WriteRequest([record.document for record in records], self.scheme, self.unknown_tag)
        pairs = list(zip(records, output.build_texts(), strict=True))
        if output_format == "text":
            return "".join(line + "\n" for pair in pairs for line in self._format_lines(*pair))
        if output_format == "jsonl" and records[0].document.original_text is None:
            token_records = zip(pairs, build_token_records(output), strict=True)
            values = (self._build_token_record(*pair, annotation) for pair, annotation in token_records)
            return "".join(json.dumps(value, ensure_ascii=False, default=str) + "\n" for value in values)
        documents = []
        for record, text in pairs:
            fields = _get_fields(record) | self._build_audit_fields(record, text)
            documents.append(replace(record.document, original_text=replace(text, fields=fields)))
        write = WRITERS["doccano" if output_format == "jsonl" else output_format]
        return write(replace(output, documents=documents))[""]

    def _format_lines(self, record: RankedRecord, text: AnnotatedText) -> Iterator[str]:
        yield f"{record.location}: score {record.score:.2f}"
        for fix in self._describe_fixes(record, text):
            span = fix["annotated"] or fix["suggested"]
            context = text.text[max(span["start"] - _CONTEXT_CHARACTERS, 0) : span["end"] + _CONTEXT_CHARACTERS]
            yield f"  {_format_fix(fix)}, in: {' '.join(context.split())}"

    def _build_token_record(
        self, record: RankedRecord, text: AnnotatedText, annotation: dict[str, Any]
    ) -> dict[str, Any]:
        fields = {"text": text.text, **_get_fields(record), **self._build_audit_fields(record, text, in_tokens=True)}
        return rename_fields(fields, annotation) | annotation

    def _build_audit_fields(
        self, record: RankedRecord, text: AnnotatedText, *, in_tokens: bool = False
    ) -> dict[str, Any]:
        fixes = self._describe_fixes(record, text, in_tokens=in_tokens)
        return {
            "audit_location": record.location,
            "audit_score": round(record.score, 4),
            "audit_note": "; ".join(map(_format_fix, fixes)),
            "audit_fixes": fixes,
        }

    def _describe_fixes(
        self, record: RankedRecord, text: AnnotatedText, *, in_tokens: bool = False
    ) -> list[dict[str, Any]]:
        offsets = self._locate_tokens(record, text)

        def describe_mention(mention: Mention | None) -> dict[str, Any] | None:
            if mention is None:
                return None
            start = offsets[mention.start][0]
            end = offsets[mention.end - 1][1]
            span = mention if in_tokens else mention._replace(start=start, end=end)
            return {**span._asdict(), "text": text.text[start:end]}

        return [
            {
                "kind": fix.kind,
                "annotated": describe_mention(fix.annotated),
                "suggested": describe_mention(fix.suggested),
                "probability": round(fix.probability, 4),
            }
            for fix in record.fixes
        ]

    def _locate_tokens(self, record: RankedRecord, text: AnnotatedText) -> list[Offsets]:
        if record.document.original_text is not None:
            return tokenize_text(text.text, self.word_tokenizer).offsets
        return find_token_offsets(text.text, record.document.sentences[0].tokens)


def _get_fields(record: RankedRecord) -> dict[str, Any]:
    return dict((record.document.original_text or record.document.sentences[0]).fields or {})


def _format_fix(fix: dict[str, Any]) -> str:
    annotated, suggested = (
        "none" if span is None else f"[{' '.join(span['text'].split())} {span['label']}]"
        for span in (fix["annotated"], fix["suggested"])
    )
    return f"{fix['kind']}: {annotated} -> {suggested}"
