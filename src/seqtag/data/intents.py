"""Counting the intents of a split, and reporting those that a model cannot learn or predict."""

import logging
from collections import Counter
from collections.abc import Collection, Sequence

from seqtag.core.errors import SeqtagError
from seqtag.core.limits import MAX_LABELS
from seqtag.core.records import Document, flatten_sentences

log = logging.getLogger(__name__)

_MAX_LISTED_INTENTS = 20


def count_intents(documents: Sequence[Document]) -> Counter[str]:
    """Return the number of utterances with each intent.

    Args:
        documents: Annotated documents.
    """
    return Counter(sentence.intent for sentence in flatten_sentences(documents) if sentence.intent is not None)


def check_intent_count(source: str, documents: Sequence[Document]) -> None:
    """Raise `SeqtagError` if the training data has more than `MAX_LABELS` distinct intents.

    Args:
        source: The name of the training data.
        documents: Its documents.
    """
    if len(intents := count_intents(documents)) > MAX_LABELS:
        raise SeqtagError(
            f"{source} has {len(intents):,} different intents, such as {next(iter(intents))[:60]!r}, and the limit is "
            f"{MAX_LABELS:,}. If these are not intents, rename their field or file."
        )


def report_unscored_intents(name: str, documents: Sequence[Document], intents: Collection[str]) -> None:
    """Log a warning if a split has intents that the model cannot predict, or utterances without an intent.

    Args:
        name: The name of the split.
        documents: Its documents.
        intents: The model's intents.
    """
    counts = count_intents(documents)
    if not intents:
        if counts:
            log.warning("%s has intents, but the model was trained without any, so only slots are scored.", name)
        return
    if unknown := [f"{intent} ({count})" for intent, count in counts.most_common() if intent not in intents]:
        listed = ", ".join(unknown[:_MAX_LISTED_INTENTS]) + (", ..." if len(unknown) > _MAX_LISTED_INTENTS else "")
        log.warning("%s has intents that are missing from train, which count as misses: %s", name, listed)
    sentence_count = len(flatten_sentences(documents))
    if missing_count := sentence_count - counts.total():
        message = "%s: %d of %d utterances have no intent, so only their slots are used."
        log.warning(message, name, missing_count, sentence_count)
