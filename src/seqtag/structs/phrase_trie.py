"""Kernels for a trie of phrases, stored as a hash table with one key for each prefix of each phrase.

A text is an array of code points. It is split into pieces: words, numbers, and single characters of any other kind.
A key is a 64-bit hash of a sequence of pieces, so a false match needs about 10**12 words with a million phrases.
"""

import numpy as np

from seqtag.kernels.hashing import HASH_MULTIPLIER, update_hash
from seqtag.kernels.jit import Ints, compile_inline, compile_kernel, compile_subroutine

SYMBOL, SPACE, COMBINING, LETTER, DIGIT = range(5)
"""The classes of characters. A combining character continues any piece."""
PADDING = 0x034F
"""A combining character that is not hashed, with which a normalized text keeps the offsets of the original."""
PREFIX = -1
"""The value of a key at which no phrase ends."""


@compile_subroutine
def _continues_word(codes: Ints, classes: Ints, index: int) -> bool:
    """Return whether the character at `index` is inside a word such as `4.5` or `don't`, where `5` must not match."""
    code = codes[index]
    if classes[code] >= LETTER or index + 1 == len(codes):
        return bool(classes[code] >= LETTER)
    if code == ord(".") or code == ord(","):
        return bool(classes[codes[index - 1]] == DIGIT and classes[codes[index + 1]] == DIGIT)
    is_negation = code == ord("'") and codes[index - 1] | 32 == ord("n") and codes[index + 1] | 32 == ord("t")
    return bool(is_negation and (index + 2 == len(codes) or classes[codes[index + 2]] < LETTER))


@compile_kernel
def split_pieces(codes: Ints, classes: Ints) -> tuple[Ints, Ints]:
    """Return the character range of each piece, shape (pieces, 2), and its hash, shape (pieces,).

    Args:
        codes: The code points of a text.
        classes: The class of every code point.
    """
    ranges = np.empty((len(codes), 2), np.int64)
    hashes = np.empty(len(codes), np.uint64)
    piece_count = 0
    end = 0
    while end < len(codes):
        start = end
        end += 1
        if classes[codes[start]] == SPACE:
            continue
        is_word = classes[codes[start]] >= LETTER
        state = update_hash(HASH_MULTIPLIER, np.uint64(codes[start]))
        while end < len(codes):
            if classes[codes[end]] != COMBINING and not (is_word and _continues_word(codes, classes, end)):
                break
            if codes[end] != PADDING:
                state = update_hash(state, np.uint64(codes[end]))
            end += 1
        ranges[piece_count, 0] = start
        ranges[piece_count, 1] = end
        hashes[piece_count] = state
        piece_count += 1
    return ranges[:piece_count], hashes[:piece_count]


@compile_inline
def _extend_key(key: np.uint64, piece_hash: np.uint64) -> np.uint64:
    """Return the key of a prefix with one more piece. The empty prefix has key 0, which marks an empty slot."""
    return update_hash(key * HASH_MULTIPLIER, piece_hash) | np.uint64(1 << 63)


@compile_subroutine
def _find_slot(keys: Ints, key: np.uint64) -> int:
    slot = np.int64(key & np.uint64(len(keys) - 1))
    while keys[slot] != 0 and keys[slot] != key:
        slot = (slot + 1) & (len(keys) - 1)
    return int(slot)


@compile_kernel
def insert_phrase(hashes: Ints, keys: Ints, values: Ints, value: int) -> int:
    """Insert a phrase unless the table has it, and return its value in the table.

    Args:
        hashes: The hash of each piece of the phrase. There is at least one.
        keys: The keys of the table, or 0. Its size is a power of two, and it must keep an empty slot.
        values: The value of each key, or `PREFIX`.
        value: The value of a new phrase.
    """
    key = np.uint64(0)
    slot = 0
    for piece_hash in hashes:
        key = _extend_key(key, piece_hash)
        slot = _find_slot(keys, key)
        keys[slot] = key
    if values[slot] == PREFIX:
        values[slot] = value
    return int(values[slot])


@compile_kernel
def find_phrases(codes: Ints, classes: Ints, keys: Ints, values: Ints) -> list[tuple[int, int, int]]:
    """Return the character range and the value of every occurrence of a phrase.

    Args:
        codes: The code points of a text.
        classes: The class of every code point.
        keys: The keys of the table.
        values: The value of each key.
    """
    ranges, hashes = split_pieces(codes, classes)
    matches = []
    for first in range(len(hashes)):
        key = np.uint64(0)
        for last in range(first, len(hashes)):
            key = _extend_key(key, hashes[last])
            slot = _find_slot(keys, key)
            if keys[slot] == 0:
                break
            if values[slot] != PREFIX:
                matches.append((ranges[first, 0], ranges[last, 1], values[slot]))
    return matches
