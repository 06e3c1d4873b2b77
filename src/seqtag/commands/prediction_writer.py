"""The output formats of `seqtag predict`."""

import re
import sys
from collections.abc import Sequence
from itertools import pairwise

import msgspec

from seqtag.commands.text_reader import InputRecord
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.core.prediction import Prediction
from seqtag.core.records import AnnotatedText, TextSpan
from seqtag.data.formats.columns import format_sentence
from seqtag.data.formats.intent_fields import INTENT_KEY
from seqtag.data.formats.prediction_records import ERROR_KEY
from seqtag.data.formats.tool_records import TOOL_RECORD_BUILDERS, rename_fields
from seqtag.inference.tagger import Tagger

_PAGE_START = '<!DOCTYPE html>\n<meta charset="utf-8">\n<title>seqtag</title>\n<body style="font-family:sans-serif">\n'
_LINE_BREAK = re.compile(r"\r\n?|\n")
_ROW_BREAK = re.compile(r"[\t\r\n]+")


class PredictionWriter:
    """Tags input records and writes the predictions to standard output. Call `finish_output` after the last one.

    Args:
        tagger: The model.
        output_format: A choice of `--output-format`.
        joins_lines: Whether text output replaces the line breaks in a text by spaces, to give one line per record.
        redacted_labels: The labels that redacted output replaces. None is all of them.
    """

    def __init__(
        self,
        tagger: Tagger,
        output_format: str,
        *,
        joins_lines: bool = False,
        redacted_labels: Sequence[str] | None = None,
    ) -> None:
        self.tagger = tagger
        self.format = output_format
        self.joins_lines = joins_lines
        self.redacted_labels = redacted_labels
        self.written_count = 0

    def write_predictions(self, inputs: list[InputRecord]) -> None:
        """Tag one batch, write its predictions in order, and flush standard output.

        Args:
            inputs: The parsed records. One with no text gets a placeholder.
        """
        with pause_garbage_collector():
            predictions = iter(self.tagger.predict([item.text for item in inputs if item.text is not None]))
            parts = [
                self._format_missing(item) if item.text is None else self._format_prediction(next(predictions), item)
                for item in inputs
            ]
            sys.stdout.write("".join(parts))
        sys.stdout.flush()

    def finish_output(self) -> None:
        """End the output. Label Studio's format is one JSON array, which needs its closing bracket."""
        if self.format == "label-studio":
            print("]" if self.written_count else "[]")

    def _format_missing(self, item: InputRecord) -> str:
        """Return the placeholder that keeps later results on the lines of their inputs."""
        if self.format == "jsonl" and item.error is not None:
            return msgspec.json.encode({ERROR_KEY: item.error.encode(errors="replace").decode()}).decode() + "\n"
        return "\n" if self.format in ("text", "redacted") else ""

    def _format_prediction(self, prediction: Prediction, item: InputRecord) -> str:
        self.written_count += 1
        if self.format in ("text", "redacted"):
            line = str(prediction) if self.format == "text" else prediction.redact_text(self.redacted_labels)
            return (_LINE_BREAK.sub(" ", line) if self.joins_lines else line) + "\n"
        if self.format == "conll":
            return self._format_columns(prediction)
        if self.format == "html":
            return (_PAGE_START if self.written_count == 1 else "") + prediction.to_html() + "\n"
        if self.format == "jsonl":
            record = prediction.to_dict()
            if item.fields:
                record = rename_fields(item.fields, record) | record
            return msgspec.json.encode(record).decode() + "\n"
        spans = tuple(TextSpan(span.start_char, span.end_char, span.label, span.score) for span in prediction.spans)
        fields = item.fields if prediction.intent is None else rename_fields(item.fields, [INTENT_KEY])
        record = TOOL_RECORD_BUILDERS[self.format](
            AnnotatedText(prediction.text, spans, fields=fields, is_predicted=True, intent=prediction.intent)
        )
        separator = ("," if self.written_count > 1 else "[") if self.format == "label-studio" else ""
        return separator + msgspec.json.encode(record).decode() + "\n"

    def _format_columns(self, prediction: Prediction) -> str:
        tokens = prediction.tokens
        if _ROW_BREAK.search("".join(tokens)):
            tokens = [_ROW_BREAK.sub(" ", token) for token in tokens]
        ends = [sentence.end for sentence in prediction.sentences]
        edges = [0, len(tokens)] if self.tagger.task.restores_text else [0, *ends[:-1], len(tokens)]
        return "".join(format_sentence(tokens[start:end], prediction.tags[start:end]) for start, end in pairwise(edges))
