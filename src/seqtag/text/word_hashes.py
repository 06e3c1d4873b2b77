"""Hashes of training words, which a saved tokenizer stores in place of the words."""

from zlib import crc32


def hash_word(word: str) -> int:
    """Return a 32-bit hash of `word` that is the same in every process. Saved models depend on its values.

    Args:
        word: Any string. Lone surrogates are replaced.
    """
    return crc32(word.encode("utf-8", "replace"))
