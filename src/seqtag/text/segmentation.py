"""Word segmentation of scripts without spaces, for a model whose training corpus has their words as tokens."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby, pairwise

import regex

from seqtag.text.word_hashes import hash_word

# These scripts put no spaces between words.
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# `\X` takes quadratic time on a run of flags, because it counts the regional indicators before each one.
GRAPHEME = (
    r"(?:\p{Regional_Indicator}{2}|(?s:.))"
    r"(?:\u200d\p{Extended_Pictographic}|[\p{GCB=Extend}\p{GCB=SpacingMark}\p{GCB=V}\p{GCB=T}\p{M}\u200d])*+"
)
UNSPACED_RUN = regex.compile(rf"(?:(?=[{UNSPACED}ー]){GRAPHEME})++")

_GRAPHEME = regex.compile(GRAPHEME)
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")
_HAN_OR_KANA = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_JAPANESE_WORD = regex.compile(r"\p{Han}+|[\p{Katakana}ー]+|(?s:.)")
_MAX_WORD_GRAPHEMES = 10
_MIN_LONG_WORD_FRACTION = 0.1
# An unknown candidate is split into two training words, unless both are single characters, and never into three.
_KNOWN_CANDIDATE_COST = 9
_KNOWN_WORD_COST = 10
_KNOWN_CHARACTER_COST = 13
_CANDIDATE_COST = 25
_UNKNOWN_CHARACTER_COST = 30


def fit_segmentation(sentences: Sequence[Sequence[str]]) -> tuple[frozenset[int], frozenset[int]]:
    """Return the hashes of the corpus's words, and of the candidates that it never has as words.

    Args:
        sentences: The training tokens. Both sets are empty if each character is a token, or no script is unspaced.
    """
    counts = Counter(token for sentence in sentences for token in sentence if not token.isascii())
    words = {token for token in counts if UNSPACED_RUN.fullmatch(token)}
    long_word_count = sum(counts[word] for word in words if not _GRAPHEME.fullmatch(word))
    if long_word_count <= _MIN_LONG_WORD_FRACTION * sum(counts[word] for word in words):
        return frozenset(), frozenset()
    candidates: set[str] = set()
    for sentence in sentences:
        for is_unspaced, tokens in groupby(sentence, words.__contains__):
            if is_unspaced:
                candidates.update(_find_candidates("".join(tokens)))
    return frozenset(map(hash_word, words)), frozenset(map(hash_word, candidates - words))


def segment_run(run: str, word_hashes: frozenset[int], non_word_hashes: frozenset[int]) -> list[int]:
    """Return the end of each word of `run`: the minimum-cost path over training words and default candidates.

    Args:
        run: Characters of unspaced scripts.
        word_hashes: The hashes of the training words.
        non_word_hashes: The hashes of the candidates that the training corpus segments differently.
    """
    boundaries = [0, *(match.end() for match in _GRAPHEME.finditer(run))]
    candidate_starts = {
        end: start
        for start, end in pairwise(accumulate(map(len, _find_candidates(run)), initial=0))
        if hash_word(run[start:end]) not in non_word_hashes
    }
    # For each boundary: the cost of the best path, its previous boundary, and whether that edge is a word.
    paths = {0: (0, 0, True)}
    for index, end in enumerate(boundaries[1:], 1):
        previous = boundaries[index - 1]
        candidate_start = candidate_starts.get(end)
        edges = [(paths[previous][0] + _UNKNOWN_CHARACTER_COST, previous, False)]
        if candidate_start in paths:
            edges.append((paths[candidate_start][0] + _CANDIDATE_COST, candidate_start, True))
        for start in boundaries[max(index - _MAX_WORD_GRAPHEMES, 0) : index]:
            if hash_word(run[start:end]) in word_hashes:
                cost = _KNOWN_CANDIDATE_COST if start == candidate_start else _KNOWN_WORD_COST
                edges.append((paths[start][0] + (_KNOWN_CHARACTER_COST if start == previous else cost), start, True))
        paths[end] = min(edges)
    return sorted(_trace_path(run, paths))


def _trace_path(run: str, paths: dict[int, tuple[int, int, bool]]) -> Iterator[int]:
    """Yield the word ends from the last. In scripts with no candidates, adjacent unknown characters are one word."""
    end = len(run)
    precedes_word = True
    while end:
        _, start, is_word = paths[end]
        if is_word or precedes_word or _HAN_OR_KANA.match(run, start):
            yield end
        end = start
        precedes_word = is_word


def _find_candidates(run: str) -> list[str]:
    """Return the default segmentation of `run`: jieba's for Chinese, and runs of one script for Japanese."""
    if _KANA.search(run):
        return _JAPANESE_WORD.findall(run)
    if not _HAN_OR_KANA.match(run):
        return []
    import rjieba

    return list(rjieba.cut(run))
