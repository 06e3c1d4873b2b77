"""The `tokenizers` library behind one interface.

A plain install has version 1, and `transformers` requires version 0. Their APIs differ, and version 0 cannot read
the JSON that version 1 writes, so a tokenizer is always saved as the JSON that it was built from.
"""

from collections.abc import Sequence
from typing import Any

import msgspec
from tokenizers import Tokenizer

Ids = tuple[int, ...]
"""A tuple, because the garbage collector would keep scanning a cache of lists."""

_MIN_BATCH_WORDS = 16  # A batch wakes the library's threads, which takes longer than encoding a few words.


class TokenizerBackend:
    """Encodes text without padding, truncation or special tokens. A word that equals a special token is text."""

    def __init__(self, config: dict[str, Any]) -> None:
        """Build the library's tokenizer.

        Args:
            config: The content of a `tokenizer.json`.
        """
        config = {**_hide_special_pieces(config), "padding": None, "truncation": None}
        tokenizer: Any = Tokenizer.from_str(msgspec.json.encode(config).decode())
        self._is_compiled = hasattr(tokenizer, "compile")
        self._options = {"add_special_tokens": False}
        if self._is_compiled:
            tokenizer = tokenizer.compile()
            self._options["encode_special_tokens"] = True
        else:
            tokenizer.encode_special_tokens = True
        self._tokenizer = tokenizer
        self.vocabulary_size: int = tokenizer.get_vocab_size()
        self.token_to_id = tokenizer.token_to_id
        self.id_to_token = tokenizer.id_to_token

    def encode_words(self, words: Sequence[str]) -> list[Ids]:
        """Return the ids of each of `words`, from the full pipeline.

        Args:
            words: The strings to encode, each on its own.
        """
        if self._is_compiled or len(words) < _MIN_BATCH_WORDS:
            encodings = [self._tokenizer.encode(word, **self._options) for word in words]
        else:
            encodings = self._tokenizer.encode_batch_fast(words, **self._options)
        return [tuple(encoding.ids) for encoding in encodings]

    def encode_normalized_word(self, word: str) -> Ids:
        """Return the ids of a `word` that the normalizer and the pre-tokenizer would leave unchanged.

        Args:
            word: One normalized word, without a leading space.
        """
        if self._is_compiled:
            return tuple(self._tokenizer.encode(word, **self._options).ids)
        return tuple([piece.id for piece in self._tokenizer.model.tokenize(word)])


def _hide_special_pieces(config: dict[str, Any]) -> dict[str, Any]:
    """Return `config` with the special tokens of a unigram model renamed, so that they never match text.

    A unigram model has its special tokens as ordinary pieces. No piece matches once it starts with a space, because
    SentencePiece replaces every space in the text.
    """
    model = config["model"]
    if not isinstance(model["vocab"], list):
        return config
    added_tokens = config.get("added_tokens", [])
    hidden_names = {token["content"]: " " + token["content"] for token in added_tokens if token["special"]}
    vocabulary = [(hidden_names.get(piece, piece), score) for piece, score in model["vocab"]]
    added_tokens = [
        {**token, "content": hidden_names.get(token["content"], token["content"])} for token in added_tokens
    ]
    return {**config, "model": {**model, "vocab": vocabulary}, "added_tokens": added_tokens, "post_processor": None}
