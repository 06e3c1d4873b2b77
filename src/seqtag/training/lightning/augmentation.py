"""Data augmentation: the groupings and casings that a document's sentences have as raw text."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random

from seqtag.core.records import Sentence, Token
from seqtag.text.sentences import STOPS
from seqtag.training.lightning.word_noise import add_word_noise

_SPLIT_PASSAGE_RATE = 0.3
_SPLIT_BATCH_RATE = 0.1
_JOIN_RATE = 0.25
_SHORT_TRANSCRIPT_RATE = 0.05
_MAX_JOINED_TOKENS = 64
_CASINGS = (str.lower, str.lower, str.upper, str.capitalize)

Passages = list[list[Sentence]]


def augment_passages(passages: Passages, recasing: float, word_noise: float, *, is_stream: bool) -> Passages:
    """Return a fixed sample of the augmentations that change a passage's words. It is the same for every seed.

    Args:
        passages: The training set.
        recasing: The fraction of sentences of which a copy in another case is added.
        word_noise: The mean rate of simulated recognition errors.
        is_stream: Whether the passages are parts of a word stream.
    """
    augmented: Passages = []
    for passage in passages:
        # The draws depend only on the passage, so the folds of a corpus share its features.
        generator = Random(ascii([sentence.tokens for sentence in passage]))
        for sentence in passage:
            if (copy := recase_sentence(sentence, recasing, generator)).tokens != sentence.tokens:
                augmented.append([copy])
        if word_noise:
            passage = add_word_noise(passage, word_noise, generator)
        if is_stream:
            augmented += _split_transcript(passage, generator)
        elif generator.random() < _SPLIT_PASSAGE_RATE:
            augmented += [[sentence] for sentence in passage]
        else:
            augmented.append(passage)
    return augmented


def join_sentences(passages: Passages, generator: Random, *, is_stream: bool) -> Passages:
    """Apply the augmentation that leaves each passage's words unchanged, and moves only its sentence boundaries.

    Args:
        passages: The batch.
        generator: The source of the random choices.
        is_stream: Whether each passage becomes one sequence.
    """
    if is_stream:
        return [[Sentence.concatenate_sentences(passage)] for passage in passages]
    return [join_unterminated_sentences(item) if generator.random() < _JOIN_RATE else item for item in passages]


def regroup_passages(passages: Passages, generator: Random, *, is_padded: bool) -> Passages:
    """Keep most passages; split some into single sentences, and in others join headlines to the next sentence.

    Args:
        passages: The batch.
        generator: The source of the random choices.
        is_padded: Whether the batch is padded to its longest passage, as for a transformer. Then either all
            passages are split, or none.
    """
    if is_padded and generator.random() < _SPLIT_BATCH_RATE:
        return [[sentence] for passage in passages for sentence in passage]
    regrouped: Passages = []
    for passage in passages:
        draw = generator.random()
        if draw < _JOIN_RATE:
            regrouped.append(join_unterminated_sentences(passage))
        elif not is_padded and draw < _JOIN_RATE + _SPLIT_PASSAGE_RATE:
            regrouped += [[sentence] for sentence in passage]
        else:
            regrouped.append(passage)
    return regrouped


def join_transcripts(passages: Passages, generator: Random) -> Passages:
    """Join each passage's sentences into one sequence, or sometimes into sequences of one or two, as in a message.

    Args:
        passages: The batch.
        generator: The source of the random choices.
    """
    parts = (part for passage in passages for part in _split_transcript(passage, generator))
    return [[Sentence.concatenate_sentences(part)] for part in parts]


def _split_transcript(passage: list[Sentence], generator: Random) -> Passages:
    group_size = generator.randint(1, 2) if generator.random() < _SHORT_TRANSCRIPT_RATE else len(passage)
    return [passage[start : start + group_size] for start in range(0, len(passage), group_size)]


def recase_sentence(sentence: Sentence, probability: float, generator: Random) -> Sentence:
    """Return the sentence unchanged, or in lower, upper or title case, where capitals do not mark names.

    Args:
        sentence: A training sentence.
        probability: The probability of a change.
        generator: The source of the random choices.
    """
    if generator.random() >= probability:
        return sentence
    convert_case = generator.choice(_CASINGS)
    tokens = (
        Token.from_features(convert_case(token), *token.features) if isinstance(token, Token) else convert_case(token)
        for token in sentence.tokens
    )
    return replace(sentence, tokens=tuple(tokens))


def join_unterminated_sentences(passage: Sequence[Sentence]) -> list[Sentence]:
    """Join each sentence that has no final stop to the next, as in text with no line breaks.

    Args:
        passage: One or more consecutive sentences.
    """
    joined = [passage[0]]
    for sentence in passage[1:]:
        previous = joined[-1]
        if STOPS.intersection(previous.tokens[-2:]) or len(previous.tokens) + len(sentence.tokens) > _MAX_JOINED_TOKENS:
            joined.append(sentence)
        else:
            joined[-1] = Sentence.concatenate_sentences([previous, sentence])
    return joined
