"""Simulated speech recognition errors, so that a punctuation model does not depend on every word being correct."""

from collections.abc import Sequence
from random import Random

from seqtag.core.records import UNKNOWN_FORM, Mention, Sentence

_SUBSTITUTION_FRACTION = 0.5
_DELETION_FRACTION = 0.3  # The remaining errors are insertions.


def add_word_noise(passage: Sequence[Sentence], mean_rate: float, generator: Random) -> list[Sentence]:
    """Return the passage with words substituted, deleted and inserted. New words are drawn from the passage.

    Args:
        passage: Consecutive sentences of a word stream.
        mean_rate: The mean word error rate. A passage's own rate is uniform between 0 and twice that.
        generator: The source of the random choices.
    """
    rate = generator.uniform(0, 2 * mean_rate)
    words = [token for sentence in passage for token in sentence.tokens]
    return [
        sentence if sentence.unknown_indices else _corrupt_sentence(sentence, rate, words, generator)
        for sentence in passage
    ]


def _corrupt_sentence(sentence: Sentence, rate: float, words: Sequence[str], generator: Random) -> Sentence:
    marks = {mention.start: mention.label for mention in sentence.mentions}
    noisy_words: list[tuple[str, str]] = []
    noisy_marks: dict[int, str] = {}
    for index, word in enumerate(zip(sentence.tokens, sentence.get_written_forms(), strict=True)):
        error_draw = generator.random() if generator.random() < rate else None
        if error_draw is None:
            noisy_words.append(word)
        elif error_draw < _SUBSTITUTION_FRACTION:
            noisy_words.append((generator.choice(words), UNKNOWN_FORM))
        elif error_draw >= _SUBSTITUTION_FRACTION + _DELETION_FRACTION:
            noisy_words += (generator.choice(words), UNKNOWN_FORM), word
        if index in marks and noisy_words:  # The mark of a deleted word moves to the word before it.
            noisy_marks[len(noisy_words) - 1] = marks[index]
    if not noisy_words:
        return sentence
    tokens, noisy_forms = zip(*noisy_words, strict=True)
    mentions = tuple(Mention(index, index + 1, mark) for index, mark in noisy_marks.items())
    return Sentence(tokens, mentions, sentence.line, written_forms=noisy_forms)
