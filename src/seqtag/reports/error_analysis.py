"""Classification of a model's prediction errors."""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from seqtag.core.records import Mention, Sentence
from seqtag.inference.evaluation import Evaluation
from seqtag.inference.span_predictor import ScoredMentions

ERROR_KINDS = {
    "type": "The boundaries are correct, but the label is not.",
    "boundary": "A predicted span overlaps a gold span, with different boundaries.",
    "missed": "No predicted span overlaps the gold span.",
    "spurious": "No gold span overlaps the predicted span.",
}
_CONTEXT_TOKENS = 10


@dataclass(frozen=True)
class PredictionError:
    """One error. `kind` is a key of `ERROR_KINDS`, and `score` is the confidence of `predicted`."""

    kind: str
    source: str
    sentence: Sentence
    gold: Mention | None
    predicted: Mention | None
    score: float | None

    @property
    def start(self) -> int:
        """The index of the first token of the gold or the predicted mention."""
        return min(mention.start for mention in (self.gold, self.predicted) if mention is not None)

    @property
    def line(self) -> int:
        """The line number of the first token."""
        return self.sentence.get_token_line(self.start)

    @property
    def location(self) -> str:
        """The file and the line of the first token, or the location of its record."""
        return self.sentence.record_location or f"{self.source}:{self.line}"

    @property
    def direction(self) -> str:
        """`rtl` or `ltr`, by most letters of the context. Its first word alone may be a name in another script."""
        counts = Counter(map(unicodedata.bidirectional, self.get_context(None)[0]))
        return "rtl" if counts["R"] + counts["AL"] > counts["L"] else "ltr"

    def get_context(self, mention: Mention | None) -> tuple[str, str, str]:
        """Return the text around the error, in three parts: before `mention`, inside it, and after it.

        Args:
            mention: The gold or the predicted mention. With None, the first part is the entire context.
        """
        context_start = max(self.start - _CONTEXT_TOKENS, 0)
        context_end = max(span.end for span in (self.gold, self.predicted) if span is not None) + _CONTEXT_TOKENS
        start, end = (context_end, context_end) if mention is None else mention[:2]
        tokens = self.sentence.tokens
        return " ".join(tokens[context_start:start]), " ".join(tokens[start:end]), " ".join(tokens[end:context_end])


def find_prediction_errors(evaluation: Evaluation) -> list[PredictionError]:
    """Return the errors of every sentence, in order.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    rows = zip(evaluation.sources, evaluation.sentences, evaluation.scored_mentions, strict=True)
    return [error for row in rows for error in _find_sentence_errors(*row)]


def _find_sentence_errors(
    source: str, sentence: Sentence, scored_mentions: ScoredMentions
) -> Iterator[PredictionError]:
    scores = dict(scored_mentions)
    exact = set(sentence.mentions).difference(sentence.inexact_mentions)
    missed = [mention for mention in sentence.mentions if mention not in scores or mention not in exact]
    missed_by_range = {mention[:2]: mention for mention in missed if mention in exact}
    missed_by_token = {index: mention for mention in missed for index in range(mention.start, mention.end)}
    matched = set()
    for predicted, score in scored_mentions:
        if predicted in exact:
            continue
        overlapping = (
            missed_by_token[index] for index in range(predicted.start, predicted.end) if index in missed_by_token
        )
        gold_mentions = (
            [missed_by_range[predicted[:2]]] if predicted[:2] in missed_by_range else list(dict.fromkeys(overlapping))
        )
        kind = "type" if predicted[:2] in missed_by_range else "boundary"
        matched.update(gold_mentions)
        yield from [PredictionError(kind, source, sentence, gold, predicted, score) for gold in gold_mentions] or [
            PredictionError("spurious", source, sentence, None, predicted, score)
        ]
    yield from (PredictionError("missed", source, sentence, gold, None, None) for gold in missed if gold not in matched)


def build_error_rows(errors: list[PredictionError]) -> Iterator[tuple[object, ...]]:
    """Yield a header row, then one row per error, for a CSV file.

    Args:
        errors: The result of `find_prediction_errors`.
    """
    span_columns = ("gold label", "gold text", "predicted label", "predicted text")
    yield "kind", "line", *span_columns, "confidence", "context", "location"
    for error in errors:
        gold, predicted = (
            ("", "") if mention is None else (mention.label, error.get_context(mention)[1])
            for mention in (error.gold, error.predicted)
        )
        score = "" if error.score is None else f"{error.score:.3f}"
        yield error.kind, error.line, *gold, *predicted, score, error.get_context(None)[0], error.location
