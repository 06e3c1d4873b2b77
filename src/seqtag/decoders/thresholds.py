"""Confidence thresholds, for all labels or per label."""

from collections.abc import Mapping, Sequence
from numbers import Real

from seqtag.core.errors import SeqtagError, suggest_choice

MIN_THRESHOLD = 0.01
_OTHER_LABELS = "*"

Threshold = float | Mapping[str, float]
"""The minimum confidence of every span, or of the spans of each listed label. The key `*` is all other labels."""


def resolve_thresholds(threshold: Threshold | None, labels: Sequence[str]) -> dict[str, float]:
    """Validate `threshold`, and return its value for each label that it applies to.

    Args:
        threshold: A number, a mapping from label to number, or None for no threshold.
        labels: The labels that the model predicts.
    """
    if threshold is None:
        return {}
    thresholds = threshold if isinstance(threshold, Mapping) else dict.fromkeys(labels, threshold)
    known_labels = set(labels)
    if _OTHER_LABELS in thresholds and _OTHER_LABELS not in known_labels:
        listed = {label: value for label, value in thresholds.items() if label != _OTHER_LABELS}
        return resolve_thresholds(thresholds[_OTHER_LABELS], labels) | resolve_thresholds(listed, labels)
    for label, value in thresholds.items():
        if label not in known_labels:
            raise SeqtagError(
                f"The threshold names the label {label!r}, which the model does not predict. "
                + suggest_choice(str(label), labels)
            )
        if isinstance(value, bool) or not isinstance(value, Real) or not MIN_THRESHOLD <= float(value) <= 1:
            subject = f"The threshold of {label}" if isinstance(threshold, Mapping) else "The threshold"
            raise SeqtagError(
                f"{subject} must be a number from {MIN_THRESHOLD} to 1, not {value!r:.80}. "
                "Omit it to get the decoder's own selection."
            )
    return {label: float(value) for label, value in thresholds.items()}
