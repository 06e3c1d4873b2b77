"""Splitting text at whitespace, and finding its distinct chunks by hash, without a Python string for each."""

import secrets

import numpy as np
from numpy.typing import NDArray

from seqtag.kernels.hashing import update_hash
from seqtag.kernels.jit import Ints, compile_inline, compile_kernel

_IS_SPACE = np.array([chr(code).isspace() for code in range(0x3002)])  # U+3000 is the last whitespace.
_SEED = np.uint64(secrets.randbits(64))  # With a known seed, a text could be written whose chunks all collide.


def encode_code_points(text: str) -> NDArray[np.uint32]:
    """Return the code points of `text`, shape (characters,).

    Args:
        text: Any string, even one with lone surrogates.
    """
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def index_chunks(text: str) -> tuple[list[str], Ints, Ints]:
    """Return the distinct items of `text.split()`, and for each item its index among those and its start offset.

    Args:
        text: Any string.
    """
    distinct_codes, chunk_ids, starts = _index_chunks(encode_code_points(text), _SEED)
    return distinct_codes.tobytes().decode("utf-32-le", "surrogatepass").split(), chunk_ids, starts


@compile_inline
def _is_space(code: int) -> bool:
    return bool(_IS_SPACE[min(code, len(_IS_SPACE) - 1)])


@compile_inline
def _is_same_chunk(codes: Ints, start: int, end: int, distinct_codes: Ints, offset: int) -> bool:
    """Return whether `codes[start:end]` is the chunk at `offset` in `distinct_codes`, which ends at a space."""
    for index in range(end - start):
        if codes[start + index] != distinct_codes[offset + index]:
            return False
    return bool(distinct_codes[offset + end - start] == ord(" "))


@compile_kernel
def _index_chunks(codes: Ints, seed: np.uint64) -> tuple[Ints, Ints, Ints]:
    chunk_count = 0
    for index in range(len(codes)):
        chunk_count += not _is_space(codes[index]) and (index == 0 or _is_space(codes[index - 1]))
    slot_count = 2
    while slot_count < 2 * chunk_count:
        slot_count *= 2
    slots = np.full(slot_count, -1, np.int32)
    chunk_ids = np.empty(chunk_count, np.int64)
    starts = np.empty(chunk_count, np.int64)
    distinct_codes = np.empty(len(codes) + 1, np.uint32)  # Each distinct chunk, followed by a space.
    distinct_starts = np.zeros(chunk_count + 1, np.int64)
    distinct_count = 0
    end = 0
    for chunk in range(chunk_count):
        while _is_space(codes[end]):
            end += 1
        start = end
        state = seed
        while end < len(codes) and not _is_space(codes[end]):
            state = update_hash(state, np.uint64(codes[end]))
            end += 1
        slot = np.int64(state >> np.uint64(32)) & (slot_count - 1)
        while slots[slot] >= 0 and not _is_same_chunk(codes, start, end, distinct_codes, distinct_starts[slots[slot]]):
            slot = (slot + 1) & (slot_count - 1)
        if slots[slot] < 0:
            slots[slot] = distinct_count
            offset = distinct_starts[distinct_count]
            for index in range(end - start):
                distinct_codes[offset + index] = codes[start + index]
            distinct_codes[offset + end - start] = ord(" ")
            distinct_count += 1
            distinct_starts[distinct_count] = offset + end - start + 1
        chunk_ids[chunk] = slots[slot]
        starts[chunk] = start
    return distinct_codes[: distinct_starts[distinct_count]], chunk_ids, starts


@compile_kernel
def expand_chunks(
    chunk_ids: Ints, chunk_starts: Ints, token_counts: Ints, token_lengths: Ints, text_lengths: Ints
) -> tuple[Ints, Ints]:
    """Return each token's id and its offsets in its own text, shape (3, tokens), and each text's first token.

    Args:
        chunk_ids: Shape (chunks,), from `index_chunks` on the texts joined by spaces.
        chunk_starts: Shape (chunks,), likewise.
        token_counts: Shape (distinct chunks,): the number of tokens in each.
        token_lengths: The length of each token of each distinct chunk. A token's id is its index here.
        text_lengths: Shape (texts,). The second result has one more item, the number of tokens.
    """
    first_ids = token_counts.cumsum() - token_counts
    tokens = np.empty((3, token_counts[chunk_ids].sum()), np.int64)
    first_tokens = np.zeros(len(text_lengths) + 1, np.int64)
    chunk = 0
    token = 0
    text_start = 0
    for text, text_length in enumerate(text_lengths):
        while chunk < len(chunk_ids) and chunk_starts[chunk] < text_start + text_length:
            offset = chunk_starts[chunk] - text_start
            first_id = first_ids[chunk_ids[chunk]]
            for token_id in range(first_id, first_id + token_counts[chunk_ids[chunk]]):
                tokens[0, token] = token_id
                tokens[1, token] = offset
                offset += token_lengths[token_id]
                tokens[2, token] = offset
                token += 1
            chunk += 1
        first_tokens[text + 1] = token
        text_start += text_length + 1
    return tokens, first_tokens
