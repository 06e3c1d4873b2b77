"""The input arrays of a word-level embedder. The features of each distinct word in a batch are computed once."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, repeat
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from seqtag.core.records import Passage, count_tokens
from seqtag.features.batches import Arrays
from seqtag.features.saved_files import read_json
from seqtag.features.static_vectors import StaticVectors
from seqtag.kernels.chunks import encode_code_points

UNKNOWN_ID = 0
SHAPE_COUNT = 8
_LOWER = 1
_UPPER = 2
_TITLE = 3
_MAX_CASELESS_CAPITAL_RATIO = 0.001
_MIN_KEYS_TO_SORT = 100
_MAX_NORMALIZED_LENGTH = 1000  # Normalization takes quadratic time on a run of combining marks.
_DIGIT = re.compile(r"\d")
_QUOTES = str.maketrans("‘’“”", "''\"\"")
_VOCABULARY_FILE = "vocabulary.json"


class Vocabulary(msgspec.Struct, frozen=True):
    """The words and characters that occur at least twice in training. Others map to, and so train, the unknown id.

    If the training text has almost no capitals, as in a transcript, `characters` has none, and all words are read in
    lower case. If `is_hashed`, `words` holds the hash of each word. The field names are keys in `vocabulary.json`.
    """

    words: list[str]
    characters: list[str]
    is_hashed: bool = False

    @classmethod
    def from_tokens(cls, tokens: Iterable[str]) -> "Vocabulary":
        """Build the vocabulary of a corpus.

        Args:
            tokens: All training tokens, with repetitions.
        """
        words: dict[str, int] = {}
        spellings = []
        shapes = [0] * SHAPE_COUNT
        for token, count in Counter(tokens).items():
            spelling, key, shape = _analyze_word(token)
            shapes[shape] += count
            words[key] = words.get(key, 0) + count
            spellings.append(spelling if count == 1 else spelling + spelling)
        text = "".join(spellings)
        is_caseless = shapes[_UPPER] + shapes[_TITLE] < _MAX_CASELESS_CAPITAL_RATIO * shapes[_LOWER]
        characters = Counter(text.lower() if is_caseless else text)
        return cls(_get_repeated_entries(words), _get_repeated_entries(characters))

    @property
    def is_caseless(self) -> bool:
        """Whether the training text has almost no capitals."""
        return not any(map(str.isupper, self.characters))

    def hash_words(self) -> "Vocabulary":
        """Return a vocabulary that gives the same ids, and from which the words cannot be read."""
        return self if self.is_hashed else Vocabulary(list(map(_hash_word, self.words)), self.characters, True)

    @classmethod
    def from_directory(cls, directory: Path) -> "Vocabulary":
        """Read the `vocabulary.json` in `directory`.

        Args:
            directory: The model directory.
        """
        return read_json(directory / _VOCABULARY_FILE, cls)


class WordFeatures:
    """Converts passages to arrays.

    `lengths` has shape (sentence_count,). `words` and `repeats` have shape (token_count,): `words` indexes the distinct
    words, and `repeats` is equal for all occurrences of a word in one passage, ignoring case. `word_ids`, `shapes`,
    `character_counts` and `vector_counts` have shape (distinct_word_count,). `characters` and `vector_rows` are the
    concatenated character ids and vector table rows of the distinct words.
    """

    batch_size = 8192
    """The inference batch size, in tokens."""

    def __init__(self, vocabulary: Vocabulary, vectors: StaticVectors | None) -> None:
        self.vocabulary = vocabulary
        self.vectors = vectors
        self._word_ids = {word: index for index, word in enumerate(vocabulary.words, UNKNOWN_ID + 1)}
        self._is_caseless = vocabulary.is_caseless
        code_points = [ord(character) for character in vocabulary.characters]
        self._character_ids = np.full(max(code_points, default=0) + 2, UNKNOWN_ID)
        self._character_ids[code_points] = np.arange(len(code_points)) + UNKNOWN_ID + 1

    def iterate_pretrained_words(self) -> Iterator[str] | None:
        """Return the words of the pretrained vocabulary, most frequent first, or None if there is none."""
        return None if self.vectors is None else self.vectors.iterate_words()

    def replace_vocabulary(self, vocabulary: Vocabulary) -> "WordFeatures":
        """Return features with the same pretrained parts, and another vocabulary.

        Args:
            vocabulary: The new vocabulary.
        """
        return WordFeatures(vocabulary, self.vectors)

    def save_files(self, directory: Path) -> None:
        """Write the vocabulary, and the pretrained vectors if there are any.

        Args:
            directory: The model directory.
        """
        (directory / _VOCABULARY_FILE).write_bytes(msgspec.json.encode(self.vocabulary))
        if self.vectors is not None:
            self.vectors.save_files(directory)

    def measure_passage(self, passage: Passage) -> int:
        """Return the size of `passage` for batching: its number of tokens.

        Args:
            passage: Sentences of words that the model reads together.
        """
        return count_tokens(passage)

    def __call__(self, passages: Sequence[Passage]) -> Arrays:
        sentences = [sentence for passage in passages for sentence in passage]
        word_indices: dict[str, int] = {}
        words = np.array(
            [word_indices.setdefault(word, len(word_indices)) for sentence in sentences for word in sentence]
        )
        arrays, keys = self.featurize_words(list(word_indices))
        key_ids = {key: key_id for key_id, key in enumerate(keys)}
        repeats = compute_repeat_ids(np.array([key_ids[key] for key in keys])[words], list(map(count_tokens, passages)))
        return arrays | {"lengths": np.array(list(map(len, sentences))), "repeats": repeats, "words": words}

    def featurize_words(self, words: Sequence[str], *, use_cache: bool = True) -> tuple[Arrays, Sequence[str]]:
        """Return the arrays that are indexed by distinct word, and each word's case-insensitive vocabulary key.

        Args:
            words: Distinct words, at least one.
            use_cache: Whether the words are likely to be featurized again. A caller with a word cache sets it to false.
        """
        words = [word.lower() for word in words] if self._is_caseless else words
        if use_cache:
            analyses = [_analyze_word_cached(word) if len(word) < 50 else _analyze_word(word) for word in words]
        else:
            analyses = list(map(_analyze_word, words))
        spellings, keys, shapes = zip(*analyses, strict=True)
        entries = map(_hash_word, keys) if self.vocabulary.is_hashed else keys
        arrays: Arrays = {
            "word_ids": np.fromiter(map(self._word_ids.get, entries, repeat(UNKNOWN_ID)), np.int64),
            "shapes": np.fromiter(shapes, np.int64),
            "characters": self._character_ids.take(encode_code_points("".join(spellings)), mode="clip"),
            "character_counts": np.fromiter(map(len, spellings), np.int64),
        }
        if self.vectors is not None:
            rows = self.vectors.find_vector_rows(spellings, use_cache=use_cache)
            arrays["vector_rows"] = np.fromiter(chain.from_iterable(rows), np.int64)
            arrays["vector_counts"] = np.fromiter(map(len, rows), np.int64)
        return arrays, keys


def _get_repeated_entries(counts: Mapping[str, int]) -> list[str]:
    return sorted(entry for entry, count in counts.items() if count > 1)


def _hash_word(word: str) -> str:
    return hashlib.blake2b(word.encode(), digest_size=8).hexdigest()


def compute_repeat_ids(keys: NDArray[np.int64], passage_sizes: Sequence[int]) -> NDArray[np.intp]:
    """Return an id per token, equal for the tokens that have the same key in the same passage.

    Args:
        keys: The key id of each token, with shape (token_count,).
        passage_sizes: The number of tokens in each passage.
    """
    if len(keys) < _MIN_KEYS_TO_SORT and len(passage_sizes) == 1:
        key_ids: dict[int, int] = {}
        return np.array([key_ids.setdefault(key, len(key_ids)) for key in keys.tolist()])
    return np.unique(
        keys * len(passage_sizes) + np.arange(len(passage_sizes)).repeat(passage_sizes), return_inverse=True
    )[1]


def normalize_spelling(word: str) -> str:
    """Return the form of `word` that features are computed from. Predictions always quote the original text.

    Args:
        word: One token.
    """
    if word.isascii():
        return word
    word = word.encode(errors="replace").decode().translate(_QUOTES)
    return unicodedata.normalize("NFC", word) if len(word) <= _MAX_NORMALIZED_LENGTH else word


def _analyze_word(word: str) -> tuple[str, str, int]:
    """Return the normalized spelling of `word`, its vocabulary key, and its shape id (case and digits)."""
    spelling = word if word.isascii() else normalize_spelling(word)
    key, digit_count = (spelling.lower(), 0) if spelling.isalpha() else _DIGIT.subn("0", spelling.lower())
    case = _LOWER if spelling.islower() else _UPPER if spelling.isupper() else _TITLE if spelling[:1].isupper() else 0
    return spelling, key, case + 4 * bool(digit_count)


_analyze_word_cached = lru_cache(maxsize=30_000)(_analyze_word)
