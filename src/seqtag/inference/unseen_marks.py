"""Filtering out punctuation that is absent from the training data, which a model would tag like an unknown word."""

from collections.abc import Iterable, Sequence
from itertools import chain, filterfalse

import numpy as np
from typing_extensions import override

from seqtag.core.records import Mention, Passage, Token
from seqtag.inference.span_predictor import SpanPredictor
from seqtag.models.outputs import SENTENCE_OUTPUTS, SentencePrediction
from seqtag.tasks.task import get_task
from seqtag.text.mark_usage import EMOJI_KEY, find_final_marks, get_mark_key
from seqtag.text.word_lists import STOP_CHARACTERS

_STOP_SUBSTITUTES = (".", "。", "।")
_SEPARATOR_SUBSTITUTES = (",", "，", "،")
_SEPARATOR_CHARACTERS = frozenset(",;:()[]{}—–•·，、；：（）،") | STOP_CHARACTERS


class MarkFilteringPredictor(SpanPredictor):
    """Removes each mark that is absent from the training data, and each final mark that never ended a sentence there.

    A removed mark is tagged O, unless a span covers the words on both sides of it. If the training data had periods
    or commas, one of those replaces an unseen terminator or separator, so that `Oslo; Bergen` stays two names.
    """

    @override
    def predict_sentences(self, documents: Iterable[Passage]) -> list[SentencePrediction]:
        inner_marks = self.model_config.word_tokenizer.inner_marks
        final_marks = self.model_config.word_tokenizer.final_marks
        if inner_marks is None or not get_task(self.model_config.task).should_filter_unseen_marks(
            inner_marks | final_marks
        ):
            return super().predict_sentences(documents)
        inner_marks |= final_marks
        documents = list(documents)
        sentences = list(chain.from_iterable(documents))
        distinct_tokens = set(chain.from_iterable(sentences))
        keys = {token: key for token in filterfalse(str.isalnum, distinct_tokens) if (key := get_mark_key(token))}
        unseen_inner = {token for token, key in keys.items() if key not in inner_marks}
        unseen_final = {token for token, key in keys.items() if key not in final_marks}
        filtered: dict[int, tuple[list[str], list[int]]] = {}
        for index, sentence in enumerate(sentences):
            end = len(sentence)
            while end and sentence[end - 1] in keys:
                end -= 1
            if not (unseen_inner.isdisjoint(sentence) and unseen_final.isdisjoint(sentence[end:])):
                filtered[index] = _filter_marks(sentence, inner_marks, final_marks)
        if not filtered:
            return super().predict_sentences(documents)
        token_counts = list(map(len, sentences))
        for index, (tokens, _) in filtered.items():
            if tokens or not self.model_config.intents:  # A text of only marks still needs an intent.
                sentences[index] = tokens
        remaining = iter(sentences)
        visible = [[sentence for _ in document if (sentence := next(remaining))] for document in documents]
        predicted = iter(super().predict_sentences(visible))
        results = [next(predicted) if sentence else SentencePrediction([], {}) for sentence in sentences]
        for index, (_, indices) in filtered.items():
            results[index] = _restore_indices(results[index], indices, token_counts[index])
        return results


def _restore_indices(prediction: SentencePrediction, indices: list[int], token_count: int) -> SentencePrediction:
    """Map the prediction for the tokens at `indices` to the original sentence of `token_count` tokens."""
    mentions = [
        (Mention(indices[start], indices[end - 1] + 1, label), score)
        for (start, end, label), score in prediction.mentions
        if indices
    ]
    outputs = dict(prediction.outputs)
    for name in outputs.keys() - SENTENCE_OUTPUTS:
        outputs[name] = np.zeros_like(outputs[name], shape=(token_count, *outputs[name].shape[1:]))
        outputs[name][indices] = prediction.outputs[name]
    return SentencePrediction(mentions, outputs)


def _filter_marks(
    sentence: Sequence[str], inner_marks: frozenset[str], final_marks: frozenset[str]
) -> tuple[list[str], list[int]]:
    """Return the tokens that the model reads, and the index of each in `sentence`."""
    tokens: list[str] = []
    indices: list[int] = []
    final_start = find_final_marks(sentence)
    for index, token in enumerate(sentence):
        key = get_mark_key(token)
        is_final = index >= final_start
        seen_marks = final_marks if is_final else inner_marks
        if key and key not in seen_marks:
            follows_word = bool(tokens) and not get_mark_key(tokens[-1])
            substitute = _find_substitute(key, seen_marks, is_final=is_final) if follows_word else None
            if substitute is None:
                continue
            token = Token.from_features(substitute, *token.features) if isinstance(token, Token) else substitute
        tokens.append(token)
        indices.append(index)
    return tokens, indices


def _find_substitute(key: str, seen_marks: frozenset[str], *, is_final: bool) -> str | None:
    """Return the mark among `seen_marks` that has the same function as the one with `key`, if there is one."""
    if is_final:
        substitutes = _STOP_SUBSTITUTES if key[0] in STOP_CHARACTERS else ()
    else:
        substitutes = _SEPARATOR_SUBSTITUTES if key[0] in _SEPARATOR_CHARACTERS or key in (EMOJI_KEY, "--") else ()
    return next((mark for mark in substitutes if mark in seen_marks), None)
