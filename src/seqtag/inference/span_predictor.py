"""Running a model over passages: batching, windows and decoding."""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Self, final

import numpy as np

from seqtag.core.fork_guard import defer_fork
from seqtag.core.records import Mention, Passage, count_tokens
from seqtag.decoders.chunking import decode_in_chunks
from seqtag.decoders.confidence import CalibratedDecoder
from seqtag.decoders.custom import MIN_CANDIDATE_PROBABILITY, ScoreFunction
from seqtag.decoders.custom import ScoredMentions as ScoredMentions
from seqtag.decoders.protocol import DecodedSpans
from seqtag.decoders.thresholds import MIN_THRESHOLD, Threshold, resolve_thresholds
from seqtag.features.batches import Arrays, group_consecutive_items
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.window_outputs import (
    Window,
    compute_window_outputs,
    concatenate_outputs,
    group_outputs_by_sentence,
    split_into_windows,
)
from seqtag.kernels.jit import Floats, Ints
from seqtag.models.decoding import estimate_scores_per_token, resolve_decoder
from seqtag.models.outputs import SCORES, SentencePrediction

GROUP_TOKENS = 32_768
"""The number of tokens that are sorted into batches together."""

# The number of scores that are decoded at once; a decoder's own arrays are up to 15 times their size.
_MAX_SCORES = 2**22
_MIN_CHUNK_TOKENS = 2048


class SpanPredictor:
    """Predicts each sentence's mentions and their confidences.

    Args:
        backend: Runs the network.
        decoder: A decoder's name, or a function that scores a set of spans. None selects the model's own.
        threshold: The confidence that a span needs. A label that it omits keeps the model's own, if there is one.
    """

    def __init__(
        self, backend: InferenceBackend, decoder: str | ScoreFunction | None = None, threshold: Threshold | None = None
    ) -> None:
        model_config = backend.model_config
        self.backend = backend
        self.model_config = model_config
        decoder = decoder or model_config.decoder
        self.decoder_name = decoder if isinstance(decoder, str) else "function"
        with defer_fork():
            built_in, custom = resolve_decoder(model_config, decoder, backend.decoder_parameters)
        self.custom_decoder = custom
        self.decoder = CalibratedDecoder(built_in, model_config.calibration, None, self.decoder_name == "nested")
        self.thresholds = resolve_thresholds(model_config.threshold, model_config.labels)
        self._update_thresholds(threshold)
        self.chunk_tokens = max(_MAX_SCORES // estimate_scores_per_token(model_config), _MIN_CHUNK_TOKENS)

    @final
    def __call__(self, documents: Iterable[Passage]) -> list[ScoredMentions]:
        """Return the mentions of each sentence of each document.

        Args:
            documents: The tokens of each sentence of each document. No sentence may be empty.
        """
        return [prediction.mentions for prediction in self.predict_sentences(documents)]

    def predict_sentences(self, documents: Iterable[Passage]) -> list[SentencePrediction]:
        """Return the mentions and the auxiliary outputs of each sentence of each document.

        Args:
            documents: The tokens of each sentence of each document. No sentence may be empty.
        """
        predictions: list[SentencePrediction] = []
        for results, outputs in self._predict_groups(documents, None):
            predictions += map(SentencePrediction, results[0], outputs)
        return predictions

    def copy_with_threshold(self, threshold: Threshold | None) -> Self:
        """Return a predictor that shares this one's network and decoder, and has other thresholds.

        Args:
            threshold: The confidence that a span needs. A label that it omits keeps this predictor's.
        """
        predictor = copy(self)
        predictor._update_thresholds(threshold)
        return predictor

    def predict_candidates(self, documents: Iterable[Passage]) -> list[ScoredMentions] | None:
        """Return each sentence's spans that some threshold could select, or None with a user's decoder.

        Args:
            documents: The tokens of each sentence of each document. No sentence may be empty.
        """
        if self.custom_decoder is not None:
            return None
        predictor = self.copy_with_threshold(MIN_THRESHOLD)
        predictor.decoder = replace(predictor.decoder, returns_candidates=True)
        return predictor(documents)

    def _update_thresholds(self, threshold: Threshold | None) -> None:
        labels = self.model_config.labels
        self.thresholds = self.thresholds | resolve_thresholds(threshold, labels)
        if self.custom_decoder is not None:
            self.custom_decoder = replace(self.custom_decoder, thresholds=self.thresholds)
            floors = {value: self.decoder.calibration.get_floor(value) for value in set(self.thresholds.values())}
            self._candidate_floors = np.array(
                [
                    floors[self.thresholds[label]] if label in self.thresholds else MIN_CANDIDATE_PROBABILITY
                    for label in labels
                ]
            )
        elif self.thresholds:
            values = np.array([self.thresholds.get(label, np.nan) for label in labels])
            self.decoder = replace(self.decoder, thresholds=values)

    def predict_with_alternatives(
        self, documents: Iterable[Passage], floor: float
    ) -> Iterator[tuple[ScoredMentions, ScoredMentions]]:
        """Yield each sentence's mentions, and all spans whose probability reaches `floor`.

        The probabilities of the latter are not calibrated, so that those of overlapping spans sum to at most 1.

        Args:
            documents: The tokens of each sentence of each document. No sentence may be empty.
            floor: The minimum probability of an alternative.
        """
        for results, _ in self._predict_groups(documents, floor):
            yield from zip(results[0], results[-1], strict=True)

    def _predict_groups(
        self, documents: Iterable[Passage], floor: float | None
    ) -> Iterator[tuple[list[list[ScoredMentions]], list[Arrays]]]:
        """For each group, yield the results of `_decode_scores` and the auxiliary outputs, split by sentence."""
        architecture = self.model_config.model
        passages: list[Passage] = []
        for document in documents:
            if len(document) == 1:
                passages.append(document)
            else:
                passages += group_consecutive_items(document, map(len, document), architecture.context)
        group_tokens = min(GROUP_TOKENS, self.chunk_tokens)
        for group in group_consecutive_items(passages, map(count_tokens, passages), group_tokens):
            sentences = list(chain.from_iterable(group))
            lengths = np.fromiter(map(len, sentences), np.int64)
            windows = split_into_windows(group, architecture)
            auxiliary_outputs: list[Arrays] = []
            compute_scores = partial(self._compute_scores, auxiliary_outputs)
            if len(sentences[0]) <= self.chunk_tokens:
                decoded = self._decode_scores(compute_scores(windows), lengths, floor)
            else:
                sizes = (count_tokens(passage) for passage, _ in windows)
                blocks = map(compute_scores, group_consecutive_items(windows, sizes, group_tokens))
                decode = partial(self._decode_scores, floor=floor)
                decoded = decode_in_chunks(decode, blocks, len(sentences[0]), self.chunk_tokens)
            results = [self._split_by_sentence(spans, len(sentences)) for spans in decoded]
            if self.custom_decoder is not None:
                results[0] = list(map(self.custom_decoder, sentences, results[0], results[1]))
            yield results, group_outputs_by_sentence(concatenate_outputs(auxiliary_outputs), windows, lengths)

    def _decode_scores(self, scores: Floats, lengths: Ints, floor: float | None) -> list[DecodedSpans]:
        """Return the built-in decoder's spans, the candidates of a user's decoder, and the spans that reach `floor`.

        The second and the third are present only with a user's decoder and with a floor, respectively.
        """
        with defer_fork():  # numba holds a global lock while it loads a kernel.
            results = [self.decoder(scores, lengths)]
            if self.custom_decoder is not None:
                probable = self.decoder.find_probable_spans(
                    scores, lengths, float(self._candidate_floors.min(initial=1))
                )
                is_candidate = probable.probabilities >= self._candidate_floors[probable.spans[:, 3]]
                results.append(self.decoder.calibration(probable.select_rows(np.flatnonzero(is_candidate))))
            if floor is not None:
                results.append(self.decoder.find_probable_spans(scores, lengths, floor))
        return results

    def _split_by_sentence(self, decoded: DecodedSpans, sentence_count: int) -> list[ScoredMentions]:
        labels = self.model_config.labels
        mentions: list[ScoredMentions] = [[] for _ in range(sentence_count)]
        rows = zip(*decoded.spans.T.tolist(), decoded.probabilities.tolist(), strict=True)
        for sentence_index, start, end, label_id, probability in rows:
            mentions[sentence_index].append((Mention(start, end, labels[label_id]), probability))
        return mentions

    def _compute_scores(self, auxiliary_outputs: list[Arrays], windows: Sequence[Window]) -> Floats:
        """Return the head's scores for every kept token, and append the other outputs to `auxiliary_outputs`.

        A long sentence's windows are joined, and decoded as one.
        """
        outputs = compute_window_outputs(self.backend, windows)
        auxiliary_outputs.append({name: output for name, output in outputs.items() if name != SCORES})
        return outputs[SCORES]
