"""The labels of spans: their spelling, and labels that are tags, such as `B-PER` for the first part of an entity."""

import logging
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping

from seqtag.core.records import TextSpan
from seqtag.core.schemes import OUTSIDE, UNTYPED, split_tag

log = logging.getLogger(__name__)


def choose_label_spellings(counts: Mapping[str, int], known_labels: Collection[str], source: str) -> dict[str, str]:
    """Map labels that differ only in case to one spelling: the known one, or else the most frequent.

    Args:
        counts: The number of times that each label is written.
        known_labels: The labels of the training data or of a model.
        source: The name of the input, for the warning.
    """
    spellings = {_fold_label(label): label for label in sorted(sorted(counts, reverse=True), key=counts.__getitem__)}
    spellings |= {_fold_label(label): label for label in sorted(known_labels)}
    unified = {label: label if label in known_labels else spellings[_fold_label(label)] for label in counts}
    if changes := [f"{label} as {other}" for label, other in unified.items() if label != other and counts[label]]:
        log.warning("%s: labels that differ only in case are one label. Reading %s.", source, ", ".join(changes))
    return unified


def are_prefixed_labels(labels: Iterable[str], unknown_tag: str | None) -> bool:
    """Return whether the labels of a file are span tags. A label such as `B-cell` is not evidence by itself.

    Args:
        labels: The label of each span.
        unknown_tag: The label of unannotated text, if any.
    """
    pairs = [split_tag(label) or ("", UNTYPED) for label in set(labels) - {OUTSIDE, unknown_tag}]
    if any(label == UNTYPED for _, label in pairs):
        return False
    return any(prefix == "B" and (label.isupper() or ("I", label) in pairs) for prefix, label in pairs)


def merge_prefixed_spans(spans: Iterable[TextSpan], are_adjacent: Callable[[int, int], bool]) -> list[TextSpan]:
    """Remove the prefix of each label, and join each span that continues the previous one with it.

    Args:
        spans: Spans of characters or of tokens, in text order, whose labels satisfy `are_prefixed_labels`.
        are_adjacent: Returns whether nothing but whitespace is between an end and the next start.
    """
    merged_spans: list[TextSpan] = []
    open_label = None
    for span in spans:
        prefix, label = split_tag(span.label) or ("S", span.label)
        if prefix in "IMEL" and label == open_label and are_adjacent(merged_spans[-1].end, span.start):
            merged_spans[-1] = merged_spans[-1]._replace(end=span.end)
        else:
            merged_spans.append(span._replace(label=label))
        open_label = label if prefix in "BIM" else None
    return merged_spans


def _fold_label(label: str) -> str:
    return unicodedata.normalize("NFC", label).casefold()
