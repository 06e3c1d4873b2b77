"""Detecting the content that an output format cannot store."""

import re
from collections.abc import Iterator

from seqtag.core.errors import SeqtagError
from seqtag.core.records import has_overlap
from seqtag.data.formats.character_spans import RawSpan, ToolRecord, detect_offset_unit
from seqtag.data.formats.columns import DOCUMENT_START
from seqtag.data.formats.tool_records import TOOL_RECORD_BUILDERS
from seqtag.data.formats.writers import WriteRequest

RAW_TEXT_FORMATS = (*TOOL_RECORD_BUILDERS, "brat")
_UNQUOTED_FORMATS = ("doccano", "prodigy")
_INVALID_CELL = rf"[\t\r\n\0]|^[ \ufeff]| $|^{DOCUMENT_START}$"
_INVALID_TOKEN_PATTERNS = {
    **dict.fromkeys(["conll", "conllu"], _INVALID_CELL),
    **dict.fromkeys(["csv", "tsv"], rf"{_INVALID_CELL}|^\xa0.|.\xa0$"),
    "parallel": r"[ \t\r\n\0]|^\ufeff",
}
_INVALID_LABEL_PATTERNS = {**_INVALID_TOKEN_PATTERNS, "conllu": rf"{_INVALID_CELL}|\|", "brat": r"\s"}


def check_target_format(output: WriteRequest, target: str, *, drop_overlaps: bool) -> None:
    """Raise a `SeqtagError` if the output format would lose or change an annotation.

    Args:
        output: The documents and their tag scheme.
        target: The name of the output format.
        drop_overlaps: Whether a format with one tag per token may omit overlapping spans.
    """
    if target in _UNQUOTED_FORMATS:
        _check_offset_unit(output, target)
    for document in output.documents:
        for sentence in document.sentences:
            location = f"{document.source}:{sentence.line}"
            labels = [mention.label for mention in sentence.mentions]
            for kind, patterns, items in (
                ("token", _INVALID_TOKEN_PATTERNS, sentence.tokens),
                ("label", _INVALID_LABEL_PATTERNS, labels),
            ):
                if target in patterns and (item := next(filter(re.compile(patterns[target]).search, items), None)):
                    raise SeqtagError(f"{location}: {target} cannot hold the {kind} {item[:60]!r}. jsonl can.")
            if target in _INVALID_TOKEN_PATTERNS and not drop_overlaps and has_overlap(sentence.mentions):
                raise SeqtagError(
                    f"{location}: spans overlap, and {target} cannot hold that. "
                    f"jsonl, {', '.join(RAW_TEXT_FORMATS)} can. "
                    "To keep only the first and outermost, add --drop-overlaps."
                )


def _check_offset_unit(output: WriteRequest, target: str) -> None:
    """Refuse spans that split words in such a way that a reader would shift them, for lack of their quoted text."""
    records = [
        ToolRecord(text.text, [RawSpan(*span[:3]) for span in text.spans], 0, "") for text in output.build_texts()
    ]
    if unit := detect_offset_unit(records):
        raise SeqtagError(
            f"{target} does not store the text of a span, and these offsets would be read back as counting {unit}. "
            "Use label-studio or brat, which store it."
        )


def list_dropped_content(output: WriteRequest, target: str) -> Iterator[str]:
    """Yield a description of each kind of content that the output format omits.

    Args:
        output: The documents and their tag scheme.
        target: The name of the output format.
    """
    originals = [document.original_text for document in output.documents if document.original_text is not None]
    if target in _INVALID_TOKEN_PATTERNS and (
        overlap_count := sum(has_overlap(sentence.mentions) for sentence in output.sentences)
    ):
        yield f"the overlapping spans of {overlap_count} sentence(s)"
    if target in ("brat", "conll") and output.has_intents:
        yield "the intents"
    has_one_text_per_sentence = target in RAW_TEXT_FORMATS and output.has_intents
    if (target == "parallel" or has_one_text_per_sentence) and output.has_documents:
        yield "the grouping of sentences into documents"
    if target not in RAW_TEXT_FORMATS and originals:
        yield "the spacing of the raw text"
    if target not in RAW_TEXT_FORMATS and (empty_count := sum(not document.sentences for document in output.documents)):
        yield f"{empty_count} empty text(s)"
    if target not in TOOL_RECORD_BUILDERS and (
        keys := sorted({key for text in originals for key in text.fields or {}})
    ):
        yield f"the fields {', '.join(keys)}"
    if target not in TOOL_RECORD_BUILDERS and (predicted_count := sum(text.is_predicted for text in originals)):
        yield f"the mark that {predicted_count} text(s) hold unreviewed predictions"
    if target != "label-studio" and any(span.score is not None for text in originals for span in text.spans):
        yield "the confidences"
