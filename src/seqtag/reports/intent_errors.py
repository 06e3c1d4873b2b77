"""The utterances whose intent a model gets wrong, for the report and for a CSV file."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from seqtag.inference.evaluation import Evaluation

_MAX_TEXT_TOKENS = 100


class IntentError(NamedTuple):
    """One misclassified utterance. `confidence` is that of `predicted`."""

    gold: str
    predicted: str
    confidence: float
    text: str
    location: str


def find_intent_errors(evaluation: Evaluation) -> list[IntentError]:
    """Return the errors in the order of the data.

    Args:
        evaluation: The gold sentences and the model's predictions.
    """
    errors = []
    rows = zip(evaluation.sentences, evaluation.sources, evaluation.scored_intents, strict=False)
    for sentence, source, (predicted, confidence) in rows:
        if sentence.intent is not None and sentence.intent != predicted:
            text = " ".join(sentence.tokens[:_MAX_TEXT_TOKENS]) + (" …" if sentence.tokens[_MAX_TEXT_TOKENS:] else "")
            location = sentence.record_location or f"{source}:{sentence.line}"
            errors.append(IntentError(sentence.intent, predicted, confidence, text, location))
    return errors


def group_intent_errors(errors: list[IntentError]) -> list[list[IntentError]]:
    """Group errors by their gold and predicted intent. The largest group, and its most confident error, is first.

    Args:
        errors: The result of `find_intent_errors`.
    """
    groups = defaultdict(list)
    for error in sorted(errors, key=lambda error: -error.confidence):
        groups[error.gold, error.predicted].append(error)
    return sorted(groups.values(), key=len, reverse=True)


def build_intent_error_rows(errors: list[IntentError]) -> Iterator[tuple[str, ...]]:
    """Yield a header row, then one row per error, for a CSV file.

    Args:
        errors: The result of `find_intent_errors`.
    """
    yield "gold intent", "predicted intent", "confidence", "text", "location"
    for gold, predicted, confidence, text, location in errors:
        yield gold, predicted, f"{confidence:.3f}", text, location
