"""Simulated speech recognition errors in the training of a punctuation model."""

from random import Random

import pytest

from seqtag.core.records import Mention, Sentence
from seqtag.metrics.scores import compute_edit_distance
from seqtag.training.lightning.word_noise import add_word_noise

TOKENS = tuple(f"w{index}" for index in range(20))
SENTENCE = Sentence(
    TOKENS, (Mention(9, 10, "COMMA"), Mention(19, 20, "PERIOD")), written_forms=tuple(map(str.upper, TOKENS))
)


def test_word_error_rate_equals_setting():
    generator = Random(0)
    error_count = sum(
        compute_edit_distance(TOKENS, add_word_noise([SENTENCE], 0.1, generator)[0].tokens) for _ in range(500)
    )
    assert error_count / (500 * len(TOKENS)) == pytest.approx(0.1, abs=0.015)


def test_noise_keeps_marks_and_forms_aligned():
    generator = Random(0)
    for _ in range(200):
        [noisy] = add_word_noise([SENTENCE], 0.2, generator)
        comma, period = noisy.mentions
        assert (comma.label, period.label, period.end) == ("COMMA", "PERIOD", len(noisy.tokens))
        assert all(form in ("", token.upper()) for token, form in zip(noisy.tokens, noisy.written_forms, strict=True))
        original_indices = [int(form[1:]) for form in noisy.written_forms[: comma.end] if form]
        assert original_indices == sorted(original_indices) and max(original_indices) <= 9
