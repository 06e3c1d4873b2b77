"""Validated configuration: which data to read, and how."""

from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec

from seqtag.text.marks import DEFAULT_MARKS, MARKS, PERIOD

Positive = Annotated[int, msgspec.Meta(ge=1)]
Count = Annotated[int, msgspec.Meta(ge=0)]
Rate = Annotated[float, msgspec.Meta(ge=0, lt=1)]
Column = int | str
"""A zero-based index, or a name in a header or a record."""

DEFAULT_UNKNOWN_TAG = "?"
DEFAULT_HOLDOUT = 0.1


class ConfigSection(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """An immutable group of configuration values, from `conf/` or from a model directory."""


class TaskConfig(ConfigSection, frozen=True):
    """The `task` group. The `kind` `slots` adds a metric; `marks` and `ends` read one stream of words."""

    name: str
    per_token: bool
    column: Count | None
    kind: Literal["tags", "slots", "marks", "ends", "numbers"] = "tags"
    sample: str = "english"
    marks: tuple[str, ...] = DEFAULT_MARKS

    def __post_init__(self) -> None:
        if PERIOD not in self.marks or not set(self.marks) <= set(MARKS):
            raise ValueError(f"task.marks must list {PERIOD}, and can list any of {', '.join(MARKS)}")


@dataclass(frozen=True)
class TaskReadOptions:
    """The properties of a task that readers use.

    Attributes:
        name: The task's name, which selects the usual names of its tag column.
        per_token: Whether each token has one label, in place of span tags.
        column: The default index of the tag column. None is the last.
        sample: The name of the bundled sample.
        is_numeric: Whether each token is a vector of numbers.
        mark_labels: For a task on a stream of words, the label that each punctuation mark gives the word before it.
        has_intents: Whether a sentence is an utterance, which may have an intent.
    """

    name: str
    per_token: bool
    column: int | None = None
    sample: str = "english"
    is_numeric: bool = False
    mark_labels: tuple[tuple[str, str], ...] = ()
    has_intents: bool = False

    @property
    def is_stream(self) -> bool:
        """Whether a file is one stream of words, with no sentences."""
        return bool(self.mark_labels)


class ColumnConfig(ConfigSection, frozen=True):
    """The options that select the format, the encoding and the columns of an input."""

    token_column: Column = 0
    tag_column: Column | None = None
    encoding: str | None = None
    format: str | None = None
    feature_columns: tuple[Column, ...] = ()
    tag_names: tuple[str, ...] = ()
    unknown_tag: str | None = None

    def with_columns(self, token: Column, tag: Column | None, features: tuple[Column, ...]) -> "ColumnConfig":
        """Return a copy with other columns.

        Args:
            token: The token column.
            tag: The tag column, or None for the task's default.
            features: The feature columns.
        """
        return msgspec.structs.replace(self, token_column=token, tag_column=tag, feature_columns=features)

    def get_unknown_tag(self, *, per_token: bool) -> str | None:
        """Return the tag that marks an unannotated token, or None if there is none.

        Args:
            per_token: Whether the task has one label per token. `?` is a plausible label there, so there is no default.
        """
        return self.unknown_tag or (None if per_token else DEFAULT_UNKNOWN_TAG)


class DataConfig(ColumnConfig, frozen=True):
    """The `data` group: the source of each split, and the column options that apply to all of them."""

    dir: str | None = None
    train: str | tuple[str, ...] | None = None
    dev: str | None = None
    test: str | tuple[str, ...] | None = None
    unlabelled: str | tuple[str, ...] | None = None
    dataset: str | None = None
    subset: str | None = None
    holdout: Rate = DEFAULT_HOLDOUT
    fold: Count | None = None
    fold_count: Annotated[int, msgspec.Meta(ge=2)] = 5

    @property
    def column_config(self) -> ColumnConfig:
        """The column options alone."""
        return ColumnConfig(*(getattr(self, name) for name in ColumnConfig.__struct_fields__))

    @property
    def has_only_text(self) -> bool:
        """Whether `unlabelled` is the only configured source of training data."""
        return bool(self.unlabelled) and self.dir is self.train is self.dataset is None

    @property
    def uses_sample(self) -> bool:
        """Whether no data source is set, so that the bundled sample is used."""
        return self.dir is self.train is self.dev is self.test is self.dataset is None
