"""Words to subword ids."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress, filterfalse
from operator import not_
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.features.tokenizer_backend import Ids, TokenizerBackend

TOKENIZER_FILE = "tokenizer.json"
_MAX_CACHED_WORDS = 30_000
_MAX_CACHED_LENGTH = 50
_MAX_PLAIN_LENGTH = 100
_PLAIN_WORD = re.compile(f" ?[A-Za-z0-9]{{1,{_MAX_PLAIN_LENGTH}}}")
_SPACE_PIECES = ("▁", "Ġ")  # A space in SentencePiece, and in a byte-level BPE


class Subwords:
    """A subword tokenizer that caches the ids of each distinct word.

    Pass each word with its leading space: a byte-level BPE then returns the same ids as in running text.
    """

    def __init__(self, definition: bytes, legacy: bool = False) -> None:
        """Build the tokenizer.

        Args:
            definition: The content of a `tokenizer.json`.
            legacy: Whether to return the ids that models of formats 1 and 2 were trained on.
        """
        self.definition = definition
        self.legacy = legacy
        config = msgspec.json.decode(definition, type=dict[str, Any])
        self.backend = TokenizerBackend(config)
        # Only WordPiece has this key, and only it always gives one id for a word that is in its vocabulary.
        has_fast_path = legacy or config["model"].get("max_input_chars_per_word", 0) >= _MAX_PLAIN_LENGTH
        self._normalize_plain_word = _get_plain_word_normalizer(config) if has_fast_path else None
        self.space_ids = set() if legacy else set(map(self.backend.token_to_id, _SPACE_PIECES)) - {None}
        self._special_ids = {token["content"]: token["id"] for token in config.get("added_tokens", [])}
        self._cache: dict[str, Ids] = {}

    def __reduce__(self) -> tuple[type["Subwords"], tuple[bytes, bool]]:
        return Subwords, (self.definition, self.legacy)

    @classmethod
    def from_directory(cls, directory: Path, *, legacy: bool = False) -> "Subwords":
        """Read the `tokenizer.json` in `directory`.

        Args:
            directory: The model directory.
            legacy: Whether the model has format 1 or 2.
        """
        try:
            return cls((directory / TOKENIZER_FILE).read_bytes(), legacy)
        except Exception as error:  # The only type that version 0 of the library raises.
            raise SeqtagError(f"{directory / TOKENIZER_FILE} is not readable: {error}.") from None

    def save_files(self, directory: Path) -> None:
        """Write the tokenizer's definition as `tokenizer.json`.

        Args:
            directory: The model directory.
        """
        # On one line, because git may convert line ends, which would change the checksum.
        (directory / TOKENIZER_FILE).write_bytes(msgspec.json.format(self.definition, indent=-1))

    def check_vocabulary_size(self, row_count: int) -> None:
        """Raise SeqtagError if the tokenizer has more subwords than the embedding table has rows.

        Args:
            row_count: The number of rows in the embedding table.
        """
        if self.backend.vocabulary_size > row_count:
            raise SeqtagError(f"The tokenizer has {self.backend.vocabulary_size} subwords for {row_count} vectors.")

    def find_special_id(self, token: str) -> int | None:
        """Return the id of a special token, or None if the tokenizer does not have it.

        Args:
            token: Its text, such as `[CLS]`.
        """
        return self._special_ids.get(token)

    def iterate_words(self) -> Iterator[str]:
        """Yield the subwords that are complete words, by id, which is roughly by descending frequency."""
        for index in range(self.backend.vocabulary_size):
            word = (self.backend.id_to_token(index) or "").lstrip("".join(_SPACE_PIECES))
            if word.isalpha() and self.strip_space(self([f" {word}"])[0]) == (index,):
                yield word

    def strip_space(self, ids: Ids) -> Ids:
        """Return a word's `ids` without a first piece that is only the space before the word.

        Args:
            ids: The subword ids of one word.
        """
        return ids[1:] if len(ids) > 1 and ids[0] in self.space_ids else ids

    def __call__(self, words: Sequence[str]) -> list[Ids]:
        # A full cache is replaced, not cleared, because another thread may be reading it.
        cache = self._cache = self._cache if len(self._cache) < _MAX_CACHED_WORDS else {}
        new_words = list(dict.fromkeys(filterfalse(cache.__contains__, words)))
        new_ids = dict(zip(new_words, self.encode_words(new_words), strict=True))
        cache.update((word, ids) for word, ids in new_ids.items() if len(word) <= _MAX_CACHED_LENGTH)
        return [new_ids[word] if word in new_ids else cache[word] for word in words]

    def encode_words(self, words: Sequence[str]) -> list[Ids]:
        """Return the ids of each word, without the cache.

        Args:
            words: Words, each with its leading space.
        """
        if (normalize := self._normalize_plain_word) is None:
            return self.backend.encode_words(words)
        is_plain = list(map(_PLAIN_WORD.fullmatch, words))
        plain_words = normalize(" ".join(compress(words, is_plain))).split()
        plain_ids = iter(
            [
                self.backend.encode_normalized_word(word) if word_id is None else (word_id,)
                for word, word_id in zip(plain_words, map(self.backend.token_to_id, plain_words), strict=True)
            ]
        )
        if len(plain_words) == len(words):
            return list(plain_ids)
        other_ids = iter(self.backend.encode_words(list(compress(words, map(not_, is_plain)))))
        return [next(plain_ids if match else other_ids) for match in is_plain]


def _get_plain_word_normalizer(config: dict[str, Any]) -> Callable[[str], str] | None:
    """Return a function equal to BERT's pipeline on ASCII letters and digits, or None for any other pipeline.

    It encodes such a word five times faster than the full pipeline.
    """
    normalizer = config.get("normalizer") or {}
    pre_tokenizer = config.get("pre_tokenizer") or {}
    is_bert = normalizer.get("type") == "BertNormalizer" and pre_tokenizer.get("type") == "BertPreTokenizer"
    if not is_bert or not all(token["special"] for token in config.get("added_tokens", [])):
        return None
    return str.lower if normalizer["lowercase"] else str
