"""Matching rules in a text, and merging their matches with a model's spans."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from operator import attrgetter, itemgetter

import regex

from seqtag.core.errors import SeqtagError
from seqtag.core.fork_guard import defer_fork
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.core.prediction import Prediction, Span, get_token_range_and_label
from seqtag.core.schemes import BIO
from seqtag.inference.phrase_matcher import Match, Phrase, PhraseMatcher, build_phrase
from seqtag.inference.rule_files import Rule, RuleSource, compile_regex, parse_pattern, read_rules
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.word_tokenizer import Offsets

_BASE_TIMEOUT_SECONDS = 1.0
_TIMEOUT_SECONDS_PER_CHARACTER = 2e-6

_get_start = itemgetter(0)
_get_end = itemgetter(1)
_get_start_char = attrgetter("start_char")


class RuleSet:
    """Phrases and regular expressions, each with a label.

    Args:
        sources: Files or lists of rules. Of two rules that match the same range, the earlier one has precedence.

    Attributes:
        rules: The rules, in order.
        labels: Their distinct labels.
    """

    def __init__(self, sources: Iterable[RuleSource]) -> None:
        self.rules: list[Rule] = []
        self._expressions: list[tuple[int, str, regex.Pattern[str]]] = []
        phrases: list[Phrase] = []
        with pause_garbage_collector(), defer_fork():  # numba holds a global lock while it loads a kernel.
            for source in sources:
                for location, rule in read_rules(source):
                    self._add_rule(location, rule, phrases)
            self._phrases = PhraseMatcher(phrases)
        self.labels = list(dict.fromkeys(rule.label for rule in self.rules))

    def _add_rule(self, location: str, rule: Rule, phrases: list[Phrase]) -> None:
        try:
            if rule.pattern is not None:
                phrases.append(build_phrase(parse_pattern(rule.pattern), len(self.rules)))
            elif rule.regex is not None:
                self._expressions.append((len(self.rules), location, compile_regex(rule.regex)))
        except SeqtagError as error:
            raise SeqtagError(f"{location}: {error}") from None
        self.rules.append(rule)

    def apply_rules(self, predictions: list[Prediction], inputs: list[TokenizedInput], *, nested: bool) -> None:
        """Add the matches to the spans and the tags of each prediction, and remove the spans that conflict with them.

        Args:
            predictions: The model's predictions, which are modified in place.
            inputs: The input of each prediction.
            nested: Whether a model's span may lie inside or around a match.
        """
        for prediction, matches in zip(predictions, self.find_spans(inputs), strict=True):
            if matches:
                spans, displaced_spans = merge_spans(matches, prediction.spans, len(prediction.text), nested=nested)
                prediction.spans[:] = spans
                prediction.tags[:] = BIO.encode_mentions(map(get_token_range_and_label, spans), len(prediction.tags))
                if displaced_spans:
                    prediction.displaced_spans.extend(displaced_spans)

    def find_spans(self, inputs: list[TokenizedInput]) -> list[list[Span]]:
        """Return each input's matches in order of precedence: the longest, the leftmost, then that of the first rule.

        Args:
            inputs: Tokenized texts. A match that ends inside a token keeps its own character range.
        """
        with defer_fork():
            phrase_matches = self._phrases.find_matches([tokenized.text for tokenized in inputs])
        return [
            self._build_spans(tokenized, matches) if matches or self._expressions else []
            for tokenized, matches in zip(inputs, phrase_matches, strict=True)
        ]

    def _build_spans(self, tokenized: TokenizedInput, matches: list[Match]) -> list[Span]:
        text, _, offsets, sentences = tokenized
        if matches and len(sentences) > 1:
            gaps = [(offsets[end - 1][1], offsets[end][0]) for end in accumulate(map(len, sentences[:-1]))]
            matches = [match for match in matches if not _crosses_unmarked_boundary(text, match, gaps)]
        for rule_index, location, expression in self._expressions:
            matches += _find_regex_matches(expression, text, rule_index, location)
        if len(matches) > 1:
            matches.sort(key=lambda match: (match[0] - match[1], match[0], match[2]))
        spans = []
        for start_char, end_char, rule_index in matches:
            start = bisect_right(offsets, start_char, key=_get_end)
            end = bisect_left(offsets, (end_char,), start)
            if start < end:  # Otherwise the match has only invisible characters, which are in no token.
                label = self.rules[rule_index].label
                spans.append(Span(label, text[start_char:end_char], 1.0, start, end, start_char, end_char))
        return spans


def merge_spans(
    matches: list[Span], model_spans: list[Span], text_length: int, *, nested: bool
) -> tuple[list[Span], list[Span]]:
    """Return the selected spans in text order, and the others that the selected matches do not cover completely.

    Args:
        matches: The rules' matches, in order of precedence. Each is selected unless it overlaps an earlier selection.
        model_spans: The model's spans. Each is selected unless it conflicts with a selected match.
        text_length: The number of characters in the text.
        nested: Whether a model's span may lie inside or around a match.
    """
    is_matched = bytearray(text_length)
    selected = []
    rejected = []
    for span in matches:
        if is_matched.find(1, span.start_char, span.end_char) < 0:
            is_matched[span.start_char : span.end_char] = b"\1" * len(span.text)
            selected.append(span)
        else:
            rejected.append(span)
    ranges = sorted((span.start_char, span.end_char) for span in selected) if nested else []
    for span in model_spans:
        if is_matched.find(1, span.start_char, span.end_char) < 0 or (nested and _is_nested(span, ranges)):
            selected.append(span)
        else:
            rejected.append(span)
    selected.sort(key=(lambda span: (span.start_char, -span.end_char)) if nested else _get_start_char)
    return selected, [span for span in rejected if is_matched.find(0, span.start_char, span.end_char) >= 0]


def _is_nested(span: Span, ranges: list[Offsets]) -> bool:
    """Return whether `span` is strictly inside or around each of the sorted, disjoint `ranges` that it overlaps."""
    first_index = bisect_right(ranges, span.start_char, key=_get_end)
    overlapping = ranges[first_index : bisect_left(ranges, span.end_char, key=_get_start)]
    return all(
        (start <= span.start_char and span.end_char <= end) != (span.start_char <= start and end <= span.end_char)
        for start, end in overlapping
    )


def _crosses_unmarked_boundary(text: str, match: Match, gaps: list[Offsets]) -> bool:
    """Return whether a phrase continues into another paragraph, or into another sentence of a pre-tokenized input.

    A boundary after a mark, as in `St. Olaf`, or at one line break may be an error of the sentence splitter. `gaps`
    has the character range between each two sentences.
    """
    index = bisect_right(gaps, match[0], key=_get_end)
    if index == len(gaps) or match[1] <= gaps[index][1]:
        return False
    line_break_count = text.count("\n", *gaps[index])
    return line_break_count > 1 or (line_break_count == 0 and text[gaps[index][0] - 1].isalnum())


def _find_regex_matches(expression: regex.Pattern[str], text: str, rule_index: int, location: str) -> list[Match]:
    """Return the non-empty matches, without their leading and trailing whitespace."""
    timeout = _BASE_TIMEOUT_SECONDS + _TIMEOUT_SECONDS_PER_CHARACTER * len(text)
    start_time = time.thread_time()
    attempt_timeout = timeout
    while True:
        try:
            return [
                (match.end() - len(match[0].lstrip()), match.start() + len(match[0].rstrip()), rule_index)
                for match in expression.finditer(text, timeout=attempt_timeout)
                if match[0].strip()
            ]
        except (TimeoutError, MemoryError):
            # The library counts the CPU time of the whole process, so a timeout that other threads caused is retried.
            if time.thread_time() - start_time >= timeout / 2:
                break
            attempt_timeout *= 2
    raise SeqtagError(
        f"{location}: the regex {expression.pattern!r:.80} timed out on a text of {len(text):,} characters "
        f"(timeout {timeout:.1f} s). Remove nested repeats such as (a+)+, or make them possessive, as in (a++)+."
    )
