"""Transferring intents: from a teacher to its student, and from an `init_from` model to its successor."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from heapq import nsmallest
from itertools import chain
from pathlib import Path

from seqtag.core.records import Document, Passage, Sentence, flatten_sentences
from seqtag.data.corpus import Corpus
from seqtag.data.duplicates import get_sentence_key
from seqtag.data.holdout import hash_text
from seqtag.data.intents import count_intents
from seqtag.inference.model_directory import find_model_directory
from seqtag.inference.span_predictor import SpanPredictor
from seqtag.inference.torch_backend import create_backend
from seqtag.models.model import Model
from seqtag.tasks.intents import decode_intents
from seqtag.training.lightning.checkpoint_io import decode_documents, encode_documents

log = logging.getLogger(__name__)

_EXAMPLES_FILE = "intent_examples.json"
_EXAMPLES_PER_INTENT = 50
_MAX_COPY_COUNT = 10


def predict_intents(predictor: SpanPredictor, passages: Sequence[Passage]) -> list[str]:
    """Return the intent of each sentence of each passage, or nothing if the model has no intents.

    Args:
        predictor: The model.
        passages: The tokens of consecutive sentences.
    """
    if not predictor.model_config.intents:
        return []
    texts = [[tokens] for tokens in chain.from_iterable(passages)]
    return [
        intent for intent, _ in decode_intents(texts, predictor.predict_sentences(passages), predictor.model_config)
    ]


def fill_missing_intents(documents: Sequence[Document], intents: Sequence[str]) -> list[Document]:
    """Return `documents` with a predicted intent on each sentence that has no annotated one.

    Args:
        documents: The sentences to label.
        intents: The result of `predict_intents` for them.
    """
    if not intents:
        return list(documents)
    remaining_intents = iter(intents)

    def label_sentence(sentence: Sentence) -> Sentence:
        predicted_intent = next(remaining_intents)
        return replace(sentence, intent=sentence.intent or predicted_intent)

    return [replace(document, sentences=tuple(map(label_sentence, document.sentences))) for document in documents]


def write_intent_examples(corpus: Corpus, run_directory: Path) -> None:
    """Save some training utterances of each intent for `replay_old_intents`. They stay out of the model directory.

    Args:
        corpus: The run's data.
        run_directory: Receives `intent_examples.json`, if the data has intents.
    """
    sentences_by_intent: dict[str, dict[str, Sentence]] = defaultdict(dict)
    train_intents = count_intents(corpus.train)
    replayed = [sentence for sentence in flatten_sentences(corpus.replay) if sentence.intent not in train_intents]
    for sentence in [*flatten_sentences(corpus.train), *replayed]:
        if sentence.intent is not None:
            sentences_by_intent[sentence.intent][get_sentence_key(sentence)] = sentence
    documents = [
        Document((sentences[key],))
        for sentences in sentences_by_intent.values()
        for key in nsmallest(_EXAMPLES_PER_INTENT, sentences, key=lambda key: hash_text(key, b"example"))
    ]
    if documents:
        (run_directory / _EXAMPLES_FILE).write_bytes(encode_documents(documents))


def replay_old_intents(corpus: Corpus, old_model: Model, init_from: str) -> Corpus:
    """Return `corpus` with utterances of the old intents that the new data does not have, which it would else unlearn.

    Args:
        corpus: The new run's data, with its replay data for slots.
        old_model: The `init_from` model.
        init_from: Its path. The utterances are those that its run directory holds.
    """
    new_intents = count_intents(corpus.train)
    missing_intents = [intent for intent in old_model.model_config.intents if intent not in new_intents]
    if not missing_intents:
        return corpus
    model_directory = find_model_directory(init_from).resolve()
    if model_directory.name == "model" and (path := model_directory.parent / _EXAMPLES_FILE).is_file():
        examples = _select_examples(decode_documents(path.read_bytes()), corpus, missing_intents)
        if not set(corpus.labels) <= set(old_model.model_config.labels):
            examples = list(map(_mask_outside_tokens, examples))
        log.info(
            "The new data is missing %d old intent(s), so %d old utterances are replayed.",
            len(missing_intents),
            len(examples),
        )
        # Repeat them until each old intent is about as frequent as a new one.
        mean_count = count_intents([*corpus.train, *corpus.replay]).total() / max(len(new_intents), 1)
        copy_count = round(mean_count * len(missing_intents) / max(len(examples), 1))
        documents = [Document((sentence,)) for sentence in examples] * min(max(copy_count, 1), _MAX_COPY_COUNT)
        return replace(corpus, replay=[*corpus.replay, *documents])
    log.warning(
        "The new data has no utterance of the intents %s, and init_from is not in its run directory, which has "
        "examples of them. The model may forget them: add some of their utterances to the training data.",
        ", ".join(missing_intents),
    )
    predictor = SpanPredictor(create_backend(old_model))
    # An utterance without an intent may have a new one, which the old model cannot predict.
    train = corpus.train if new_intents else _add_predicted_intents(corpus.train, predictor)
    return replace(corpus, train=train, replay=_add_predicted_intents(corpus.replay, predictor))


def _add_predicted_intents(documents: Sequence[Document], predictor: SpanPredictor) -> list[Document]:
    passages = [[sentence.tokens for sentence in document.sentences] for document in documents]
    return fill_missing_intents(documents, predict_intents(predictor, passages))


def _select_examples(documents: list[Document], corpus: Corpus, intents: Collection[str]) -> list[Sentence]:
    """Return the examples of `intents`, except those that the new data has relabelled or will be scored on."""
    new_keys = set(map(get_sentence_key, flatten_sentences(chain(corpus.train, *corpus.held_out.values()))))
    return [
        sentence
        for sentence in flatten_sentences(documents)
        if sentence.intent in intents and get_sentence_key(sentence) not in new_keys
    ]


def _mask_outside_tokens(sentence: Sentence) -> Sentence:
    """Mark the tokens outside the slots as unannotated, because the old annotation omits the new labels."""
    slot_indices = {index for start, end, _ in sentence.mentions for index in range(start, end)}
    return replace(sentence, unknown_indices=tuple(sorted(set(range(len(sentence.tokens))) - slot_indices)))
