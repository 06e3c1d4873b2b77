"""Converting a caller's input to a text with its tokens, and to the sentences that the model reads."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, chain, repeat
from typing import Any

from numpy.typing import ArrayLike

from seqtag.core.errors import SeqtagError
from seqtag.core.fork_guard import defer_fork
from seqtag.core.limits import MAX_TOKEN_CHARACTERS
from seqtag.core.records import Token
from seqtag.inference.batch_tokenization import split_texts
from seqtag.inference.input_checks import check_container, check_tokens
from seqtag.models.config import ModelConfig
from seqtag.tasks.base import build_missing_features_error
from seqtag.tasks.task import get_task
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.tokenization import TokenizedText, tokenize_texts

Input = str | Sequence[str] | Sequence[Sequence[str]] | Sequence[Sequence[Sequence[str]]] | ArrayLike

_EXPECTED_TEXT = "A text must be a string or a list of strings"
_MIN_BATCH_CHARACTERS = 500


def read_input(
    value: Input | TokenizedInput, model_config: ModelConfig, *, is_tokenized: bool = False
) -> TokenizedInput:
    """Tokenize and validate one input, so that an invalid one is rejected before it shares a batch.

    Args:
        value: Raw text, the tokens of one sentence, or a list of such sentences.
        model_config: The model's config.
        is_tokenized: Whether a list is known to hold tokens, as one from a column file does. Otherwise a list
            that holds whole texts is rejected.
    """
    if isinstance(value, TokenizedInput):
        return value
    if isinstance(value, str):
        return next(read_inputs([str(value)], model_config))
    return _read_tokens(value, model_config, is_tokenized)


def get_max_deferred_length(model_config: ModelConfig) -> int:
    """Return the length up to which `read_inputs` is certain to accept raw text, or -1 if it can reject any text.

    Args:
        model_config: The model's config.
    """
    return -1 if model_config.features or get_task(model_config.task).is_numeric else MAX_TOKEN_CHARACTERS


def read_inputs(values: Sequence[str | TokenizedInput], model_config: ModelConfig) -> Iterator[TokenizedInput]:
    """Yield what `read_input` returns for each value. Many texts are tokenized faster together.

    Args:
        values: Raw texts, and inputs that are tokenized already.
        model_config: The model's config.
    """
    task = get_task(model_config.task)
    texts = [value for value in values if isinstance(value, str)]
    words: Iterator[TokenizedText | None] = repeat(None)
    if task.uses_word_tokenizer and sum(map(len, texts)) >= _MIN_BATCH_CHARACTERS:
        with defer_fork():  # numba holds a global lock while it loads a kernel.
            words = iter(tokenize_texts(texts, model_config.word_tokenizer, split_texts))
    for value in values:
        yield task.parse_text(value, model_config, next(words)) if isinstance(value, str) else value


def _read_tokens(value: Input, model_config: ModelConfig, is_tokenized: bool) -> TokenizedInput:
    if not isinstance(value, list):
        check_container(value, _EXPECTED_TEXT)
    task = get_task(model_config.task)
    try:
        items = task.normalize_items(list(value))  # type: ignore[arg-type]
        sentences = _group_sentences(items, model_config)
    except TypeError:
        raise SeqtagError(f"{_EXPECTED_TEXT}, not {value!r:.80}.") from None
    tokens = list(chain.from_iterable(sentences))
    try:
        text = " ".join(tokens)
    except TypeError:
        index = next(index for index, token in enumerate(tokens) if not isinstance(token, str))
        raise SeqtagError(f"{_EXPECTED_TEXT}, but the item at index {index} is {tokens[index]!r:.80}.") from None
    if tokens and not is_tokenized and task.has_plain_word_input(model_config):
        check_tokens(tokens, is_nested=not isinstance(items[0], str))
    ends = accumulate(len(token) + 1 for token in tokens)
    offsets = [(end - 1 - len(token), end - 1) for token, end in zip(tokens, ends, strict=True)]
    tokenized = TokenizedInput(text, list(map(str, tokens)) if model_config.features else tokens, offsets, sentences)
    task.validate_input(tokenized, model_config)
    return tokenized


def _group_sentences(items: list[Any], model_config: ModelConfig) -> list[list[str]]:
    """Return the non-empty sentences of `items`, which is either one sentence or a list of sentences."""
    is_nested = all(isinstance(item, list | tuple) for item in items)
    if not model_config.features:
        return [list(item) for item in items if item] if is_nested else [items]
    is_document = is_nested and all(isinstance(row, list | tuple) for item in items for row in item)
    sentences = items if is_document else [items]
    return [[_parse_feature_row(row, model_config) for row in rows] for rows in sentences if rows]


def _parse_feature_row(row: Any, model_config: ModelConfig) -> Token:
    if not isinstance(row, list | tuple) or len(row) != 1 + len(model_config.features):
        raise build_missing_features_error(model_config, f"{row!r:.60}")
    return Token.from_features(*map(str, row))
