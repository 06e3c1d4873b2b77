"""Holding out dev data by content hash.

Duplicates stay in one split, every label and intent stays in train, and a record's split depends on its own text.
Other records matter only when dev would be under half or over one and a half times its expected size, or would take
most of a label. The run's seed is not used, so that runs are compared on the same sentences.
"""

import hashlib
import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import chain

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Sentence, flatten_sentences
from seqtag.data.duplicates import get_sentence_key, split_stream

log = logging.getLogger(__name__)

_MIN_SIZE_FACTOR = 0.5
_MAX_SIZE_FACTOR = 1.5
_MAX_COPIES_FACTOR = 0.25
_MAX_DOCUMENT_FRACTION = 0.4  # One of three equal documents is held out whole; one of two would halve train.
_MAX_LABEL_FRACTION = 0.5
_FALLBACK_LABEL_FRACTION = 0.8
_MEAN_SECTION_SENTENCES = 8
_DEV_MESSAGE = "There is no dev file, so {} are held out as dev"


@dataclass(frozen=True)
class _Group:
    """Sentences that are assigned to the same split. `rank` is a content hash, uniform in [0, 1)."""

    rank: float
    keys: list[str]
    sentence_count: int
    label_counts: Counter[str]


def hold_out_dev(
    documents: list[Document], dev_fraction: float, *, is_stream: bool, message: str = _DEV_MESSAGE
) -> tuple[list[Document], list[Document]]:
    """Split the data of any task into train and dev.

    Args:
        documents: The annotated data.
        dev_fraction: The expected fraction of the sentences in dev.
        is_stream: Whether each document is a word stream.
        message: The log message, with `{}` for the size of dev.
    """
    if is_stream:
        return hold_out_stream(
            Document(tuple(flatten_sentences(documents)), documents[0].source), dev_fraction, message
        )
    return hold_out_documents(documents, dev_fraction, message)


def hold_out_documents(
    documents: list[Document], dev_fraction: float, message: str = _DEV_MESSAGE
) -> tuple[list[Document], list[Document]]:
    """Split `documents` into train and dev, by whole documents where there are enough.

    Args:
        documents: The annotated data.
        dev_fraction: The expected fraction of the sentences in dev.
        message: The log message, with `{}` for the size of dev.
    """
    source = documents[0].source
    sentence_count = len(flatten_sentences(documents))
    if sentence_count < 2:
        raise SeqtagError(
            f"{source} holds one sentence, too few to hold out a dev split. "
            "Put a blank line between sentences, or add data.dev=FILE."
        )
    dev_keys, is_by_document = _select_dev_keys([document.sentences for document in documents], dev_fraction)
    if not dev_keys:
        _log_no_holdout(source)
        return documents, documents
    train: list[Document] = []
    dev: list[Document] = []
    for document in documents:
        train_sentences, dev_sentences = _partition_sentences(document.sentences, dev_keys)
        for split, sentences in ((train, train_sentences), (dev, dev_sentences)):
            if sentences:
                is_whole = len(sentences) == len(document.sentences)
                split.append(document if is_whole else Document(tuple(sentences), document.source))
    if sentence_count == len(documents):
        detail = ""
    elif is_by_document:
        detail = f": {len(dev)} of {len(documents)} documents"
    else:
        detail = (
            f". None of the {len(documents)} document(s) can be held out whole, so dev shares documents with train "
            "and its score is optimistic; data.dev=FILE avoids that"
        )
    log.warning("%s%s.", message.format(f"{len(flatten_sentences(dev))} training sentence(s)"), detail)
    return train, dev


def hold_out_stream(
    document: Document, dev_fraction: float, message: str = _DEV_MESSAGE
) -> tuple[list[Document], list[Document]]:
    """Split a word stream into train and dev, by sections of consecutive sentences.

    Args:
        document: Holds the stream as its only sentence.
        dev_fraction: The expected fraction of the sentences in dev.
        message: The log message, with `{}` for the size of dev.
    """
    sentences = [sentence for stream in document.sentences for sentence in split_stream(stream)]
    if len(sentences) < 2:
        raise SeqtagError(f"{document.source} needs at least two sentences, each with a mark at its end.")
    dev_keys, _ = _select_dev_keys(group_sections(sentences), dev_fraction)
    if not dev_keys:
        _log_no_holdout(document.source)
        return [document], [document]
    train, dev = map(Sentence.concatenate_sentences, _partition_sentences(sentences, dev_keys))
    log.warning("%s.", message.format(f"{len(dev.tokens)} words"))
    return [Document((train,), document.source)], [Document((dev,), document.source)]


def group_sections(sentences: Sequence[Sentence]) -> list[list[Sentence]]:
    """Group consecutive sentences. The boundaries depend on content, so they do not shift after an edit elsewhere.

    Args:
        sentences: The sentences of a word stream.
    """
    sections: list[list[Sentence]] = []
    for sentence in sentences:
        if not sections or hash_text(get_sentence_key(sentence), b"section") < 1 / _MEAN_SECTION_SENTENCES:
            sections.append([])
        sections[-1].append(sentence)
    return sections


def _log_no_holdout(source: str) -> None:
    log.warning(
        "There is no dev file, and %s has too few distinct sentences to hold one out and keep every label in train. "
        "Dev is the training data itself; add data.dev=FILE for a score on unseen text.",
        source,
    )


def _partition_sentences(sentences: Sequence[Sentence], dev_keys: set[str]) -> tuple[list[Sentence], list[Sentence]]:
    train: list[Sentence] = []
    dev: list[Sentence] = []
    for sentence in sentences:
        (dev if get_sentence_key(sentence) in dev_keys else train).append(sentence)
    return train, dev


def _select_dev_keys(documents: Sequence[Sequence[Sentence]], dev_fraction: float) -> tuple[set[str], bool]:
    """Return the keys of the dev sentences, and whether they were selected by document."""
    copies: dict[str, list[Sentence]] = defaultdict(list)
    key_sets = set()
    for document in documents:
        keys = list(map(get_sentence_key, document))
        key_sets.add(frozenset(keys))
        for key, sentence in zip(keys, document, strict=True):
            copies[key].append(sentence)
    corpus_group = _build_group(list(copies), copies)
    if any(len(keys) > 1 for keys in key_sets):
        groups = [_build_group(keys, copies) for keys in group_documents(list(key_sets))]
        selected = _select_groups(groups, corpus_group, dev_fraction, _MAX_DOCUMENT_FRACTION)
        if (
            sum(group.sentence_count for group in selected)
            >= _MIN_SIZE_FACTOR / 2 * dev_fraction * corpus_group.sentence_count
        ):
            return {key for group in selected for key in group.keys}, True
    selected = _select_groups([_build_group([key], copies) for key in copies], corpus_group, dev_fraction, 1)
    return {key for group in selected for key in group.keys}, all(len(keys) <= 1 for keys in key_sets)


def group_documents(key_sets: list[frozenset[str]]) -> list[list[str]]:
    """Merge documents that share sentences, and return the sentence keys that are exclusive to each group.

    A group has no more distinct sentences than its two largest documents together. That joins any number of
    versions of one document, but not all documents with one header. A key that several groups still share is
    boilerplate: it is exclusive to none, so all of its copies stay in train.

    Args:
        key_sets: The sentence keys of each distinct document.
    """
    document_indices: dict[str, list[int]] = defaultdict(list)
    for index, keys in enumerate(key_sets):
        for key in keys:
            document_indices[key].append(index)
    group_ids = list(range(len(key_sets)))
    members = {index: [index] for index in group_ids}
    shared_keys = [key for key, indices in document_indices.items() if len(indices) > 1]
    for key in sorted(shared_keys, key=lambda key: (len(document_indices[key]), key)):
        merged_ids = {group_ids[index] for index in document_indices[key]}
        if len(merged_ids) == 1:
            continue
        indices = [index for group_id in merged_ids for index in members[group_id]]
        merged_sets = [key_sets[index] for index in indices]
        if len(frozenset().union(*merged_sets)) <= sum(nlargest(2, map(len, merged_sets))):
            members[min(merged_ids)] = indices
            for index in indices:
                group_ids[index] = min(merged_ids)
    exclusive_keys = defaultdict(list)
    for key, indices in document_indices.items():
        if len({group_ids[index] for index in indices}) == 1:
            exclusive_keys[group_ids[indices[0]]].append(key)
    return list(exclusive_keys.values())


def _build_group(keys: list[str], copies: dict[str, list[Sentence]]) -> _Group:
    sentences = list(chain.from_iterable(copies[key] for key in keys))
    label_counts = Counter(mention.label for sentence in sentences for mention in sentence.mentions)
    # No label contains a null character, so an intent and a label with the same name are counted separately.
    label_counts.update(f"\0{sentence.intent}" for sentence in sentences if sentence.intent is not None)
    # MinHash: an edit to a document rarely touches the one sentence that represents it.
    representative = min(keys, key=lambda key: hash_text(key, b"representative"))
    return _Group(hash_text(representative, b"rank"), keys, len(sentences), label_counts)


def _select_groups(
    groups: list[_Group], corpus_group: _Group, dev_fraction: float, fallback_fraction: float
) -> list[_Group]:
    """Select the groups whose rank is below `dev_fraction`, within the limits on the size of dev and on each label.

    If that leaves dev too small, a second pass admits larger groups, up to `fallback_fraction` of
    `corpus_group`, and more of each label.
    """
    expected_size = dev_fraction * corpus_group.sentence_count
    min_size = _MIN_SIZE_FACTOR * expected_size
    ranked = sorted(groups, key=lambda group: group.rank)
    selected: dict[int, _Group] = {}
    label_counts: Counter[str] = Counter()
    size = 0
    for is_fallback in (False, True):
        max_size = max(
            _MAX_SIZE_FACTOR * expected_size, fallback_fraction * corpus_group.sentence_count if is_fallback else 0
        )
        label_fraction = max(
            _FALLBACK_LABEL_FRACTION if is_fallback else _MAX_LABEL_FRACTION, _MAX_SIZE_FACTOR * dev_fraction
        )
        label_limits = {
            label: min(label_fraction * count, count - 1) for label, count in corpus_group.label_counts.items()
        }
        for index, group in enumerate(ranked):
            if size >= min_size and (is_fallback or group.rank >= dev_fraction):
                break
            if index in selected or size + group.sentence_count > min(max_size, corpus_group.sentence_count - 1):
                continue
            # A sentence with very many copies would dominate the dev score.
            if not is_fallback and group.sentence_count - len(group.keys) > _MAX_COPIES_FACTOR * expected_size:
                continue
            if all(label_counts[label] + count <= label_limits[label] for label, count in group.label_counts.items()):
                selected[index] = group
                label_counts.update(group.label_counts)
                size += group.sentence_count
    return list(selected.values())


def hash_text(text: str, purpose: bytes) -> float:
    """Map `text` to [0, 1).

    Args:
        text: Any string.
        purpose: A salt of at most 16 bytes. Hashes with different salts are independent.
    """
    digest = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=6, person=purpose).digest()
    return int.from_bytes(digest) / 2**48
