"""Pairing the gold and predicted annotations of one text, whose files may tokenize it differently."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import accumulate, chain, pairwise, zip_longest

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention, Sentence, flatten_sentences, sort_mentions
from seqtag.data.formats.protocol import Annotations
from seqtag.text.alignment import join_sentences

_WORD = re.compile(r"\S+")
_UNKNOWN_LABEL = ""


@dataclass
class _CharacterStream:
    """A file's text without whitespace. All offsets, also those in `spans` and `intents`, count its characters."""

    source: str
    text: str = ""
    word_ends: list[int] = field(default_factory=list)
    spans: list[Mention] = field(default_factory=list)
    line_offsets: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    intents: dict[tuple[int, int], str] = field(default_factory=dict)

    def get_line(self, offset: int) -> int:
        """Return the line number of the sentence or record at a position.

        Args:
            offset: An index into `text`.
        """
        return self.lines[bisect_right(self.line_offsets, offset) - 1]

    def describe_offset(self, offset: int) -> str:
        """Return the file, line and text at a position, for an error message.

        Args:
            offset: An index into `text`.
        """
        if offset >= len(self.text):
            return f"the end of {self.source}"
        return f"{self.source}:{self.get_line(offset)} ({self.text[offset : offset + 20]!r})"


def align_sentences(gold: Annotations, predicted: Annotations) -> list[tuple[Sentence, Sentence]]:
    """Return pairs of a gold and a predicted sentence with the same tokens.

    Two files of tokens must have the same tokens and sentence breaks. If either holds raw text, they need only the
    same characters apart from whitespace, and the result is one pair, which is split at the gold utterances
    if both files have intents.

    Args:
        gold: The reference.
        predicted: Annotations of the same text.
    """
    if _has_raw_text(gold) or _has_raw_text(predicted):
        return _align_characters(gold, predicted)
    pairs = zip_longest(_list_tokens(gold), _list_tokens(predicted), fillvalue=("its end", -1, ""))
    for (gold_line, gold_index, gold_token), (line, index, token) in pairs:
        if gold_index != index or (gold_token != token and gold_token and token):
            raise SeqtagError(
                f"The files differ at {gold.source}:{gold_line} ({gold_token!r}) and {predicted.source}:{line} "
                f"({token!r}). They need the same tokens and sentence breaks."
            )
    return list(zip(flatten_sentences(gold.documents), flatten_sentences(predicted.documents), strict=True))


def _has_raw_text(annotations: Annotations) -> bool:
    return annotations.documents[0].original_text is not None


def _list_tokens(annotations: Annotations) -> Iterator[tuple[object, int, str]]:
    """Yield each token's line, index in its sentence and text."""
    has_token_rows = annotations.format in ("conll", "conllu")
    for sentence in flatten_sentences(annotations.documents):
        for index, token in enumerate(sentence.tokens):
            yield sentence.line + index if has_token_rows else sentence.line, index, token


def _align_characters(gold: Annotations, predicted: Annotations) -> list[tuple[Sentence, Sentence]]:
    """Return both annotations over the words of a file with tokens, or else gold's, split at every span edge."""
    gold_stream = _build_stream(gold)
    predicted_stream = _build_stream(predicted)
    if gold_stream.text != predicted_stream.text:
        pairs = zip_longest(gold_stream.text, predicted_stream.text)
        offset = next(index for index, (expected, actual) in enumerate(pairs) if expected != actual)
        raise SeqtagError(
            f"The files differ at {gold_stream.describe_offset(offset)} and "
            f"{predicted_stream.describe_offset(offset)}. Apart from whitespace, they need the same text."
        )
    word_ends = (gold_stream if _has_raw_text(predicted) else predicted_stream).word_ends
    span_edges = (edge for span in (*gold_stream.spans, *predicted_stream.spans) for edge in span[:2])
    utterance_edges = chain.from_iterable(gold_stream.intents if predicted_stream.intents else ())
    pair_edges = sorted({0, *utterance_edges, len(gold_stream.text)})
    edges = sorted({*pair_edges, *word_ends, *span_edges})
    tokens = tuple(gold_stream.text[start:end] for start, end in pairwise(edges))
    sides = (_build_sentences(tokens, edges, pair_edges, stream) for stream in (gold_stream, predicted_stream))
    return list(zip(*sides, strict=True))


def _build_stream(annotations: Annotations) -> _CharacterStream:
    stream = _CharacterStream(annotations.source)
    words: list[str] = []
    offset = 0
    for document in annotations.documents:
        if document.original_text is None:
            texts = [
                (sentence.line, join_sentences([sentence], _UNKNOWN_LABEL), sentence.intent)
                for sentence in document.sentences
            ]
        else:
            texts = [(document.original_text.line, document.original_text, document.original_text.intent)]
        labels = {mention.label for sentence in document.sentences for mention in sentence.mentions}
        for line, annotated, intent in texts:
            stream.line_offsets.append(offset)
            stream.lines.append(line)
            offsets = list(accumulate((not character.isspace() for character in annotated.text), initial=offset))
            for span in annotated.spans:
                label = span.label if span.label in labels else _UNKNOWN_LABEL
                stream.spans.append(Mention(offsets[span.start], offsets[span.end], label))
            for match in _WORD.finditer(annotated.text):
                words.append(match[0])
                stream.word_ends.append(offsets[match.end()])
            if intent is not None:
                stream.intents[offset, offsets[-1]] = intent
            offset = offsets[-1]
    stream.text = "".join(words)
    return stream


def _build_sentences(
    tokens: tuple[str, ...], edges: list[int], sentence_edges: list[int], stream: _CharacterStream
) -> Iterator[Sentence]:
    spans = [Mention(bisect_left(edges, start), bisect_left(edges, end), label) for start, end, label in stream.spans]
    mentions = [span for span in spans if span.label != _UNKNOWN_LABEL and span.start < span.end]
    unknown = {index for span in spans if span.label == _UNKNOWN_LABEL for index in range(span.start, span.end)}
    unknown.difference_update(index for start, end, _ in mentions for index in range(start, end))
    whole_text = Sentence(tokens, sort_mentions(mentions), unknown_indices=tuple(sorted(unknown)))
    for start, end in pairwise(sentence_edges):
        sentence = whole_text.slice_tokens(bisect_left(edges, start), bisect_left(edges, end))
        yield replace(sentence, line=stream.get_line(start), intent=stream.intents.get((start, end)))
