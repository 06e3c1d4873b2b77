"""The data types of annotated text, which all packages share."""

from array import array
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from typing import Any, NamedTuple

UNKNOWN_FORM = ""
"""Replaces a written form whose case says nothing about the word, as at the start of a sentence."""


class Mention(NamedTuple):
    """A labelled, half-open range of tokens. Tasks with a label per token use a width of one."""

    start: int
    end: int
    label: str


class SoftLabel(NamedTuple):
    """A teacher's probability for a mention."""

    mention: Mention
    probability: float


class TextSpan(NamedTuple):
    """A labelled, half-open range of characters. A predicted one has a score."""

    start: int
    end: int
    label: str
    score: float | None = None


class Token(str):
    """A token with the values of its feature columns. A token without features is a plain string."""

    __slots__ = ("features",)
    features: tuple[str, ...]

    @classmethod
    def from_features(cls, word: str, *features: str) -> "Token":
        """Return a token with features.

        Args:
            word: The text of the token.
            features: The value of each feature column.
        """
        token = cls(word)
        token.features = features
        return token


@dataclass(frozen=True, slots=True)
class Sentence:
    """A tokenized sentence with its annotations.

    Attributes:
        tokens: The tokens.
        mentions: The annotated spans, in text order, with outer spans first.
        line: The line number at which the sentence starts in its source.
        unknown_indices: The indices of the unannotated tokens.
        inexact_mentions: The mentions that approximate a character span which splits a token or crosses a sentence
            boundary. A model trains on them, but cannot predict the original span.
        soft_labels: A teacher's probabilities, in text order. If there are any, training samples the mentions from
            them.
        ill_formed_mentions: The mentions whose tags violate the file's scheme, such as `I-LOC` after `O` in BIO. Strict
            scoring does not count them.
        intent: The class of the utterance, or None if it is not annotated. An utterance is never split into sentences.
        written_forms: For a lower-cased word stream, each token with its capitals, or `UNKNOWN_FORM`. It is empty
            if the source has no capitals.
        token_lines: The line number of each token. It is empty if only `line` is known.
        record_location: The location of the sentence's record, such as `export.json:1, record 3`, if it has one.
        fields: The keys of a tokenized record other than its tokens and annotations, if it has any.
    """

    tokens: tuple[str, ...]
    mentions: tuple[Mention, ...] = ()
    line: int = 0
    unknown_indices: tuple[int, ...] = ()
    inexact_mentions: tuple[Mention, ...] = ()
    soft_labels: tuple[SoftLabel, ...] = ()
    ill_formed_mentions: tuple[Mention, ...] = ()
    intent: str | None = None
    written_forms: tuple[str, ...] = field(default=(), repr=False, kw_only=True)
    token_lines: Sequence[int] = field(default=(), compare=False, repr=False, kw_only=True)
    record_location: str = field(default="", compare=False, repr=False, kw_only=True)
    fields: Mapping[str, Any] | None = field(default=None, compare=False, repr=False, kw_only=True)

    def get_token_line(self, index: int) -> int:
        """Return the line number of a token in the sentence's source.

        Args:
            index: The index of the token.
        """
        return self.token_lines[index] if self.token_lines else self.line

    def get_written_forms(self) -> tuple[str, ...]:
        """Return the written form of each token, which is `UNKNOWN_FORM` if the sentence has none."""
        return self.written_forms or (UNKNOWN_FORM,) * len(self.tokens)

    def slice_tokens(self, start: int, end: int) -> "Sentence":
        """Return a range of the tokens with their annotations. The range must not split a mention.

        Args:
            start: The index of the first token.
            end: The index after the last token.
        """
        if end - start == len(self.tokens):
            return self
        first_mention, end_mention = (
            bisect_left(self.mentions, boundary, key=lambda mention: mention.start) for boundary in (start, end)
        )
        unknown = self.unknown_indices[
            bisect_left(self.unknown_indices, start) : bisect_left(self.unknown_indices, end)
        ]
        first_soft_label, end_soft_label = (
            bisect_left(self.soft_labels, boundary, key=lambda soft_label: soft_label.mention.start)
            for boundary in (start, end)
        )
        soft_labels = [
            soft_label
            for soft_label in self.soft_labels[first_soft_label:end_soft_label]
            if soft_label.mention.end <= end
        ]
        return Sentence(
            self.tokens[start:end],
            _shift_mentions(self.mentions[first_mention:end_mention], -start),
            self.line,
            tuple(index - start for index in unknown),
            _shift_mentions([mention for mention in self.inexact_mentions if start <= mention.start < end], -start),
            tuple(
                SoftLabel(_shift_mentions([mention], -start)[0], probability) for mention, probability in soft_labels
            ),
            _shift_mentions([mention for mention in self.ill_formed_mentions if start <= mention.start < end], -start),
            self.intent,
            written_forms=self.written_forms[start:end],
            token_lines=self.token_lines[start:end],
            record_location=self.record_location,
        )

    @classmethod
    def concatenate_sentences(cls, sentences: Sequence["Sentence"]) -> "Sentence":
        """Concatenate sentences into one training sentence, with their mentions and unknown tokens.

        Args:
            sentences: At least one sentence.
        """
        mentions: list[Mention] = []
        unknown: list[int] = []
        offset = 0
        for sentence in sentences:
            mentions += _shift_mentions(sentence.mentions, offset)
            unknown += (index + offset for index in sentence.unknown_indices)
            offset += len(sentence.tokens)
        tokens = tuple(chain.from_iterable(sentence.tokens for sentence in sentences))
        has_lines = all(sentence.token_lines for sentence in sentences)
        lines = array("I", chain.from_iterable(sentence.token_lines for sentence in sentences)) if has_lines else ()
        has_forms = any(sentence.written_forms for sentence in sentences)
        forms = tuple(chain.from_iterable(map(cls.get_written_forms, sentences))) if has_forms else ()
        return cls(tokens, tuple(mentions), sentences[0].line, tuple(unknown), written_forms=forms, token_lines=lines)


@dataclass(frozen=True, slots=True)
class AnnotatedText:
    """A raw text with character spans, as an annotation tool stores it. `fields` are the other keys of its record.

    A text with an `intent` is one utterance: it becomes a single `Sentence` with that intent.
    """

    text: str
    spans: tuple[TextSpan, ...]
    line: int = 0
    fields: Mapping[str, Any] | None = None
    is_predicted: bool = False
    intent: str | None = None


@dataclass(frozen=True, slots=True)
class Document:
    """Consecutive sentences. A sentence with no known neighbours is a document by itself.

    `original_text` is the raw text that the sentences were split from, if there was one.
    """

    sentences: tuple[Sentence, ...]
    source: str = ""
    original_text: AnnotatedText | None = None


Passage = Sequence[Sequence[str]]
"""The tokens of consecutive sentences that a model reads as one input. Without context it is one sentence."""


def flatten_sentences(documents: Iterable[Document]) -> list[Sentence]:
    """Return the sentences of all documents, in order.

    Args:
        documents: Annotated documents.
    """
    return [sentence for document in documents for sentence in document.sentences]


def sort_mentions(mentions: Iterable[Mention]) -> tuple[Mention, ...]:
    """Return the distinct mentions in text order, with outer spans first.

    Args:
        mentions: Mentions in any order.
    """
    return tuple(sorted(set(mentions), key=lambda mention: (mention.start, -mention.end, mention.label)))


def has_overlap(mentions: Sequence[Mention]) -> bool:
    """Return whether any two mentions share a token.

    Args:
        mentions: Mentions sorted by their start.
    """
    return any(first.end > second.start for first, second in pairwise(mentions))


def count_tokens(passage: Passage) -> int:
    """Return the total number of tokens in a passage.

    Args:
        passage: The tokens of each sentence.
    """
    return sum(map(len, passage))


def _shift_mentions(mentions: Iterable[Mention], offset: int) -> tuple[Mention, ...]:
    return tuple([Mention(start + offset, end + offset, label) for start, end, label in mentions])
