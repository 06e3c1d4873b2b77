"""Running a user's decoder, which selects among one sentence's candidate spans."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from numbers import Integral
from typing import Literal

import numpy as np

from seqtag.core.errors import SeqtagError
from seqtag.core.prediction import Span
from seqtag.core.records import Mention
from seqtag.decoders.selection import MAX_PATHS, search_paths

MIN_CANDIDATE_PROBABILITY = 0.01

ScoredMentions = list[tuple[Mention, float]]
ScoreFunction = Callable[[list[Span]], float]
"""Maps a set of non-overlapping spans, in text order, to a number. The set with the highest number is selected."""


@dataclass(frozen=True)
class CustomDecoder:
    """Converts a sentence's candidates to `Span`s, calls the user's decoder, and validates its result.

    Attributes:
        name: The decoder's name, for messages.
        select: Maps the candidates, in text order, to the spans to return.
        labels: The model's labels.
        per_token: Whether the task has one label per token, so that a span must be one token wide.
        alternatives: For a label without a threshold, the probable spans that are candidates in addition to the
            built-in decoder's: all of them, those that overlap one of its spans, or none.
        thresholds: For each of these labels, the candidates are exactly the spans whose confidence reaches its value.
    """

    name: str
    select: Callable[[list[Span]], Iterable[Span]]
    labels: Sequence[str]
    per_token: bool
    alternatives: Literal["all", "overlapping", "none"]
    thresholds: Mapping[str, float] = field(default_factory=dict)

    def __call__(self, tokens: Sequence[str], decoded: ScoredMentions, probable: ScoredMentions) -> ScoredMentions:
        """Return the selected mentions with their scores, in text order, outer ones first.

        Args:
            tokens: The sentence.
            decoded: The built-in decoder's mentions.
            probable: The mentions whose probability reaches their threshold, or else `MIN_CANDIDATE_PROBABILITY`.
        """
        text = " ".join(tokens)
        offsets = list(accumulate((len(token) + 1 for token in tokens), initial=0))
        candidates = [
            Span(label, text[offsets[start] : offsets[end] - 1], score, start, end, offsets[start], offsets[end] - 1)
            for (start, end, label), score in sorted(self._collect_candidates(decoded, probable), key=_get_sort_key)
        ]
        selected = self.select(candidates)
        if not isinstance(selected, Iterable):
            raise SeqtagError(f"The decoder {self.name!r} must return a list of Spans, not {selected!r:.80}.")
        mentions = sorted((self._convert_span(span, len(tokens)) for span in selected), key=_get_sort_key)
        self._check_overlaps([mention for mention, _ in mentions])
        return mentions

    def _collect_candidates(self, decoded: ScoredMentions, probable: ScoredMentions) -> ScoredMentions:
        if self.alternatives != "all":
            overlap_targets = decoded if self.alternatives == "overlapping" else []
            covered = {index for (start, end, _), _ in overlap_targets for index in range(start, end)}
            probable = [
                (mention, score)
                for mention, score in probable
                if mention.label in self.thresholds or not covered.isdisjoint(range(mention.start, mention.end))
            ]
        return [item for item in dict(probable + decoded).items() if item[1] >= self.thresholds.get(item[0].label, 0)]

    def _convert_span(self, span: object, token_count: int) -> tuple[Mention, float]:
        if not isinstance(span, Span):
            raise SeqtagError(f"The decoder {self.name!r} must return Spans, not {span!r:.80}.")
        is_integral = isinstance(span.start, Integral) and isinstance(span.end, Integral)
        if not (is_integral and 0 <= span.start < span.end <= token_count):
            problem = f"it needs integer offsets with 0 <= start < end <= {token_count}"
        elif self.per_token and span.end - span.start > 1:
            problem = "this task has one label per token"
        elif span.label not in self.labels:
            problem = f"the model's labels are {', '.join(self.labels)}"
        elif not 0 <= span.score <= 1:
            problem = "its score must be from 0 to 1"
        else:
            return Mention(int(span.start), int(span.end), span.label), float(span.score)
        raise SeqtagError(f"The decoder {self.name!r} returned the invalid span {span}: {problem}.")

    def _check_overlaps(self, mentions: list[Mention]) -> None:
        """Allow nested mentions, but not crossing ones or two with the same range."""
        enclosing: list[Mention] = []
        for mention in mentions:
            while enclosing and enclosing[-1].end <= mention.start:
                enclosing.pop()
            if enclosing and (mention.end > enclosing[-1].end or mention[:2] == enclosing[-1][:2]):
                raise SeqtagError(
                    f"The decoder {self.name!r} returned the spans {tuple(enclosing[-1])} and {tuple(mention)}, which "
                    "cross or have the same range. Spans must be disjoint or nested."
                )
            enclosing.append(mention)


@dataclass(frozen=True)
class ExhaustiveSearch:
    """Selects the maximal set of non-overlapping candidates for which `score_function` is highest."""

    score_function: ScoreFunction

    def __call__(self, candidates: list[Span]) -> list[Span]:
        """Return the best set. Raise if there are more than `MAX_PATHS` sets.

        Args:
            candidates: One sentence's candidates, in text order, outer ones first.
        """
        starts = np.array([span.start for span in candidates], np.int64)
        ends = np.array([span.end for span in candidates], np.int64)
        best = search_paths(
            starts, ends, lambda path: self._score_set([candidates[index] for index in path]), MAX_PATHS
        )
        if best is None:
            raise SeqtagError(
                f"The {len(candidates)} candidate spans of one sentence form more than {MAX_PATHS:,} sets, too many "
                "for an exhaustive search. Pass a higher threshold= to get fewer candidates, or register a decoder."
            )
        return [candidates[index] for index in best]

    def _score_set(self, spans: list[Span]) -> float:
        value = self.score_function(spans)
        if not hasattr(value, "__float__") or math.isnan(value):
            raise SeqtagError(f"The function passed as decoder= must return a number, not {value!r:.80}.")
        return float(value)


def _get_sort_key(item: tuple[Mention, float]) -> tuple[int, int, float]:
    mention, score = item
    return mention.start, -mention.end, -score
