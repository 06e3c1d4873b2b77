"""Labelling sequences of numeric vectors. Each time step is one token: its numbers, comma-separated."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, cast

from typing_extensions import override

from seqtag.data.numbers import format_steps, parse_steps
from seqtag.tasks.base import Task
from seqtag.tasks.tokenized_input import TokenizedInput
from seqtag.text.tokenization import TokenizedText

if TYPE_CHECKING:
    from seqtag.models.config import ModelConfig
    from seqtag.models.embedders.config import NumbersConfig

_STEP_PATTERN = re.compile(r"[^\s,]+(?:\s*,\s*[^\s,]+)*")


@dataclass(frozen=True)
class NumericTask(Task):
    """Labels each time step of a numeric sequence."""

    is_numeric: bool = True
    uses_word_tokenizer = False

    @override
    def _tokenize_text(self, text: str, model_config: ModelConfig, words: TokenizedText | None) -> TokenizedInput:
        return TokenizedInput.from_offsets(text, [step.span() for step in _STEP_PATTERN.finditer(text)])

    @override
    def validate_input(self, tokenized: TokenizedInput, model_config: ModelConfig) -> None:
        super().validate_input(tokenized, model_config)
        if tokenized.tokens:
            parse_steps(tokenized.tokens, _get_input_dim(model_config))

    @override
    def normalize_items(self, items: list[Any]) -> list[Any]:
        return items if items and isinstance(items[0], str) else format_steps(items)

    @override
    def convert_columns(self, columns: Sequence[Sequence[str]], model_config: ModelConfig) -> Sequence[Any]:
        # A row may end with a label, so only its first `input_dim` numbers are read.
        input_dim = _get_input_dim(model_config)
        return [",".join(",".join(row).split(",")[:input_dim]) for row in zip(*columns, strict=True)]

    @override
    def has_plain_word_input(self, model_config: ModelConfig) -> bool:
        return False

    @override
    def get_placeholder_token(self, model_config: ModelConfig) -> str:
        return ",".join("0" * _get_input_dim(model_config))

    @override
    def should_filter_unseen_marks(self, seen_marks: frozenset[str]) -> bool:
        return False


def _get_input_dim(model_config: ModelConfig) -> int:
    # Config validation pairs a numeric task with embedder=numbers.
    return cast("NumbersConfig", model_config.embedder).dim
