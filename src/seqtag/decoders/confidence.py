"""Calibrating a model's probabilities to confidences, and applying a threshold to them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from seqtag.decoders.protocol import DecodedSpans, Decoder, select_compatible_spans
from seqtag.features.batches import compute_offsets
from seqtag.kernels.jit import Floats, Ints

_MIN_FLOOR = 1e-4
_PRIOR_WEIGHT = 4.0


@dataclass(frozen=True)
class Calibration:
    """Platt scaling: a linear function of the log odds, which corrects a trained model's overconfidence."""

    slope: float = 1.0
    intercept: float = 0.0

    @classmethod
    def from_outcomes(cls, probabilities: ArrayLike, correct: ArrayLike) -> "Calibration":
        """Fit a logistic regression, regularized towards the identity so that a small dev set changes little.

        Args:
            probabilities: Shape (spans,): the model's probability for each predicted span.
            correct: Shape (spans,): whether each is a gold span.
        """
        log_odds = _compute_log_odds(np.asarray(probabilities, np.float64))
        inputs = np.stack([log_odds, np.ones_like(log_odds)], axis=1)
        identity = np.array([1.0, 0.0])
        coefficients = np.zeros(2)  # From zero, Newton's method does not overshoot.
        for _ in range(30):
            fitted = _compute_sigmoid(inputs @ coefficients)
            gradient = inputs.T @ (fitted - np.asarray(correct, np.float64)) + _PRIOR_WEIGHT * (coefficients - identity)
            hessian = inputs.T * (fitted * (1 - fitted)) @ inputs + _PRIOR_WEIGHT * np.eye(2)
            coefficients -= np.linalg.solve(hessian, gradient)
        return cls(max(float(coefficients[0]), 0.01), float(coefficients[1]))

    def __call__(self, decoded: DecodedSpans) -> DecodedSpans:
        """Return `decoded` with confidences instead of the model's probabilities."""
        return DecodedSpans(decoded.spans, self.compute_confidences(decoded.probabilities))

    def compute_confidences(self, probabilities: Floats) -> Floats:
        """Return the confidence for each of the model's probabilities.

        Args:
            probabilities: Any shape.
        """
        return _compute_sigmoid(self.slope * _compute_log_odds(probabilities) + self.intercept)

    def get_floor(self, threshold: float) -> float:
        """Return the model probability that calibrates to a confidence.

        Args:
            threshold: The confidence.
        """
        log_odds = (_compute_log_odds(np.array(threshold)) - self.intercept) / self.slope
        return max(float(_compute_sigmoid(log_odds)), _MIN_FLOOR)


@dataclass(frozen=True)
class CalibratedDecoder:
    """A decoder whose spans have calibrated confidences.

    Attributes:
        thresholds: Shape (labels,), with NaN for a label that has none. If set, the decoder's spans below their
            threshold are dropped, and other spans that reach it are added where they do not conflict.
        nested: Whether an added span may lie inside or around another.
        returns_candidates: Whether to return every span that is probable enough for the lowest threshold instead.
    """

    decoder: Decoder
    calibration: Calibration
    thresholds: Floats | None
    nested: bool
    returns_candidates: bool = False

    def __call__(self, scores: Floats, lengths: Ints) -> DecodedSpans:
        """Return the selected spans in text order, outer spans first.

        Args:
            scores: Shape (tokens, ...): the head's scores.
            lengths: Shape (sentences,).
        """
        floor = None if self.thresholds is None else self.calibration.get_floor(float(np.nanmin(self.thresholds)))
        selected, probable = self.decoder(scores, lengths, floor)
        if not len(selected.spans) and probable is None:
            return selected
        selected = self.calibration(selected)
        if self.thresholds is not None and probable is not None:
            probable = self.calibration(probable)
            if self.returns_candidates:
                return probable
            selected = apply_thresholds(selected, probable, self.thresholds, lengths, nested=self.nested)
        sentence_ids, starts, ends, _ = selected.spans.T
        return selected.select_rows(np.lexsort((-ends, starts, sentence_ids)))

    def find_probable_spans(self, scores: Floats, lengths: Ints, floor: float) -> DecodedSpans:
        """Return every span whose probability reaches `floor`, without calibration.

        Args:
            scores: Shape (tokens, ...): the head's scores.
            lengths: Shape (sentences,).
            floor: The minimum probability.
        """
        probable = self.decoder(scores, lengths, floor)[1]
        assert probable is not None
        return probable


def apply_thresholds(
    selected: DecodedSpans, probable: DecodedSpans, thresholds: Floats, lengths: Ints, *, nested: bool
) -> DecodedSpans:
    """Return the spans of `selected` that are not below their threshold, and the compatible ones of `probable`.

    Args:
        selected: The decoder's spans, with their confidences.
        probable: Other candidates, with their confidences. One is added only if it reaches its label's threshold.
        thresholds: Shape (labels,), with NaN for a label that has none.
        lengths: Shape (sentences,).
        nested: Whether an added span may lie inside or around another.
    """
    # Every comparison with NaN is false, so a label without a threshold neither loses nor gains a span.
    selected = selected.select_rows(np.flatnonzero(~(selected.probabilities < thresholds[selected.spans[:, 3]])))
    probable = probable.select_rows(np.flatnonzero(probable.probabilities >= thresholds[probable.spans[:, 3]]))
    probable = probable.select_rows(np.argsort(-probable.probabilities, kind="stable"))
    candidates = DecodedSpans(
        np.vstack([selected.spans, probable.spans]), np.hstack([selected.probabilities, probable.probabilities])
    )
    # The decoder's own spans have priority, and a range keeps its first label.
    offsets = compute_offsets(lengths)
    sentence_ids, starts, ends, _ = candidates.spans.T
    range_keys = (offsets[sentence_ids] + starts) * (ends.max(initial=0) + 1) + ends
    indices = np.unique(range_keys, return_index=True)[1]
    priorities = -indices.astype(np.float64)
    kept = select_compatible_spans(candidates.spans[indices], priorities, offsets, nested=nested)
    return candidates.select_rows(indices[kept])


def _compute_log_odds(probabilities: Floats) -> Floats:
    clipped = np.minimum(np.maximum(probabilities, 1e-7, dtype=np.float64), 1 - 1e-7)  # `clip` has more overhead.
    log_odds: Floats = np.log(clipped / (1 - clipped))
    return log_odds


def _compute_sigmoid(log_odds: Floats) -> Floats:
    probabilities: Floats = 0.5 + 0.5 * np.tanh(log_odds / 2)
    return probabilities
