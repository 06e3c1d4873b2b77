"""The input and output types that all readers share."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document
from seqtag.data.config import Column, ColumnConfig, TaskReadOptions
from seqtag.data.formats.tag_columns import TagColumn
from seqtag.text.word_tokenizer import WordTokenizer


@dataclass(frozen=True)
class ReadRequest:
    """The options of one read.

    Attributes:
        task: The task's read options. With None, the data determines whether tags are span tags or per-token labels.
        column_config: The format, encoding and column options.
        labels: Known labels, which restore the case of tags that are written in lower case.
        word_tokenizer: Splits raw text. With None, it is fitted to the file.
        split_at_span_boundaries: Whether tokens are also split at span boundaries.
        role: Selects the tags of a file that has gold and predicted ones. `gold` rejects a file of predictions alone,
            and is the default with a `task`; `any` prefers gold tags.
        is_column_config_inherited: Whether the columns come from a model's training data, and not from options.
        is_scoring: Whether a file may have tags without tokens.
        is_paired: Whether a file must have both gold and predicted tags.
    """

    task: TaskReadOptions | None = None
    column_config: ColumnConfig = field(default_factory=ColumnConfig)
    labels: Sequence[str] = ()
    word_tokenizer: WordTokenizer | None = None
    split_at_span_boundaries: bool = False
    role: Literal["gold", "predicted", "any"] | None = None
    is_column_config_inherited: bool = False
    is_scoring: bool = False
    is_paired: bool = False

    @property
    def task_name(self) -> str:
        """The task's name, or an empty string with no task."""
        return "" if self.task is None else self.task.name

    @property
    def per_token(self) -> bool:
        """Whether the task has one label per token."""
        return self.task is not None and self.task.per_token

    @property
    def is_numeric(self) -> bool:
        """Whether the task's tokens are vectors of numbers."""
        return self.task is not None and self.task.is_numeric

    @property
    def reads_intents(self) -> bool:
        """Whether a reader sets the `intent` of its sentences and texts. Other tasks leave intents unread."""
        return self.task is None or self.task.has_intents

    @property
    def needs_gold(self) -> bool:
        """Whether unreviewed predictions are rejected."""
        return self.role == "gold" or (self.role is None and self.task is not None)

    @property
    def is_tag_column_explicit(self) -> bool:
        """Whether the user set the tag column for this input."""
        return self.column_config.tag_column is not None and not self.is_column_config_inherited


@dataclass(frozen=True)
class Annotations:
    """The result of one read.

    Attributes:
        source: The name of the input.
        format: The name of its format.
        scheme: The name of its tagging scheme.
        documents: The annotated documents.
        violation_lines: The line of the first tag that violates the scheme, for each sentence that has one.
        word_tokenizer: The word tokenizer that split the raw text, if there was any.
        unread_columns: The number of unnamed columns that were not read.
        unread: Descriptions of all other content that is not in `documents`.
        ignored_options: The `ColumnConfig` fields that had no effect on this input.
        tags: The tags as written, in a format that has tags.
        tag_column: The name or index of their column.
        columns: A description of the columns that were read, in a format that has columns.
    """

    source: str
    format: str
    scheme: str
    documents: list[Document] = field(repr=False)
    violation_lines: Sequence[int] = ()
    word_tokenizer: WordTokenizer | None = None
    unread_columns: int = 0
    unread: Sequence[str] = ()
    ignored_options: frozenset[str] = frozenset()
    tags: TagColumn | None = field(default=None, repr=False)
    tag_column: Column | None = None
    columns: str = ""


def build_unpaired_error(source: str) -> SeqtagError:
    """Return the error for an input with one set of tags, under `ReadRequest.is_paired`.

    Args:
        source: The name of the input, for messages.
    """
    return SeqtagError(
        f"{source} has one set of tags, but needs a token, a gold tag and a predicted tag. Name the columns with "
        "--tag-column and --predicted-column or, for two files, run: seqtag score GOLD PREDICTED"
    )
