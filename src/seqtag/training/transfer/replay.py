"""Replay: limiting forgetting during fine-tuning. The old model's predictions replace its unavailable training data."""

import logging
import random
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import cast

from seqtag.core.records import Document, Mention, Sentence, SoftLabel, flatten_sentences, sort_mentions
from seqtag.data.corpus import Corpus, count_labels
from seqtag.features.word_features import WordFeatures
from seqtag.inference.span_predictor import ScoredMentions, SpanPredictor
from seqtag.inference.torch_backend import create_backend
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.model import Model
from seqtag.tasks.task import get_task
from seqtag.text.sentences import STOPS
from seqtag.training.transfer.teachers import predict_soft_labels

log = logging.getLogger(__name__)

_MIN_TOKEN_COUNT = 4000  # A smaller corpus is padded to this size with synthetic sentences.
_MAX_WORDS = 10_000
_SENTENCE_LENGTH_RANGE = (4, 16)
_TITLE_CASE_PROBABILITY = 0.3
_PSEUDOWORD_PROBABILITY = 0.25
_NEW_SPAN_PROBABILITY = 0.25


def add_replay_data(corpus: Corpus, old_model: Model) -> Corpus:
    """Return `corpus` with the old model's predictions for the labels that the new data does not have.

    Without them, those spans would be learned as O. A very small corpus is also padded with random sentences of the old
    model's words, which the old model labels.

    Args:
        corpus: The new run's data.
        old_model: The `init_from` model.
    """
    predictor = SpanPredictor(create_backend(old_model))
    label_counts = count_labels([*corpus.train, *chain.from_iterable(corpus.held_out.values())])
    # In a per-token task every token is annotated, so an absent label does not mean missing annotation.
    missing_labels = [
        label
        for label in old_model.model_config.labels
        if label not in label_counts and not old_model.model_config.task.per_token
    ]
    train = corpus.train
    if missing_labels:
        message = (
            "The new data has no %s. The old model labels those in the training text; this run does not score them."
        )
        log.warning(message, ", ".join(missing_labels))
        predictions = iter(predictor([[sentence.tokens for sentence in document.sentences] for document in train]))
        train = [
            Document(
                tuple(
                    _add_predicted_mentions(sentence, next(predictions), missing_labels)
                    for sentence in document.sentences
                )
            )
            for document in train
        ]
    synthetic = list(_generate_sentences(corpus, old_model))
    labelled = zip(
        synthetic, predict_soft_labels(predictor, [[sentence.tokens] for sentence in synthetic]), strict=True
    )
    replay_documents = [
        Document((_add_soft_labels(sentence, *prediction, old_model.model_config.labels),))
        for sentence, prediction in labelled
    ]
    # Repeat the new data, so that the synthetic sentences do not dominate it.
    copy_count = sum(len(sentence.tokens) for sentence in synthetic) // len(corpus.tokens) // 2
    return replace(
        corpus, train=train, replay=replay_documents + copy_count * train, unscored_labels=tuple(missing_labels)
    )


def _add_predicted_mentions(sentence: Sentence, scored_mentions: ScoredMentions, labels: Collection[str]) -> Sentence:
    added = [mention for mention, _ in _drop_overlapping_mentions(sentence, scored_mentions) if mention.label in labels]
    unknown = set(sentence.unknown_indices).difference(*map(_get_token_range, added))
    return replace(
        sentence, mentions=sort_mentions([*sentence.mentions, *added]), unknown_indices=tuple(sorted(unknown))
    )


def _add_soft_labels(
    sentence: Sentence, predicted: ScoredMentions, alternatives: ScoredMentions, labels: Collection[str]
) -> Sentence:
    """Label a synthetic sentence. The old model is uncertain on random text, so hard labels would degrade it."""
    soft_labels = [SoftLabel(*pair) for pair in _drop_overlapping_mentions(sentence, alternatives)]
    soft_labels += [SoftLabel(mention, 1.0) for mention in sentence.mentions if soft_labels]
    return replace(_add_predicted_mentions(sentence, predicted, labels), soft_labels=tuple(sorted(soft_labels)))


def _drop_overlapping_mentions(sentence: Sentence, scored_mentions: ScoredMentions) -> ScoredMentions:
    annotated_indices = {index for mention in sentence.mentions for index in _get_token_range(mention)}
    return [
        (mention, probability)
        for mention, probability in scored_mentions
        if annotated_indices.isdisjoint(_get_token_range(mention))
    ]


def _get_token_range(mention: Mention) -> range:
    return range(mention.start, mention.end)


def _generate_sentences(corpus: Corpus, old_model: Model) -> Iterator[Sentence]:
    """Yield random sentences with the initial capitalization and the final punctuation of the new sentences.

    Some contain a span of the new data, so that the model does not learn the span's position in place of its words.
    """
    model_config = old_model.model_config
    has_word_features = get_embedder_traits(model_config.embedder).has_word_features
    if not has_word_features or model_config.features or get_task(model_config.task).is_stream:
        return
    sentences = flatten_sentences(corpus.train)
    generator = random.Random(0)
    spans = [(sentence.tokens[start:end], label) for sentence in sentences for start, end, label in sentence.mentions]
    relabelled = {token.lower() for tokens, _ in spans for token in tokens}
    known_words = _get_known_words(cast(WordFeatures, old_model.embedder.features))
    words = [word for word in known_words if word not in relabelled]
    remaining_count = _MIN_TOKEN_COUNT - len(corpus.tokens) if words else 0
    while remaining_count > 0:
        tokens = [_sample_word(words, generator) for _ in range(generator.randint(*_SENTENCE_LENGTH_RANGE))]
        template = generator.choice(sentences).tokens
        mentions = []
        if template[0].istitle():
            tokens[0] = tokens[0].title()
        if spans and generator.random() < _NEW_SPAN_PROBABILITY:
            span, label = generator.choice(spans)
            start = generator.randint(0, len(tokens))
            tokens[start:start] = span
            mentions.append(Mention(start, start + len(span), label))
        tokens += STOPS.intersection(template[-1:])
        yield Sentence(tuple(tokens), tuple(mentions))
        remaining_count -= len(tokens)


def _get_known_words(features: WordFeatures) -> list[str]:
    """Return the old model's training words. With pretrained vectors, return frequent words in its alphabet.

    A model with pretrained vectors does not store its training words as text.
    """
    if (pretrained_words := features.iterate_pretrained_words()) is None:
        return features.vocabulary.words
    alphabet = set("".join(features.vocabulary.characters).lower())
    return list(islice(filter(alphabet.issuperset, map(str.lower, pretrained_words)), _MAX_WORDS))


def _sample_word(words: list[str], generator: random.Random) -> str:
    """Return a random word. Some are pseudowords, or the model would label every unknown word as a new span."""
    word, other = generator.choices(words, k=2)
    if generator.random() < _PSEUDOWORD_PROBABILITY:
        word = word[: len(word) // 2 + 1] + other[len(other) // 2 :]
    return word.title() if generator.random() < _TITLE_CASE_PROBABILITY else word
