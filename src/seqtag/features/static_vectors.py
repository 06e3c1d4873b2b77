"""Frozen vectors for any word, from a vector file or from a hub model's input table.

A word's vector is the mean of its rows in a table, or zeros if it has none.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from seqtag.core.errors import SeqtagError
from seqtag.features.saved_files import read_arrays, read_json
from seqtag.features.subwords import Subwords
from seqtag.features.tokenizer_backend import Ids
from seqtag.features.vector_files import read_vectors

_TABLE_FILE = "vectors.safetensors"
_COMPOUND_PARTS = re.compile(r"[^-/]+")


class WordVectors:
    """A table with one row per key. A missing word uses the row of another casing, or the rows of its parts."""

    _KEYS_FILE = "vector_keys.json"

    def __init__(self, keys: list[str], table: NDArray[np.float16]) -> None:
        if len(keys) != len(table):
            raise SeqtagError(f"{self._KEYS_FILE} has {len(keys)} keys for {len(table)} vectors.")
        self.keys = keys
        self.table = table
        self._row_indices = dict(zip(reversed(keys), range(len(keys) - 1, -1, -1), strict=True))

    @classmethod
    def from_file(cls, path: Path, encoding: str | None = None) -> "WordVectors":
        """Read a vector file. The vectors are normalized, centered, normalized again and stored as float16.

        Args:
            path: A GloVe, word2vec or fastText `.vec` file.
            encoding: The encoding of a text file, or None for the default.
        """
        keys = []
        chunks = []
        for chunk_keys, vectors in read_vectors(path, encoding):
            is_finite = np.isfinite(vectors).all(axis=1)
            if not is_finite.all():
                raise SeqtagError(f"{path}: the vector of {chunk_keys[is_finite.argmin()]!r} is not finite.")
            keys += chunk_keys
            chunks.append(_normalize_rows(vectors).astype(np.float16))
        if not keys:
            raise SeqtagError(f"{path} holds no vectors.")
        mean = sum(chunk.sum(axis=0, dtype=np.float32) for chunk in chunks) / len(keys)
        table = np.empty((len(keys), chunks[0].shape[1]), np.float16)
        end = len(table)
        while chunks:  # Each chunk is freed once copied, so that the vectors are never in memory twice.
            chunk = chunks.pop()
            table[end - len(chunk) : end] = _normalize_rows(chunk - mean)
            end -= len(chunk)
        return cls(keys, table)

    @classmethod
    def from_directory(cls, directory: Path) -> "WordVectors":
        """Read the keys and the table that `save_files` wrote.

        Args:
            directory: The model directory.
        """
        keys = read_json(directory / cls._KEYS_FILE, list[str])
        return cls(keys, read_arrays(directory / _TABLE_FILE)["table"])

    def save_files(self, directory: Path) -> None:
        """Write the keys and the table.

        Args:
            directory: The model directory.
        """
        (directory / self._KEYS_FILE).write_bytes(msgspec.json.encode(self.keys))
        save_file({"table": self.table}, directory / _TABLE_FILE)

    def find_vector_rows(self, words: Sequence[str], *, use_cache: bool = True) -> list[Ids]:
        """Return the table row indices of each word. They are empty for a word that has no vector.

        Args:
            words: The words to look up.
            use_cache: Has no effect, because the table of keys needs no cache.
        """
        return [
            self._find_row(word) or tuple(chain(*map(self._find_row, _COMPOUND_PARTS.findall(word)))) for word in words
        ]

    def iterate_words(self) -> Iterator[str]:
        """Yield the keys that are words, in the file's order, which is usually by descending frequency."""
        return filter(str.isalpha, self.keys)

    def _find_row(self, word: str) -> Ids:
        for spelling in (word, word.lower(), word.title()):
            if spelling in self._row_indices:
                return (self._row_indices[spelling],)
        return ()


class SubwordVectors:
    """A table with one row per subword."""

    def __init__(self, subwords: Subwords, table: NDArray[np.float16]) -> None:
        subwords.check_vocabulary_size(len(table))
        self.subwords = subwords
        self.table = table

    @classmethod
    def from_table(cls, subwords: Subwords, table: NDArray[np.float32], dim: int) -> "SubwordVectors":
        """Project a model's input embeddings onto their principal components, and normalize each row.

        Args:
            subwords: The model's tokenizer.
            table: The input embeddings, with shape (vocabulary_size, embedding_dim).
            dim: The number of principal components to keep.
        """
        centered = table - table.mean(axis=0)
        components = np.linalg.eigh(centered.T @ centered)[1][:, ::-1][:, :dim]
        return cls(subwords, _normalize_rows(centered @ components).astype(np.float16))

    @classmethod
    def from_directory(cls, directory: Path, *, legacy: bool) -> "SubwordVectors":
        """Read the tokenizer and the table that `save_files` wrote.

        Args:
            directory: The model directory.
            legacy: Whether the model has format 1 or 2.
        """
        return cls(Subwords.from_directory(directory, legacy=legacy), read_arrays(directory / _TABLE_FILE)["table"])

    def save_files(self, directory: Path) -> None:
        """Write the tokenizer and the table.

        Args:
            directory: The model directory.
        """
        self.subwords.save_files(directory)
        save_file({"table": self.table}, directory / _TABLE_FILE)

    def find_vector_rows(self, words: Sequence[str], *, use_cache: bool = True) -> list[Ids]:
        """Return the table row indices of each word: its subword ids.

        Args:
            words: The words to look up.
            use_cache: Whether the words are likely to be looked up again.
        """
        encode_words = self.subwords if use_cache else self.subwords.encode_words
        ids = encode_words([" " + word for word in words])
        return list(map(self.subwords.strip_space, ids)) if self.subwords.space_ids else ids

    def iterate_words(self) -> Iterator[str]:
        """Yield the subwords that are complete words, by id, which is roughly by descending frequency."""
        return self.subwords.iterate_words()


StaticVectors = WordVectors | SubwordVectors


def _normalize_rows(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    scaled: NDArray[np.float32] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(min=1e-12)
    return scaled
