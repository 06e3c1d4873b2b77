"""The tagger, which maps raw text or tokens to predictions."""

import os
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from io import IOBase
from itertools import chain, islice
from pathlib import Path
from typing import Self

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.core.fork_guard import defer_fork
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.core.prediction import Prediction
from seqtag.core.threads import get_thread_count, run_jobs_in_pool
from seqtag.data.formats.whisper import parse_timed_text
from seqtag.decoders.custom import ScoreFunction
from seqtag.decoders.thresholds import Threshold
from seqtag.inference.backend import InferenceBackend
from seqtag.inference.batch_tokenization import split_texts
from seqtag.inference.input_checks import check_container
from seqtag.inference.inputs import Input, get_max_deferred_length, read_input, read_inputs
from seqtag.inference.model_copy import ModelSource
from seqtag.inference.rule_files import RuleSource
from seqtag.inference.rules import RuleSet
from seqtag.inference.span_predictor import GROUP_TOKENS
from seqtag.inference.unseen_marks import MarkFilteringPredictor
from seqtag.tasks.punctuation import BULK_LOOKAHEAD, LIVE_LOOKAHEAD
from seqtag.tasks.task import get_task
from seqtag.tasks.tokenized_input import TokenizedInput

_EXPECTED_TEXTS = "predict and stream take a list of texts"
_CONCURRENT_BATCH_TOKENS = 4096
_LIST_GROUP_TOKENS = 8 * GROUP_TOKENS  # The threads wait for each other at the end of a group.
_CHARACTERS_PER_TOKEN = 5
_MAX_THREADS = 4  # More would only wait for the GIL.


class Tagger:
    """A trained model that tags text. `seqtag.load` returns one.

    A string is raw text of any length, which is split into sentences and tokens. A list of strings is the
    tokens of one sentence, and a list of such lists is one document; its text is the tokens joined by spaces.
    A model with feature columns takes a row, (word, feature, ...), for each token. A numeric model takes an array
    of shape (step_count,) or (step_count, input_dim).

    Args:
        backend: Runs the network, on seqtag's kernels, torch or ONNX Runtime.
        decoder: The name of a decoder, or a function that scores a candidate set of spans. The default is the
            decoder that the model was trained with.
        threshold: The minimum confidence of a returned span, from 0.01 to 1, or a dict of them by label. The default
            is the model's own.
        rules: A file or a list of rules, in addition to those that were saved with the model.
        source: The model directory, which `seqtag.load` sets.
    """

    def __init__(
        self,
        backend: InferenceBackend,
        decoder: str | ScoreFunction | None = None,
        threshold: Threshold | None = None,
        *,
        rules: RuleSource | None = None,
        source: ModelSource | None = None,
    ) -> None:
        self.model_config = backend.model_config
        self.task = get_task(self.model_config.task)
        self.span_predictor = MarkFilteringPredictor(backend, decoder, threshold)
        self.source = source
        self.rule_set: RuleSet | None = None
        # The task copies this config's labels into each prediction, so they include those of the rules.
        self._output_config = self.model_config
        saved_rules = None if source is None else source.find_rules_file()
        if rule_sources := [rule_source for rule_source in (rules, saved_rules) if rule_source is not None]:
            if self.task.per_token or self.task.output != "spans":
                raise SeqtagError(f"Rules add spans, which task={self.task.name} does not predict. Omit the rules.")
            self.rule_set = RuleSet(rule_sources)
            labels = list(dict.fromkeys([*self.model_config.labels, *self.rule_set.labels]))
            self._output_config = msgspec.structs.replace(self.model_config, labels=labels)

    @property
    def labels(self) -> list[str]:
        """The labels that the model and its rules can predict."""
        return list(self._output_config.labels)

    def __call__(self, text: Input) -> Prediction:
        """Return the prediction for one input.

        Args:
            text: Raw text, the tokens of one sentence, or a list of such sentences.
        """
        return self._predict_batch([read_input(text, self.model_config)])[0]

    def predict(self, texts: Iterable[Input | TokenizedInput]) -> list[Prediction]:
        """Return one prediction for each input, in order.

        Args:
            texts: Inputs, each in any form that calling the tagger accepts.
        """
        # An arbitrary iterable runs the caller's code, which may create reference cycles.
        if not isinstance(texts, list | tuple):
            return list(self.stream(texts))
        with pause_garbage_collector():
            return list(self._predict_groups(enumerate(texts), _LIST_GROUP_TOKENS))

    def stream(self, texts: Iterable[Input | TokenizedInput]) -> Iterator[Prediction]:
        """Lazily yield one prediction for each input, in order.

        It reads ahead to fill batches: one input at first, and then up to about 32,000 tokens.

        Args:
            texts: Inputs, each in any form that calling the tagger accepts. The iterable may be infinite.
        """
        if isinstance(texts, str):
            raise SeqtagError(f"{_EXPECTED_TEXTS}. For one text, call the tagger: tagger(text).")
        check_container(texts, _EXPECTED_TEXTS)
        try:
            indexed_texts = enumerate(texts)
        except TypeError:
            raise SeqtagError(f"{_EXPECTED_TEXTS}, not {texts!r:.80}.") from None
        return self._predict_groups(indexed_texts, GROUP_TOKENS if isinstance(texts, Sequence) else 1)

    def punctuate(self, parts: Iterable[str], lookahead: int | None = None) -> Iterator[str]:
        """Yield consecutive pieces of one punctuated transcript, in constant memory. It needs `task=punct`.

        Args:
            parts: The transcript, or consecutive substrings of it, with the whitespace between its words. The
                iterable may be an open stream, such as a live recognizer's output.
            lookahead: A word is yielded at the latest when this many further words have been read. The default is
                32, or 20,000 for a string, a list or a regular file, whose text is available at once.
        """
        if lookahead is None:
            is_complete = isinstance(parts, Sequence) or (isinstance(parts, IOBase) and parts.seekable())
            lookahead = BULK_LOOKAHEAD if is_complete else LIVE_LOOKAHEAD
        if not isinstance(lookahead, int) or lookahead < 1:
            raise SeqtagError(f"lookahead must be a number of words, 1 or more, not {lookahead!r:.80}.")
        chunks = [parts] if isinstance(parts, str) else parts
        return self.task.restore_punctuation(chunks, lookahead, self.span_predictor, self.model_config)

    def punctuate_subtitles(self, content: str) -> str:
        """Return SRT, WebVTT or Whisper's JSON with its speech punctuated as one transcript. It needs `task=punct`.

        Args:
            content: The content of the file, not its path.
        """
        document = parse_timed_text(content, "content")
        return document.format_content(["".join(self.punctuate(text)) for text in document.texts])

    def copy_with_threshold(self, threshold: Threshold | None) -> Self:
        """Return a tagger with other thresholds. It shares this one's model, so it is cheap to create for one call.

        Args:
            threshold: As for `seqtag.load`. A label that it omits keeps this tagger's threshold.
        """
        tagger = copy(self)
        tagger.span_predictor = self.span_predictor.copy_with_threshold(threshold)
        return tagger

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write a copy of the model directory, with this tagger's rules, thresholds and decoder as its defaults.

        Args:
            path: A new or empty directory, or a model directory to replace.
        """
        if self.source is None:
            raise SeqtagError("This tagger has no model directory to copy. Create it with seqtag.load.")
        predictor = self.span_predictor
        model_config = self.model_config
        if predictor.decoder_name == "function":
            raise SeqtagError("A decoder that is a function cannot be saved. Register it with register_component.")
        if predictor.decoder_name != model_config.decoder:
            model_config = msgspec.structs.replace(model_config, decoder=predictor.decoder_name, decoder_options={})
        model_config = msgspec.structs.replace(model_config, threshold=predictor.thresholds or None)
        self.source.copy_model(Path(path).expanduser(), model_config, self.rule_set.rules if self.rule_set else [])

    def warm_up(self) -> None:
        """Load the compiled kernels now, so that the first real call does not wait for them."""
        token = self.task.get_placeholder_token(self.model_config)
        features = ("x",) * len(self.model_config.features)
        self([(token, *features) if features else token] * 3)
        if self.task.uses_word_tokenizer:
            with defer_fork():
                split_texts([token], self.model_config.word_tokenizer)

    def __repr__(self) -> str:
        return f"Tagger(task={self.task.name}, model={self.model_config.model.name}, labels={self.labels})"

    def _predict_groups(
        self, indexed_texts: Iterator[tuple[int, Input | TokenizedInput]], read_ahead_tokens: int
    ) -> Iterator[Prediction]:
        predictor = self.span_predictor
        # A user's decoder always runs on the caller's thread.
        is_concurrent = predictor.backend.runs_concurrently and predictor.custom_decoder is None
        while True:
            thread_count = min(get_thread_count(), _MAX_THREADS) if is_concurrent else 1
            batch_tokens = _CONCURRENT_BATCH_TOKENS if thread_count > 1 else GROUP_TOKENS
            group_tokens = read_ahead_tokens if thread_count > 1 else min(read_ahead_tokens, batch_tokens)
            batches = self._read_batches(indexed_texts, batch_tokens, group_tokens)
            first_batches = list(islice(batches, 2))
            if not first_batches:
                return
            if len(first_batches) == 1:
                predictions = self._predict_batch(first_batches[0])
            else:
                # While one batch is in a kernel, which releases the GIL, others are tokenized or become predictions.
                jobs = (partial(self._predict_batch, batch) for batch in chain(first_batches, batches))
                predictions = list(chain.from_iterable(run_jobs_in_pool(jobs, thread_count)))
            if read_ahead_tokens < GROUP_TOKENS:
                token_count = sum(len(prediction.tokens) + 1 for prediction in predictions)
                read_ahead_tokens = min(4 * token_count, GROUP_TOKENS)
            yield from predictions

    def _read_batches(
        self, indexed_texts: Iterator[tuple[int, Input | TokenizedInput]], batch_tokens: int, total_tokens: int
    ) -> Iterator[list[TokenizedInput]]:
        """Yield batches of about `batch_tokens`, until they reach `total_tokens` or the texts end."""
        max_length = get_max_deferred_length(self.model_config)
        batch: list[str | TokenizedInput] = []
        token_count = 0
        for index, text in indexed_texts:
            if type(text) is str and len(text) <= max_length:
                batch.append(text)
                token_count += len(text) // (_CHARACTERS_PER_TOKEN if text.isascii() else 2) + 1
            else:
                try:
                    batch.append(tokenized := read_input(text, self.model_config))
                except SeqtagError as error:
                    raise SeqtagError(f"The text at index {index} is invalid. {error}") from None
                token_count += len(tokenized.tokens) + 1
            if token_count >= total_tokens:
                break
            if token_count >= batch_tokens:
                yield list(read_inputs(batch, self.model_config))
                batch = []
                total_tokens -= token_count
                token_count = 0
        if batch:
            yield list(read_inputs(batch, self.model_config))

    def _predict_batch(self, batch: list[TokenizedInput]) -> list[Prediction]:
        with pause_garbage_collector():
            predictions = list(self.task.predict_inputs(batch, self.span_predictor, self._output_config))
            if self.rule_set is not None:
                self.rule_set.apply_rules(predictions, batch, nested=self.span_predictor.decoder.nested)
        return predictions
