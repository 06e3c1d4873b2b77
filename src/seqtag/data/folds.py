"""Assigning sentences to the folds of a cross-validation.

The assignment depends on the text alone, not on the run's seed or on the order of the records.
"""

import logging
from collections import Counter
from collections.abc import Collection, Sequence
from heapq import heapreplace

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Sentence, flatten_sentences
from seqtag.data.duplicates import get_sentence_key, split_stream
from seqtag.data.holdout import group_documents, group_sections, hash_text

log = logging.getLogger(__name__)

_MIN_SIZE_FACTOR = 0.25


def assign_folds(documents: Sequence[Document], fold_count: int) -> list[list[int]]:
    """Return the fold index of each sentence of each document. No fold is empty.

    Copies of a sentence always share a fold. So do the sentences of a document, except for boilerplate that many
    documents share, and unless there are too few documents to fill the folds, which a warning reports.

    Args:
        documents: At least one document.
        fold_count: The number of folds.

    Raises:
        SeqtagError: There are fewer distinct sentences than folds.
    """
    keys_by_document = [list(map(get_sentence_key, document.sentences)) for document in documents]
    copy_counts = Counter(key for keys in keys_by_document for key in keys)
    if len(copy_counts) < fold_count:
        raise SeqtagError(
            f"{documents[0].source} has {len(copy_counts)} distinct sentence(s), too few for {fold_count} folds."
        )
    groups = group_documents(list(set(map(frozenset, keys_by_document))))
    boilerplate_keys = copy_counts.keys() - {key for group in groups for key in group}
    fold_by_key, min_size = _balance_folds([*groups, *([key] for key in boilerplate_keys)], copy_counts, fold_count)
    if min_size < _MIN_SIZE_FACTOR * copy_counts.total() / fold_count and any(len(group) > 1 for group in groups):
        log.warning(
            "%d document(s) cannot fill %d folds, so the folds share documents and their scores are optimistic.",
            len(documents),
            fold_count,
        )
        fold_by_key, _ = _balance_folds([[key] for key in copy_counts], copy_counts, fold_count)
    return [[fold_by_key[key] for key in keys] for keys in keys_by_document]


def select_folds(
    documents: Sequence[Document], fold_indices: Sequence[Sequence[int]], selected_folds: Collection[int]
) -> list[Document]:
    """Return the sentences of some folds, in their documents and in their original order.

    Args:
        documents: The documents.
        fold_indices: The result of `assign_folds` for them.
        selected_folds: The indices of the folds to keep.
    """
    selected = []
    for document, indices in zip(documents, fold_indices, strict=True):
        pairs = zip(document.sentences, indices, strict=True)
        if sentences := tuple(sentence for sentence, fold_index in pairs if fold_index in selected_folds):
            is_whole = len(sentences) == len(document.sentences)
            selected.append(document if is_whole else Document(sentences, document.source))
    return selected


def hold_out_fold(
    documents: list[Document], fold_index: int, fold_count: int, *, is_stream: bool
) -> tuple[list[Document], list[Document]]:
    """Split the data of any task into the other folds and one fold.

    Args:
        documents: The annotated data.
        fold_index: The fold to hold out, from 0.
        fold_count: The number of folds.
        is_stream: Whether each document is a word stream, whose sections then take the place of documents.
    """
    source = documents[0].source
    if is_stream:
        sentences = [sentence for stream in flatten_sentences(documents) for sentence in split_stream(stream)]
        documents = [Document(tuple(section), source) for section in group_sections(sentences)]
    fold_indices = assign_folds(documents, fold_count)
    train, fold = (
        select_folds(documents, fold_indices, selected_folds)
        for selected_folds in (set(range(fold_count)) - {fold_index}, {fold_index})
    )
    if is_stream:
        train, fold = (
            [Document((Sentence.concatenate_sentences(flatten_sentences(split)),), source)] for split in (train, fold)
        )
    return train, fold


def _balance_folds(groups: list[list[str]], copy_counts: Counter[str], fold_count: int) -> tuple[dict[str, int], int]:
    """Add each group, largest first, to the smallest fold. Return each key's fold, and the smallest fold's size."""
    sized_groups = [(sum(copy_counts[key] for key in group), hash_text(min(group), b"fold"), group) for group in groups]
    fold_sizes = [(0, fold_index) for fold_index in range(fold_count)]
    fold_by_key: dict[str, int] = {}
    for group_size, _, group in sorted(sized_groups, reverse=True):
        fold_size, fold_index = fold_sizes[0]
        heapreplace(fold_sizes, (fold_size + group_size, fold_index))
        fold_by_key |= dict.fromkeys(group, fold_index)
    return fold_by_key, fold_sizes[0][0]
