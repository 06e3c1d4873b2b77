"""Tables of tokens, which all formats with tags become."""

import re
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import chain

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.data.config import Column

DOCUMENT_START = "-DOCSTART-"
_COUNTED_SENTENCE_COUNT = 1000
_INDEX = re.compile(r"-?\d{1,9}")


@dataclass(slots=True)
class SentenceBlock:
    """The columns of one sentence.

    Attributes:
        columns: The cells of each column.
        line: The line number of the first row.
        document: The number of document markers before the sentence.
        lines: The line number of each row; one number if all rows share it; empty if the rows are consecutive.
        intent: The value of the sentence's `# intent = NAME` comment, if it has one.
    """

    columns: list[tuple[str, ...]]
    line: int
    document: int
    lines: Sequence[int] = ()
    intent: str | None = None

    @classmethod
    def from_rows(
        cls, rows: Sequence[Sequence[str]], line: int, document: int, lines: Sequence[int] = ()
    ) -> "SentenceBlock":
        """Transpose rows into a block, interning the cells.

        Args:
            rows: The cells of each token.
            line: The line number of the first row.
            document: The document number.
            lines: The line number of each row, as in the attribute.
        """
        return cls([tuple(map(sys.intern, column)) for column in zip(*rows, strict=True)], line, document, lines)

    @property
    def token_lines(self) -> Sequence[int]:
        """The line number of each row. It is empty if all rows are on `line`."""
        if not self.lines:
            return range(self.line, self.line + len(self.columns[0]))
        return self.lines if len(self.lines) > 1 else ()

    def get_line_number(self, row: int) -> int:
        """Return the line number of a row.

        Args:
            row: The index of the row in the sentence.
        """
        return lines[row] if (lines := self.token_lines) else self.line


@dataclass(frozen=True)
class Table:
    """Sentences whose rows all have the same width.

    Attributes:
        source: The name of the input.
        blocks: The sentences.
        names: The column names, if there is a header.
        unread: Descriptions of the input's content that is in no column.
        distinct_rows: Every distinct row, if the reader adds them, so that `count_cells` need not scan all rows.
    """

    source: str
    blocks: list[SentenceBlock] = field(repr=False)
    names: Sequence[str] = ()
    unread: Sequence[str] = ()
    distinct_rows: list[list[str]] = field(default_factory=list, init=False, repr=False, compare=False)
    _columns: dict[int, list[tuple[str, ...]]] = field(default_factory=dict, init=False, repr=False, compare=False)
    _cell_counts: dict[int, Counter[str]] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not self.blocks:
            raise SeqtagError(f"{self.source} holds no sentences.")

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.blocks[0].columns)

    def get_column_index(self, column: Column) -> int:
        """Return the non-negative index of a column, or raise a `SeqtagError` if it does not exist.

        Args:
            column: A name, or an index, which may be negative.
        """
        if isinstance(column, str):
            if (index := find_column_index(column, self.names)) is None:
                hint = (
                    suggest_choice(column, self.names)
                    if self.names
                    else "It has no header, so give a zero-based index."
                )
                raise SeqtagError(f"{self.source} has no column {column!r}. {hint}")
            return index
        if not -self.width <= column < self.width:
            raise SeqtagError(f"{self.source} has {self.width} columns, so no column {column} (the first is 0).")
        return column % self.width

    def get_column_indices(self, columns: Column) -> list[int]:
        """Return the index of one column, or of several that are joined by `+`, as in `2+3`.

        Args:
            columns: A name or an index, or several of them in one string.
        """
        if isinstance(columns, int) or "+" not in columns or columns in self.names:
            return [self.get_column_index(columns)]
        parts = columns.split("+")
        return [self.get_column_index(int(part) if _INDEX.fullmatch(part) else part) for part in parts]

    def get_column_name(self, index: int) -> str:
        """Return a column's quoted name or, if it has none, its index.

        Args:
            index: The non-negative index of the column.
        """
        return repr(self.names[index]) if self.names and self.names[index] else str(index)

    def describe_column(self, index: int) -> str:
        """Return a column's name and its most frequent values, for messages.

        Args:
            index: The non-negative index of the column.
        """
        values = ", ".join(value[:30] for value, _ in self.count_cells(index).most_common(4))
        return f"column {self.get_column_name(index)} ({values})"

    def count_cells(self, column: Column) -> Counter[str]:
        """Return every value of a whole column, with its frequency. The result is cached, and must not be changed.

        Counting is slower than collecting values, so a large table's frequencies come from evenly spaced sentences.
        A value that occurs only in other sentences counts once.

        Args:
            column: A name, or an index, which may be negative.
        """
        index = self.get_column_index(column)
        if index not in self._cell_counts:
            stride = len(self.blocks) // _COUNTED_SENTENCE_COUNT + 1
            counts = Counter(chain.from_iterable(block.columns[index] for block in self.blocks[::stride]))
            if stride > 1:
                values = {row[index] for row in self.distinct_rows} or set(chain.from_iterable(self.get_column(index)))
                counts.update(values.difference(counts))
            self._cell_counts[index] = counts
        return self._cell_counts[index]

    def find_cell(self, index: int, value: str) -> str:
        """Return the file and the line of the first cell with a value, for messages.

        Args:
            index: The index of the column.
            value: A value that the column has.
        """
        block = next(block for block in self.blocks if value in block.columns[index])
        return f"{self.source}:{block.get_line_number(block.columns[index].index(value))}"

    def map_column(self, index: int, replacements: Mapping[str, str]) -> "Table":
        """Return a copy in which the cells of one column are replaced.

        Args:
            index: The non-negative index of the column.
            replacements: The new value for each of its values.
        """
        blocks = []
        for block in self.blocks:
            columns = list(block.columns)
            columns[index] = tuple(map(replacements.__getitem__, columns[index]))
            blocks.append(replace(block, columns=columns))
        return replace(self, blocks=blocks)

    def get_column(self, column: Column) -> list[tuple[str, ...]]:
        """Return the cells of one column, by sentence. The result is cached, and must not be changed.

        Args:
            column: A name, or an index, which may be negative.
        """
        index = self.get_column_index(column)
        if index not in self._columns:
            self._columns[index] = [block.columns[index] for block in self.blocks]
        return self._columns[index]


def find_column_index(name: str, names: Sequence[str]) -> int | None:
    """Return the index of the first matching name, or None. Case, spaces and punctuation are ignored.

    Args:
        name: The name to find.
        names: The column names.
    """
    normalized_name = normalize_column_name(name)
    return next(
        (index for index, candidate in enumerate(names) if normalize_column_name(candidate) == normalized_name), None
    )


@lru_cache(maxsize=1024)
def normalize_column_name(name: str) -> str:
    """Return the letters and digits of a name, case-folded.

    Args:
        name: A column name.
    """
    return "".join(filter(str.isalnum, name.casefold()))


def split_row(line: str) -> list[str]:
    """Split a row at tabs if it has any, so that a token may contain a space, and otherwise at ASCII spaces.

    Args:
        line: One line of a column file.
    """
    if "\t" in line and "\t" in line.strip(" \t"):
        return [field for padded in line.split("\t") if (field := padded.strip(" "))]
    fields = line.strip(" \t").split(" ")
    return [field for field in fields if field] if "" in fields else fields


def format_sentence(*columns: Sequence[str]) -> str:
    """Return tab-separated rows, followed by a blank line.

    Args:
        columns: The cells of each column.
    """
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True)) + "\n"
