"""Determining, for a whole file, whether span offsets count tokens or characters, and whether ends are inclusive."""

from collections.abc import Collection, Iterator, Sequence
from typing import Literal, NamedTuple

import regex

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.character_spans import RawSpan

Unit = Literal["tokens", "characters"]

# In these scripts, a word is not delimited by spaces, or an entity is often followed by a particle.
_WORD_CHARACTER = r"[[\p{L}\p{M}\p{N}]--[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]]"
_INSIDE_WORD = regex.compile(rf"(?V1)(?<={_WORD_CHARACTER}){_WORD_CHARACTER}")
_MIN_INCLUSIVE_SPANS = 3
_MAX_NOISE_FRACTION = 0.1
"""A convention that fails for at most this fraction of the spans is taken to be right, and those spans to be wrong."""


class Convention(NamedTuple):
    """What the offsets of a file count, and whether `end` is the last index of a span."""

    unit: Unit
    is_inclusive: bool


class OffsetEvidence(NamedTuple):
    """The parts of one record that show what its offsets mean.

    Attributes:
        text: Its raw text, or None if it has only tokens.
        tokens: Its tokens, or None if it has only a text.
        spans: Its spans, with their offsets as written.
        expected_texts: `normalize_span_text` of each string that the record quotes, or that its tags mark as an entity.
    """

    text: str | None
    tokens: Sequence[str] | None
    spans: Sequence[RawSpan]
    expected_texts: Collection[str]


def normalize_span_text(text: str) -> str:
    """Return a text without whitespace and case, so that a range of characters can equal a range of tokens.

    Args:
        text: The text of a span.
    """
    return "".join(text.split()).casefold()


def choose_convention(records: Sequence[OffsetEvidence], source: str, *, is_inclusive: bool = False) -> Convention:
    """Return the convention that the quotes and tags confirm or, without any, the only one that fits the texts.

    Args:
        records: All records of one file.
        source: The file's name.
        is_inclusive: Whether the file's format defines ends as inclusive. Only evidence overrides it.
    """
    has_text = all(record.text is not None for record in records)
    has_tokens = all(record.tokens is not None for record in records)
    # The words of a text stand in for missing tokens. With a text and no tokens, characters take precedence.
    units: list[Unit] = ["characters", "tokens"] if has_text and not has_tokens else ["tokens", "characters"]
    conventions = [
        Convention(unit, has_inclusive_ends)
        for unit in units[: 1 + has_text]
        for has_inclusive_ends in (is_inclusive, not is_inclusive)
    ]
    records = [record for record in records if record.spans]
    if not records:
        return conventions[0]
    if any(record.expected_texts for record in records):
        counts = [count_confirmed_spans(records, convention) for convention in conventions]
        # A few matches are chance: a wrong convention also covers an expected text now and then.
        if 2 * max(counts) > sum(len(record.spans) for record in records if record.expected_texts):
            conventions = [item for item, count in zip(conventions, counts, strict=True) if count == max(counts)]
            if not has_tokens or len(conventions) == 1:
                return conventions[0]
    candidates = [
        _choose_ends(records, unit_conventions, source)
        for unit in units
        if (unit_conventions := [convention for convention in conventions if convention.unit == unit])
    ]
    return candidates[0] if len(candidates) == 1 else _choose_unit(records, candidates, source)


def count_confirmed_spans(records: Sequence[OffsetEvidence], convention: Convention) -> int:
    """Return the number of spans that cover one of their record's `expected_texts`.

    Args:
        records: The records of one file.
        convention: How to read their offsets.
    """
    return sum(
        text in record.expected_texts
        for record in records
        if record.expected_texts
        for text in _list_covered_texts(record, convention)
    )


def _choose_ends(records: Sequence[OffsetEvidence], conventions: Sequence[Convention], source: str) -> Convention:
    """Return the first convention, unless it fails for many spans and the second does not."""
    default = conventions[0]
    alternative = conventions[-1]
    if default == alternative or _get_misfit_fraction(records, alternative) > 0:
        return default
    if _get_misfit_fraction(records, default) > _MAX_NOISE_FRACTION:
        return alternative
    if default.unit == "tokens" or _get_aligned_fraction(records, default) > 0.5:
        return default
    # The alternative fits every span, so each `end` is an index into its text.
    matches = [_INSIDE_WORD.match(record.text or "", span.end) for record in records for span in record.spans]
    omitted_letters = [match[0] for match in matches if match]
    # Spans that all omit one suffix, such as the `s` of a genitive, are not evidence.
    if len(set(omitted_letters)) < 2 or _get_aligned_fraction(records, alternative) < 1 - _MAX_NOISE_FRACTION:
        return default
    if len(omitted_letters) < _MIN_INCLUSIVE_SPANS:
        raise SeqtagError(
            f"{source}: the spans end one character inside a word, but are too few to show that their ends are "
            'inclusive. Make each end one past the last character, or give each span its "text".'
        )
    return alternative


def _choose_unit(records: Sequence[OffsetEvidence], candidates: Sequence[Convention], source: str) -> Convention:
    by_characters, by_tokens = sorted(candidates)
    fits_tokens = _get_misfit_fraction(records, by_tokens) == 0
    if candidates[0] == by_characters:
        is_implausible = fits_tokens and sum(len(record.spans) for record in records) > 1
        if is_implausible and _get_aligned_fraction(records, by_characters) < 0.5:
            raise SeqtagError(
                f"{source}: most spans split a word if their offsets count characters, and all of them fit as word "
                'indices. If they are word indices, give each record its "tokens". Otherwise give each span its "text".'
            )
        return by_characters
    aligned_fraction = _get_aligned_fraction(records, by_characters)
    if not fits_tokens:
        token_fraction = 1 - _get_misfit_fraction(records, by_tokens)
        return by_characters if aligned_fraction > token_fraction else by_tokens
    if aligned_fraction == 1 and any(
        list(_list_covered_texts(record, by_tokens)) != list(_list_covered_texts(record, by_characters))
        for record in records
    ):
        raise SeqtagError(
            f"{source}: the span offsets fit both characters and tokens. Name the key that they index: "
            "--token-column=text for characters, or --token-column=tokens for tokens."
        )
    return by_tokens


def _list_ranges(record: OffsetEvidence, convention: Convention, length: int) -> Iterator[slice | None]:
    """Yield the half-open range of each span, or None if it is empty or outside `length` items."""
    for span in record.spans:
        end = span.end + convention.is_inclusive
        yield slice(span.start, end) if 0 <= span.start < end <= length else None


def _get_sequence(record: OffsetEvidence, unit: Unit) -> Sequence[str]:
    if unit == "characters":
        return record.text or ""
    return (record.text or "").split() if record.tokens is None else record.tokens


def _list_covered_texts(record: OffsetEvidence, convention: Convention) -> Iterator[str | None]:
    sequence = _get_sequence(record, convention.unit)
    for indices in _list_ranges(record, convention, len(sequence)):
        yield None if indices is None else normalize_span_text("".join(sequence[indices]))


def _get_misfit_fraction(records: Sequence[OffsetEvidence], convention: Convention) -> float:
    is_misfit = [
        indices is None
        for record in records
        for indices in _list_ranges(record, convention, len(_get_sequence(record, convention.unit)))
    ]
    return sum(is_misfit) / len(is_misfit)


def _get_aligned_fraction(records: Sequence[OffsetEvidence], convention: Convention) -> float:
    """Return the fraction of character spans that start and end at a token boundary, or else at a word boundary."""
    is_aligned = []
    for record in records:
        text = record.text or ""
        starts, ends = _locate_tokens(text, record.tokens or ())
        for indices in _list_ranges(record, convention, len(text)):
            if indices is None or ends:
                is_aligned.append(indices is not None and indices.start in starts and indices.stop in ends)
            else:
                is_aligned.append(not any(_INSIDE_WORD.match(text, index) for index in (indices.start, indices.stop)))
    return sum(is_aligned) / len(is_aligned)


def _locate_tokens(text: str, tokens: Sequence[str]) -> tuple[set[int], set[int]]:
    """Return the start and end offsets of the tokens, or empty sets if the text does not have one of them."""
    starts = set()
    ends = set()
    end = 0
    for token in tokens:
        if (start := text.find(token, end)) < 0:
            return set(), set()
        end = start + len(token)
        starts.add(start)
        ends.add(end)
    return starts, ends
