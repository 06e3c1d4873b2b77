"""Comparing the speed of exports."""

import time
from collections.abc import Sequence
from itertools import cycle
from statistics import median

from seqtag.core.records import Document, Passage, count_tokens
from seqtag.inference.tagger import Tagger

_BATCH_TOKENS = 2000
_MIN_ROUNDS = 3
_MIN_SECONDS = 2.0


def measure_rates(taggers: Sequence[Tagger], documents: Sequence[Document]) -> list[float]:
    """Return each tagger's tokens per second after a warm-up, on the same text, in alternating rounds.

    Args:
        taggers: The taggers to compare.
        documents: The text. A short one is repeated to fill a batch.
    """
    passages: list[Passage] = []
    batch_tokens = 0
    for document in cycle(documents):
        passages.append([sentence.tokens for sentence in document.sentences])
        batch_tokens += count_tokens(passages[-1])
        if batch_tokens >= _BATCH_TOKENS:
            break
    for tagger in taggers:
        tagger.span_predictor(passages)
    durations: list[list[float]] = [[] for _ in taggers]
    while len(durations[0]) < _MIN_ROUNDS or sum(map(sum, durations)) < _MIN_SECONDS:
        for tagger, tagger_durations in zip(taggers, durations, strict=True):
            start_time = time.perf_counter()
            tagger.span_predictor(passages)
            tagger_durations.append(time.perf_counter() - start_time)
    return [batch_tokens / median(tagger_durations) for tagger_durations in durations]
