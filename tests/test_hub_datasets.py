"""Hugging Face datasets in memory and on disk."""

import pytest
from format_samples import EXPECTED, NER, PAIRS, read_pairs

from seqtag.core import limits
from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import InMemoryRecords
from seqtag.data.config import DataConfig
from seqtag.data.corpus import load_corpus

datasets = pytest.importorskip("datasets")
TAG_NAMES = ["O", "B-PER", "I-PER", "B-LOC"]


@pytest.fixture
def dataset_dict():
    records = [{"tokens": words, "ner_tags": list(map(TAG_NAMES.index, tags))} for words, tags in PAIRS]
    split = datasets.Dataset.from_list(records).cast_column(
        "ner_tags", datasets.List(datasets.ClassLabel(names=TAG_NAMES))
    )
    return datasets.DatasetDict(train=split, validation=split.select([0]), test=split.select([1]))


def list_tokens_by_split(corpus):
    splits = {"train": corpus.train, **corpus.held_out}
    return {name: [item.tokens[0] for item in flatten_sentences(documents)] for name, documents in splits.items()}


def test_dataset_dict_gives_its_splits_in_memory_and_on_disk(dataset_dict):
    dataset_dict.save_to_disk("saved")
    expected = {"train": ["Ada", "Oslo"], "dev": ["Ada"], "test": ["Oslo"]}
    corpus = load_corpus(NER, DataConfig(), {"train": dataset_dict})
    assert (list_tokens_by_split(corpus), corpus.labels) == (expected, ["LOC", "PER"])
    assert list_tokens_by_split(load_corpus(NER, DataConfig(train="saved"))) == expected
    corpus = load_corpus(NER, DataConfig(), {"train": dataset_dict, "dev": dataset_dict["test"]})
    assert list_tokens_by_split(corpus) == expected | {"dev": ["Oslo"]}
    for source in ("saved", InMemoryRecords("test", dataset_dict)):
        with pytest.raises(SeqtagError, match="has the splits train, validation, test"):
            read_pairs(source)


def test_class_labels_of_spans_are_decoded():
    offset = datasets.Value("int32")
    span = {"start": offset, "end": offset, "label": datasets.ClassLabel(names=["PER", "LOC"])}
    features = datasets.Features(tokens=datasets.List(datasets.Value("string")), spans=datasets.List(span))
    records = [
        {"tokens": list(words), "spans": [{"start": 0, "end": mentions[0][1], "label": class_id}]}
        for class_id, (words, mentions) in enumerate(EXPECTED)
    ]
    assert read_pairs(InMemoryRecords("train", datasets.Dataset.from_list(records, features))) == EXPECTED


def test_parquet_file_over_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES_AT_ANY_RATIO", 1000)
    datasets.Dataset.from_dict({"tokens": [["a"] * 200_000], "tags": [["O"] * 200_000]}).to_parquet("train.parquet")
    with pytest.raises(SeqtagError, match="The limit is 100 times"):
        read_pairs("train.parquet")
