"""Conversion between raw text with character spans and sentences of tokens."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

import regex

from seqtag.core.records import AnnotatedText, Mention, Sentence, TextSpan, sort_mentions
from seqtag.text.mark_usage import fit_marks
from seqtag.text.normalization import normalize_text
from seqtag.text.tokenization import TokenizedText, tokenize_text
from seqtag.text.word_lists import is_listed_abbreviation
from seqtag.text.word_tokenizer import Offsets, WordTokenizer

_JOINS = frozenset(["0.0", "0,0", "0:0", "a'a", "a.a", "a&a", "^A."])
_CLITICS = frozenset(["'s", "n't", "'re", "'m", "'ll", "'ve", "'d"])
_ELISIONS = frozenset(["c'", "d'", "j'", "l'", "m'", "n'", "qu'", "s'", "t'", "dell'", "all'", "nell'", "dall'", "un'"])
_ABBREVIATION = regex.compile(r"\b\p{Lu}\p{L}{0,5}\.(?=\s+\S)")
_LINE_END = regex.compile(r"\r\n?|\n")
_LETTER_MEETS_DIGIT = regex.compile(r"\p{L}\d|\d\p{L}")


def fit_tokenizer_to_spans(texts: Iterable[AnnotatedText]) -> WordTokenizer:
    """Return a word tokenizer whose tokens align with character spans, such as the `Oslo` of `Oslo-based`.

    It keeps the abbreviations that occur inside a span. It separates digits from letters if spans do, and an
    abbreviation from its period if most spans do, as in `[Acme Inc].`.

    Args:
        texts: The training texts, with their character spans.
    """
    texts = list(texts)
    abbreviations: set[str] = set()
    joined_count = 0
    separated_count = 0
    span_count = 0
    digit_boundary_count = 0
    for annotated in texts:
        text = annotated.text
        for start, end, _, _ in annotated.spans:
            abbreviations.update(_ABBREVIATION.findall(text[start:end]))
            words = text[start:end].split() or [""]
            joined_count += sum(word.endswith(".") and is_listed_abbreviation(word[:-1]) for word in words)
            separated_count += text.startswith(".", end) and is_listed_abbreviation(words[-1])
            span_count += 1
            digit_boundary_count += any(
                _LETTER_MEETS_DIGIT.match(text, offset - 1) for offset in (start, end) if offset
            )
    word_tokenizer = WordTokenizer(
        _JOINS,
        frozenset(word for word in abbreviations if not is_listed_abbreviation(word[:-1])),
        _CLITICS,
        _ELISIONS,
        parts_digits=200 * digit_boundary_count > span_count,
        joins_abbreviations=joined_count >= separated_count,
    )
    inner_marks, final_marks = fit_marks(
        sentence for annotated in texts for sentence in tokenize_text(annotated.text, word_tokenizer).split_sentences()
    )
    return replace(word_tokenizer, inner_marks=inner_marks, final_marks=final_marks)


def split_annotated_text(
    annotated: AnnotatedText,
    word_tokenizer: WordTokenizer,
    unknown_label: str | None,
    *,
    cut: bool,
    record_location: str = "",
    is_file: bool = False,
) -> list[Sentence]:
    """Split a text into sentences of tokens as a tagger would, but never end a sentence inside a span.

    A text with an intent is one sentence.

    Args:
        annotated: The text and its character spans.
        word_tokenizer: The tokenization conventions.
        unknown_label: Spans with this label mark unannotated tokens. None if there is no such label.
        cut: Whether a span boundary inside a token splits the token. Otherwise, the span is widened to the token.
        record_location: The location of the text's record, which each sentence keeps.
        is_file: Whether the text is a whole file, in which each token has a line number.
    """
    tokenized = tokenize_text(annotated.text, word_tokenizer)
    if cut:
        tokenized = _split_tokens_at_spans(annotated, tokenized)
    _, words, offsets, breaks = tokenized
    if annotated.intent is not None:
        breaks = breaks[:1]
    tokens = tuple(words)
    starts = [start for start, _ in offsets]
    ends = [end for _, end in offsets]
    mentions = []
    inexact = []
    unannotated = set[int]()
    crossed_breaks = set[int]()
    for span in annotated.spans:
        mention = Mention(bisect_right(ends, span.start), bisect_left(starts, span.end), span.label)
        if mention.start >= mention.end:  # The span covers only invisible characters, which are in no token.
            continue
        if span.label == unknown_label:
            unannotated.update(range(mention.start, mention.end))
            continue
        inner_breaks = breaks[bisect_right(breaks, mention.start) : bisect_left(breaks, mention.end)]
        crossed_breaks.update(inner_breaks)
        mentions.append(mention)
        if not cut and (inner_breaks or (starts[mention.start], ends[mention.end - 1]) != span[:2]):
            inexact.append(mention)
    unannotated.difference_update(*(range(start, end) for start, end, _ in mentions if unannotated))
    line_ends = [match.end() for match in _LINE_END.finditer(annotated.text)] if is_file else []
    full_text = Sentence(
        tokens,
        sort_mentions(mentions),
        annotated.line,
        tuple(sorted(unannotated)),
        tuple(inexact),
        intent=annotated.intent,
        token_lines=[bisect_right(line_ends, start) + 1 for start in starts] if is_file else (),
        record_location=record_location,
    )
    boundaries = [*(start for start in breaks if start not in crossed_breaks), len(tokens)]
    return [full_text.slice_tokens(start, end) for start, end in pairwise(boundaries)]


def join_sentences(sentences: Sequence[Sentence], unknown_label: str) -> AnnotatedText:
    """Return `sentences` as one text with character spans: tokens joined by spaces, and sentences by newlines.

    Args:
        sentences: The annotated sentences.
        unknown_label: The label of the spans that mark unannotated tokens.
    """
    spans = []
    offset = 0
    for sentence in sentences:
        starts = [offset]
        for token in sentence.tokens:
            starts.append(offset := offset + len(token) + 1)
        mentions = [
            *sentence.mentions,
            *(Mention(index, index + 1, unknown_label) for index in sentence.unknown_indices),
        ]
        spans += [TextSpan(starts[start], starts[end] - 1, label) for start, end, label in sort_mentions(mentions)]
    return AnnotatedText("\n".join(" ".join(sentence.tokens) for sentence in sentences), tuple(spans))


def _split_tokens_at_spans(annotated: AnnotatedText, tokenized: TokenizedText) -> TokenizedText:
    """Split each token that contains a span boundary."""
    boundaries = sorted({offset for span in annotated.spans for offset in span[:2]})
    words: list[str] = []
    offsets: list[Offsets] = []
    new_indices = []
    for word, (start, end) in zip(tokenized.words, tokenized.offsets, strict=True):
        new_indices.append(len(words))
        inner_boundaries = boundaries[bisect_right(boundaries, start) : bisect_left(boundaries, end)]
        for left, right in pairwise([start, *inner_boundaries, end]):
            if part := ("".join(normalize_text(annotated.text[left:right]).text.split()) if inner_boundaries else word):
                words.append(part)
                offsets.append((left, right))
    tokens = [annotated.text[start:end] for start, end in offsets]
    return TokenizedText(tokens, words, offsets, [new_indices[start] for start in tokenized.sentence_starts])
