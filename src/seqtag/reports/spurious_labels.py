"""Ranking the gold spans that a model finds improbable, such as `the` annotated as a person."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from seqtag.core.records import Sentence
from seqtag.inference.span_predictor import ScoredMentions
from seqtag.inference.tagger import Tagger
from seqtag.reports.error_analysis import PredictionError

# Together they bound the text that is tagged a second time.
_MAX_CANDIDATES = 300
_CONTEXT_TOKENS = 15
_MIN_PROBABILITY = 1e-4
_MAX_PROBABILITY = 0.05


def rank_spurious_labels(
    tagger: Tagger, sentences: Sequence[Sentence], errors: Sequence[PredictionError]
) -> list[PredictionError]:
    """Return the missed gold spans at which the model expects no span, the least probable first.

    Each `score` is the probability that a span of any label and boundaries covers a token of the gold span. Ties, and
    the choice of candidates among many, go to the spans whose words most often occur outside all spans.

    Args:
        tagger: The scored model.
        sentences: The gold sentences.
        errors: The model's errors on them.
    """
    labels = set(tagger.model_config.labels)
    outside_counts = _count_tokens_outside_spans(sentences)
    candidates = [
        (error, error.gold) for error in errors if error.kind == "missed" and error.gold and error.gold.label in labels
    ]
    candidates.sort(
        key=lambda pair: -min(map(outside_counts.__getitem__, pair[0].sentence.tokens[slice(*pair[1][:2])]))
    )
    del candidates[_MAX_CANDIDATES:]
    offsets = [max(gold.start - _CONTEXT_TOKENS, 0) for _, gold in candidates]
    contexts = [
        [error.sentence.tokens[offset : gold.end + _CONTEXT_TOKENS]]
        for (error, gold), offset in zip(candidates, offsets, strict=True)
    ]
    results = tagger.span_predictor.predict_with_alternatives(contexts, _MIN_PROBABILITY)
    ranked = []
    for (error, gold), offset, (_, alternatives) in zip(candidates, offsets, results, strict=True):
        probability = max(_sum_covering_spans(alternatives, index - offset) for index in range(gold.start, gold.end))
        if probability < _MAX_PROBABILITY:
            ranked.append(replace(error, score=probability))
    return sorted(ranked, key=lambda error: error.score or 0)


def _count_tokens_outside_spans(sentences: Sequence[Sentence]) -> Counter[str]:
    counts = Counter(token for sentence in sentences for token in sentence.tokens)
    counts.subtract(
        token for sentence in sentences for start, end, _ in sentence.mentions for token in sentence.tokens[start:end]
    )
    return counts


def _sum_covering_spans(alternatives: ScoredMentions, index: int) -> float:
    return sum(probability for mention, probability in alternatives if mention.start <= index < mention.end)
