"""Detecting duplicate sentences, within a split and between splits."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any

from seqtag.core.records import Document, Sentence, flatten_sentences
from seqtag.text.marks import SENTENCE_ENDS


def get_sentence_key(sentence: Sentence) -> str:
    """Return a key that is equal for copies, whatever their case, Unicode form, tokenization or annotation.

    Args:
        sentence: Any sentence.
    """
    return "".join(unicodedata.normalize("NFKC", "".join(sentence.tokens)).casefold().split())


def split_stream(stream: Sentence) -> list[Sentence]:
    """Split the word stream of a punctuation task after each sentence-final mark.

    Args:
        stream: All words of a text, with their marks as mentions.
    """
    ends = {end for _, end, mark in stream.mentions if mark in SENTENCE_ENDS}
    return [stream.slice_tokens(start, end) for start, end in pairwise(sorted({0, *ends, len(stream.tokens)}))]


def count_distinct_spans(documents: Iterable[Document]) -> int:
    """Count the mentions and intents in `documents`, with each duplicated sentence counted once.

    Args:
        documents: Annotated documents.
    """
    return sum(
        {
            get_sentence_key(sentence): len(sentence.mentions) + (sentence.intent is not None)
            for sentence in flatten_sentences(documents)
        }.values()
    )


def measure_overlap(
    train: Sequence[Document], scored_splits: Mapping[str, Sequence[Document]], *, is_stream: bool
) -> list[dict[str, Any]]:
    """Return one record for each scored split that has sentences in train, and each test set that has some in dev.

    Args:
        train: The training documents.
        scored_splits: The documents of dev and of each test set, by name.
        is_stream: Whether each split is a word stream, which is first split into sentences.
    """
    keys = {}
    for name, documents in {"train": train, **scored_splits}.items():
        sentences = flatten_sentences(documents)
        if is_stream:
            sentences = [sentence for stream in sentences for sentence in split_stream(stream)]
        keys[name] = list(map(get_sentence_key, sentences))
    records = []
    for source in ("train", "dev"):
        source_keys = set(keys.get(source, ()))
        for name in scored_splits:
            if name != source and (shared_count := sum(key in source_keys for key in keys[name])):
                records.append({"split": name, "with": source, "shared": shared_count, "sentences": len(keys[name])})
    return records


def format_overlap(record: Mapping[str, Any]) -> str:
    """Describe one record of `measure_overlap`.

    Args:
        record: The overlap of a scored split with train or dev.
    """
    return (
        f"overlap: {record['shared']:,} of {record['sentences']:,} {record['split']} sentences "
        f"({record['shared'] / record['sentences']:.1%}) are also in {record['with']}, so they are not unseen text"
    )
