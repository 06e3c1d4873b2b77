"""The arrays that a transformer reads."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
import regex

from seqtag.core.records import Passage
from seqtag.features.batches import Arrays
from seqtag.features.saved_files import read_json
from seqtag.features.subwords import Subwords
from seqtag.features.tokenizer_backend import Ids
from seqtag.features.windows import iterate_windows
from seqtag.features.word_features import normalize_spelling
from seqtag.text.segmentation import UNSPACED

_SPECIAL_TOKENS_FILE = "subword_frame.json"
_UNSPACED_WORD = regex.compile(rf" ?[{UNSPACED}\u3001-\u303f\uff01-\uff65]")


class SpecialTokenConfig(msgspec.Struct, frozen=True):
    """The input format of a transformer. The field names are keys in `subword_frame.json`.

    Attributes:
        opening: The special token ids before the text.
        closing: The special token ids after the text.
        unknown: The id of the unknown token.
        padding: The id of the padding token.
        longest: The maximum number of ids in a row, special tokens included.
    """

    opening: list[int]
    closing: list[int]
    unknown: int
    padding: int
    longest: int


class SubwordFeatures:
    """Converts passages to arrays. A passage is one row of ids, or several overlapping rows if it is long.

    `input_ids` and `attention_mask` have shape (row_count, width). `subwords` (subword_count,) has the index of each
    subword in the flattened rows, and `subword_counts` (word_count,) the number of subwords of each word. A piece that
    is only a space belongs to no word. `lengths` (sentence_count,) has the number of words of each sentence.
    """

    batch_size = 1024
    """The inference batch size, in subwords. Larger activations exceed the CPU cache and cause page faults."""

    def __init__(self, subwords: Subwords, special_tokens: SpecialTokenConfig, *, recase: bool) -> None:
        self.subwords = subwords
        self.special_tokens = special_tokens
        self.recase = recase

    @classmethod
    def from_directory(cls, directory: Path, *, recase: bool, legacy: bool) -> "SubwordFeatures":
        """Read the tokenizer and the special tokens that `save_files` wrote.

        Args:
            directory: The model directory.
            recase: Whether an upper-case word is read in title case where that gives fewer subwords.
            legacy: Whether the model has format 1 or 2.
        """
        return cls(
            Subwords.from_directory(directory, legacy=legacy),
            read_json(directory / _SPECIAL_TOKENS_FILE, SpecialTokenConfig),
            recase=recase,
        )

    def save_files(self, directory: Path) -> None:
        """Write the tokenizer and the special tokens.

        Args:
            directory: The model directory.
        """
        self.subwords.save_files(directory)
        (directory / _SPECIAL_TOKENS_FILE).write_bytes(msgspec.json.encode(self.special_tokens))

    def measure_passage(self, passage: Passage) -> int:
        """Return the size of `passage` for batching: its number of subwords and special tokens.

        Args:
            passage: Sentences of words that the model reads together.
        """
        return (
            sum(map(len, self._encode_words(passage)))
            + len(self.special_tokens.opening)
            + len(self.special_tokens.closing)
        )

    def __call__(self, passages: Sequence[Passage], max_word_length: int | None = None) -> Arrays:
        """Return the arrays. A word with more than `max_word_length` subwords is read by its first and last ones."""
        special_tokens = self.special_tokens
        window_size = special_tokens.longest - len(special_tokens.opening) - len(special_tokens.closing)
        rows: list[list[int]] = []
        kept_ranges: list[range] = []
        subword_counts: list[int] = []
        space_indices: list[int] = []
        subword_count = 0
        for passage in passages:
            ids_by_word = self._encode_words(passage)
            if max_word_length is not None:
                half = max_word_length // 2
                ids_by_word = [ids[:half] + ids[-half:] if len(ids) > max_word_length else ids for ids in ids_by_word]
            for word_ids in ids_by_word:
                subword_counts.append(len(self.subwords.strip_space(word_ids)))
                if subword_counts[-1] < len(word_ids):
                    space_indices.append(subword_count)
                subword_count += len(word_ids)
            ids = list(chain.from_iterable(ids_by_word))
            for window, kept_slice in iterate_windows(len(ids), window_size, window_size // 8):
                rows.append([*special_tokens.opening, *ids[window], *special_tokens.closing])
                kept_ranges.append(range(len(special_tokens.opening), special_tokens.longest)[kept_slice])
        row_lengths = np.array([len(row) for row in rows])
        lengths = np.array([len(sentence) for passage in passages for sentence in passage])
        width = int(row_lengths.max())
        positions = np.array([row * width + index for row, indices in enumerate(kept_ranges) for index in indices])
        return {
            "input_ids": np.array([row + [special_tokens.padding] * (width - len(row)) for row in rows]),
            "attention_mask": (np.arange(width) < row_lengths[:, None]).astype(np.int64),
            "subwords": np.delete(positions, space_indices),
            "subword_counts": np.array(subword_counts),
            "lengths": lengths,
        }

    def _encode_words(self, passage: Passage) -> list[Ids]:
        words = [" " + normalize_spelling(word) for word in chain.from_iterable(passage)]
        words[0] = words[0][1:]
        # Running text in these scripts has no spaces, so the encoder must not receive any.
        unspaced_indices = [
            index
            for index, word in enumerate(words)
            if not word.isascii() and not self.subwords.legacy and _UNSPACED_WORD.match(word)
        ]
        for index in unspaced_indices:
            words[index] = words[index].removeprefix(" ")
        ids_by_word = self.subwords(words)
        for index in unspaced_indices:
            ids_by_word[index] = self.subwords.strip_space(ids_by_word[index])
        # A cased vocabulary splits a headline's `JAPAN` into many subwords, but has `Japan` as one.
        uppercase_indices = [index for index, word in enumerate(words) if self.recase and word.isupper()]
        title_case_ids = self.subwords([words[index].title() for index in uppercase_indices])
        for index, ids in zip(uppercase_indices, title_case_ids, strict=True):
            ids_by_word[index] = min(ids_by_word[index], ids, key=len)
        # A word that yields no subword still needs a vector.
        return [ids or (self.special_tokens.unknown,) for ids in ids_by_word]
