"""The result types of a tagger."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from html import escape
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from zlib import crc32

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.core.schemes import Scheme

SENTENCE_LABEL = "SENTENCE"


@dataclass(frozen=True, slots=True)
class Span:
    """A labelled range of a text. Both ranges are half-open.

    Attributes:
        label: The predicted type.
        text: The characters in the range.
        score: The probability that the span is correct.
        start: The index of the first token.
        end: The index after the last token.
        start_char: The offset of the first character, in code points.
        end_char: The offset after the last character.
    """

    label: str
    text: str
    score: float
    start: int
    end: int
    start_char: int
    end_char: int


_get_span_values = attrgetter(*Span.__slots__)
get_token_range_and_label: Callable[[Span], Any] = attrgetter("start", "end", "label")


class _DeferredFields:
    """The inputs of the fields that are built when they are first read. These slots are not fields of the dataclass."""

    __slots__ = ("_scheme", "_sentence_ranges", "_tagged_spans")


@dataclass(frozen=True, slots=True)
class Prediction(_DeferredFields):
    """A text with its tokens, a tag for each token, and its spans in text order.

    `punctuated` is the restored text from a punctuation model, and None from any other. `sentences` has one span per
    sentence. `displaced_spans` lost to a rule's match that covers only a part of them, and are still redacted.
    `known_labels` are the labels that the tagger can predict. A model with intents gives a text with at
    least one token its `intent`, and `intent_score`, the probability that it is correct. Otherwise both are None.
    """

    text: str
    tokens: list[str]
    tags: list[str]
    spans: list[Span]
    punctuated: str | None = None
    intent: str | None = field(default=None, kw_only=True)
    intent_score: float | None = field(default=None, kw_only=True)
    sentences: list[Span] = field(default_factory=list, kw_only=True, repr=False, compare=False)
    displaced_spans: list[Span] = field(default_factory=list, kw_only=True, repr=False, compare=False)
    known_labels: Collection[str] | None = field(default=None, kw_only=True, repr=False, compare=False)

    @classmethod
    def from_sentence_ranges(
        cls,
        text: str,
        tokens: list[str],
        spans: list[Span],
        scheme: Scheme,
        sentence_ranges: tuple[int, ...],
        known_labels: Collection[str],
        intent: str | None = None,
        intent_score: float | None = None,
    ) -> "Prediction":
        """Return a prediction whose `tags`, `sentences` and `displaced_spans` are built when they are first read.

        Args:
            text: The text.
            tokens: Its tokens.
            spans: The spans, in text order.
            scheme: The scheme of the tags.
            sentence_ranges: For each sentence in turn, its `start`, `end`, `start_char` and `end_char`.
            known_labels: The labels that the tagger can predict.
            intent: The text's intent, if the model has intents.
            intent_score: Its confidence.
        """
        prediction = object.__new__(cls)
        set_slot = object.__setattr__
        set_slot(prediction, "text", text)
        set_slot(prediction, "tokens", tokens)
        set_slot(prediction, "spans", spans)
        set_slot(prediction, "punctuated", None)
        set_slot(prediction, "intent", intent)
        set_slot(prediction, "intent_score", intent_score)
        set_slot(prediction, "known_labels", known_labels)
        set_slot(prediction, "_scheme", scheme)
        set_slot(prediction, "_sentence_ranges", sentence_ranges)
        set_slot(prediction, "_tagged_spans", tuple(spans))  # The caller may modify the list before it reads the tags.
        return prediction

    if not TYPE_CHECKING:  # A type checker would then accept any attribute.

        def __getattr__(self, name: str) -> Any:
            """Fill a slot that `from_sentence_ranges` left empty."""
            if name == "tags":
                value = self._scheme.encode_mentions(
                    map(get_token_range_and_label, self._tagged_spans), len(self.tokens)
                )
            elif name == "sentences":
                bounds = (self._sentence_ranges[index : index + 4] for index in range(0, len(self._sentence_ranges), 4))
                value = [Span(SENTENCE_LABEL, self.text[slice(*values[2:])], 1.0, *values) for values in bounds]
            elif name == "displaced_spans":
                value = []
            else:
                return object.__getattribute__(self, name)
            object.__setattr__(self, name, value)
            return value

    def to_dict(self) -> dict[str, Any]:
        """Return the prediction as JSON-serializable values."""
        spans = [dict(zip(Span.__slots__, _get_span_values(span), strict=True)) for span in self.spans]
        values: dict[str, Any] = {"text": self.text, "tokens": self.tokens, "tags": self.tags, "spans": spans}
        if self.intent is not None:
            values |= {"intent": self.intent, "intent_score": self.intent_score}
        return values if self.punctuated is None else {**values, "punctuated": self.punctuated}

    def redact_text(self, labels: str | Iterable[str] | None = None) -> str:
        """Return the text with each span replaced by its label, as in `[PER] flew to [LOC].`

        Every character of a selected span is removed. A span inside another selected span gets no placeholder.

        Args:
            labels: The labels to redact. The default is all of them. An unknown label raises `SeqtagError`.
        """
        if self.punctuated is not None:
            raise SeqtagError("A punctuation model predicts no spans to redact. Use a model of task=ner.")
        spans = [*self.spans, *self.displaced_spans]
        if labels is not None:
            selected_labels = {labels} if isinstance(labels, str) else set(labels)
            if self.known_labels is not None:
                check_redacted_labels(selected_labels, self.known_labels)
            spans = [span for span in spans if span.label in selected_labels]
        parts = []
        previous_end = 0
        for span in sorted(spans, key=lambda span: (span.start_char, -span.end_char)):
            if span.end_char > previous_end:
                parts += [self.text[previous_end : span.start_char], f"[{span.label}]"]
                previous_end = span.end_char
        return "".join(parts) + self.text[previous_end:]

    def to_html(self) -> str:
        """Return an HTML paragraph with the spans highlighted, or with the punctuated text."""
        markup = self._render_markup(html=True) if self.punctuated is None else escape(self.punctuated)
        return f'<p dir="auto" style="line-height:2;white-space:pre-wrap;unicode-bidi:plaintext">{markup}</p>'

    _repr_html_ = to_html

    def __str__(self) -> str:
        """Return the text with its spans in brackets, as in `[Ada PER] flew to [Oslo LOC].`, or the punctuated text."""
        return self._render_markup(html=False) if self.punctuated is None else self.punctuated

    def _render_markup(self, *, html: bool) -> str:
        # At one offset, spans close before others open; outer spans open first and close last.
        events = []
        for rank, span in enumerate(self.spans):
            opening, closing = _build_html_delimiters(span) if html else ("[", f" {span.label}]")
            events += [(span.start_char, 1, rank, opening), (span.end_char, 0, -rank, closing)]
        parts = []
        previous_offset = 0
        for offset, _, _, delimiter in [*sorted(events), (len(self.text), 0, 0, "")]:
            segment = self.text[previous_offset:offset]
            parts += [escape(segment) if html else segment, delimiter]
            previous_offset = offset
        if self.intent is not None:
            suffix = f"(intent: {self.intent})"
            parts.append(f" <small>{escape(suffix)}</small>" if html else f" {suffix}")
        return "".join(parts)


def check_redacted_labels(labels: Iterable[str], known_labels: Collection[str]) -> None:
    """Raise `SeqtagError` for a label that the tagger never predicts, because a misspelled one would redact nothing.

    Args:
        labels: The labels to redact.
        known_labels: The labels that the tagger can predict.
    """
    for label in labels:
        if label not in known_labels:
            raise SeqtagError(
                f"Cannot redact the label {label!r}, which the model does not predict. "
                + suggest_choice(str(label), known_labels)
            )


def _build_html_delimiters(span: Span) -> tuple[str, str]:
    hue = crc32(span.label.encode()) % 360
    style = f"background:hsl({hue} 80% 85%);color:#000;padding:.15em .3em;border-radius:.3em"
    return (
        f'<mark style="{style}" title="{span.score:.3f}">',
        f' <small style="font-weight:bold;unicode-bidi:isolate">{escape(span.label)}</small></mark>',
    )
