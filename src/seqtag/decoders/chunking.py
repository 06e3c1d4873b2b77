"""Decoding a sentence whose scores do not fit in memory at once, in overlapping chunks.

Two chunks are joined at a token boundary that no span of either crosses, with a margin of context on both sides of
it. No span is split. The result is that of decoding the whole sentence, unless a choice depends on scores that are
more than the margin away.
"""

from collections.abc import Callable, Iterator

import numpy as np

from seqtag.decoders.protocol import DecodedSpans
from seqtag.kernels.jit import Floats, Ints

CHUNK_MARGIN = 128

DecodeFunction = Callable[[Floats, Ints], list[DecodedSpans]]
"""From scores and lengths to the decoder's selected spans, followed by any other sets of spans."""


class _ScoreBuffer:
    """The rows of a stream of score blocks, from `first_row` to the last row that was read."""

    def __init__(self, blocks: Iterator[Floats]) -> None:
        self.blocks = blocks
        self.rows = next(blocks)
        self.first_row = 0

    def read_rows(self, start: int, end: int) -> Floats:
        """Return rows `start` to `end`, and discard the earlier ones."""
        parts = [self.rows[start - self.first_row :]]
        while start + sum(map(len, parts)) < end:
            parts.append(next(self.blocks))
        self.rows = np.concatenate(parts) if len(parts) > 1 else parts[0]
        self.first_row = start
        return self.rows[: end - start]


def decode_in_chunks(
    decode: DecodeFunction, blocks: Iterator[Floats], length: int, chunk_size: int
) -> list[DecodedSpans]:
    """Return what `decode` returns for one long sentence, holding only a chunk of its scores at a time.

    Args:
        decode: The function to apply to each chunk.
        blocks: The sentence's scores, as consecutive blocks of rows.
        length: The sentence's token count.
        chunk_size: The tokens in a chunk, more than `CHUNK_MARGIN`. A chunk grows to hold a longer span.
    """
    buffer = _ScoreBuffer(blocks)

    def decode_range(start: int, end: int) -> list[DecodedSpans]:
        results = decode(buffer.read_rows(start, end), np.array([end - start]))
        return [DecodedSpans(spans + np.array([0, start, start, 0]), probabilities) for spans, probabilities in results]

    pieces = []
    start = 0
    end = min(chunk_size, length)
    previous_cut = 0
    results = decode_range(start, end)
    while end < length:
        cut = _find_last_boundary(results[0], end - CHUNK_MARGIN)
        if cut <= previous_cut:
            end = min(2 * end - start, length)
            results = decode_range(start, end)
            continue
        pieces.append([_select_by_start(decoded, previous_cut, cut) for decoded in results])
        previous_cut = cut
        start = max(cut - CHUNK_MARGIN, start)
        end = min(cut + chunk_size, length)
        results = decode_range(start, end)
        if _find_last_boundary(results[0], cut) != cut:  # The chunks disagree, so the earlier one's boundary holds.
            start = cut
            results = decode_range(start, end)
    pieces.append([_select_by_start(decoded, previous_cut, length) for decoded in results])
    return [DecodedSpans(*map(np.concatenate, zip(*parts, strict=True))) for parts in zip(*pieces, strict=True)]


def _find_last_boundary(decoded: DecodedSpans, limit: int) -> int:
    """Return the last token boundary up to `limit` that no span crosses."""
    starts = decoded.spans[:, 1]
    ends = decoded.spans[:, 2]
    while (crosses := (starts < limit) & (ends > limit)).any():
        limit = int(starts[crosses].min())
    return limit


def _select_by_start(decoded: DecodedSpans, first: int, limit: int) -> DecodedSpans:
    starts = decoded.spans[:, 1]
    return decoded.select_rows(np.flatnonzero((starts >= first) & (starts < limit)))
