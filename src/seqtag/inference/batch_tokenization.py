"""Tokenizing many texts in one compiled pass. The tokenizer's rules run once for each distinct chunk."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

import numpy as np

from seqtag.kernels.chunks import expand_chunks, index_chunks
from seqtag.text.word_tokenizer import Offsets, WordTokenizer


def split_texts(texts: Sequence[str], word_tokenizer: WordTokenizer) -> Iterator[tuple[list[str], list[Offsets]]]:
    """Yield the results of `split_tokens` and `find_token_offsets` for each text.

    Args:
        texts: Normalized texts.
        word_tokenizer: The conventions of the training corpus.
    """
    chunks, chunk_ids, chunk_starts = index_chunks(" ".join(texts))
    tokens_by_chunk = word_tokenizer.split_chunks(chunks)
    words = list(chain.from_iterable(tokens_by_chunk))
    lengths = (np.fromiter(map(len, items), np.int64, len(items)) for items in (tokens_by_chunk, words, texts))
    (word_ids, starts, ends), first_tokens = expand_chunks(chunk_ids, chunk_starts, *lengths)
    tokens = np.fromiter(words, object, len(words))[word_ids].tolist()
    offsets = list(zip(starts.tolist(), ends.tolist(), strict=True))
    return ((tokens[start:end], offsets[start:end]) for start, end in pairwise(first_tokens.tolist()))
