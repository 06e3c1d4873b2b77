"""The dev holdout, duplicate detection, and brat splits."""

import json
import random
from collections import Counter

import pytest

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Mention, Sentence, flatten_sentences
from seqtag.data.config import DataConfig, TaskConfig
from seqtag.data.corpus import count_labels, load_corpus
from seqtag.data.holdout import hold_out_documents
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", per_token=False, column=None))
PUNCT = get_task(TaskConfig("punct", per_token=True, column=None, kind="marks"))


def make_sentence(name, label="PER"):
    return Sentence((f"Name{name}", "ran"), (Mention(0, 1, label),) if label else ())


def make_documents(document_count, sentence_count=1, header=()):
    return [
        Document((*header, *(make_sentence(f"{document}x{index}") for index in range(sentence_count))))
        for document in range(document_count)
    ]


def get_texts(documents):
    return {" ".join(sentence.tokens).lower() for sentence in flatten_sentences(documents)}


def test_duplicates_share_a_split_regardless_of_case_and_annotation():
    originals = make_documents(60)
    copies = [
        Document((Sentence(tuple(map(str.upper, sentence.tokens))),)) for sentence in flatten_sentences(originals)
    ]
    train, dev = hold_out_documents(originals * 2 + copies, 0.1)
    assert 9 <= len(dev) <= 27 and len(train) + len(dev) == 180
    assert get_texts(train).isdisjoint(get_texts(dev))


@pytest.mark.parametrize("dev_fraction", [0.1, 0.5, 0.9])
def test_random_corpora_keep_every_label_and_sentence(dev_fraction):
    generator = random.Random(0)
    for _ in range(150):
        labels = [None] * 6 + ["A"] * 3 + ["B", "C"]
        documents = [
            Document(tuple(make_sentence(generator.randrange(150), generator.choice(labels)) for _ in range(size)))
            for size in generator.choices([1, 1, 2, 9], k=generator.randint(5, 30))
        ]
        train, dev = hold_out_documents(documents, dev_fraction)
        assert count_labels(train).keys() == count_labels(documents).keys()
        assert Counter(flatten_sentences(train + dev)) == Counter(flatten_sentences(documents))
        assert dev and get_texts(train).isdisjoint(get_texts(dev))
        assert get_texts(hold_out_documents(documents[::-1], dev_fraction)[1]) == get_texts(dev)


@pytest.mark.parametrize("sentence_count", [1, 6])
def test_holdout_is_stable_under_deletions_and_additions(sentence_count):
    documents = make_documents(600, sentence_count)
    expected = get_texts(hold_out_documents(documents[:400], 0.1)[1])
    assert get_texts(hold_out_documents(documents[1:400], 0.1)[1]) == expected - get_texts(documents[:1])
    assert get_texts(hold_out_documents(documents, 0.1)[1]) & get_texts(documents[:400]) == expected


def test_edited_documents_mostly_keep_their_split():
    documents = make_documents(300, 20)
    edited = [Document(document.sentences[1:]) for document in documents]
    before, after = (get_texts(hold_out_documents(version, 0.1)[1]) for version in (documents, edited))
    assert len(before & after) > 0.8 * len(after)


@pytest.mark.parametrize("document_count", [3, 5, 19, 20])
def test_few_documents_are_held_out_whole(document_count, caplog):
    documents = make_documents(document_count, 5)
    train, dev = hold_out_documents(documents, 0.1)
    assert dev and Counter(train + dev) == Counter(documents)
    assert f"{len(dev)} of {document_count} documents" in caplog.text


@pytest.mark.parametrize("document_count", [1, 2])
def test_one_or_two_documents_keep_their_context(document_count, caplog):
    train, dev = hold_out_documents(make_documents(document_count, 100), 0.1)
    assert len(train) == document_count and 5 <= len(flatten_sentences(dev)) / document_count <= 15
    assert "dev shares documents with train" in caplog.text


def test_boilerplate_stays_in_train_and_does_not_merge_documents():
    documents = make_documents(50, 2, header=[make_sentence(f"header{index}", None) for index in range(3)])
    train, dev = hold_out_documents(documents, 0.1)
    assert 3 <= len(dev) <= 18 and get_texts(train).isdisjoint(get_texts(dev))
    assert {document.sentences for document in dev} <= {document.sentences[3:] for document in documents}


def test_versions_of_one_document_share_a_split():
    versions = [
        Document((*document.sentences, make_sentence(f"{index}version{version}")))
        for index, document in enumerate(make_documents(30, 8))
        for version in range(5)
    ]
    _, dev = hold_out_documents(versions, 0.1)
    assert set(dev) <= set(versions) and set(Counter(document.sentences[0] for document in dev).values()) == {5}


def test_dev_is_train_when_nothing_can_be_held_out(caplog):
    documents = make_documents(1) * 9
    assert hold_out_documents(documents, 0.1) == (documents, documents)
    assert "Dev is the training data itself" in caplog.text


def test_stream_holdout_keeps_duplicates_in_one_split_and_rare_marks_in_train():
    def load_words(texts):
        corpus = load_corpus(PUNCT, DataConfig(), {"train": texts})
        assert "QUESTION" in count_labels(corpus.train)
        return [set(split[0].sentences[0].tokens) - {"said", "so"} for split in (corpus.train, corpus.held_out["dev"])]

    texts = [f"Name{index} said so." for index in range(400)]
    train, dev = load_words([*texts, *texts, "Who said so?"])
    assert 20 <= len(dev) <= 60 and train.isdisjoint(dev)
    assert len(dev & load_words(["Who said so?", *texts[5:]])[1]) > 0.7 * len(dev)


def test_inspect_counts_duplicates(command, write):
    path = write("Ada B-PER\n\nADA O\n\nAda B-PER\n\nBo B-PER\n")
    assert json.loads(command("inspect", path, "--json").out)["duplicate_sentences"] == 2
    assert "duplicate sentences" in command("inspect", path).out


@pytest.fixture
def write_brat(write):
    def write_documents(*names):
        for name in names:
            write(f"Ada wrote {name}.", f"brat/{name}.txt")
            write("T1\tPER 0 3\tAda\n", f"brat/{name}.ann")

    return write_documents


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train dev test", {"train": 1, "dev": 1, "test": 1}),
        ("train_1 train_2 train_3 dev_1 dev_2 test_1 test_2", {"train": 3, "dev": 2, "test": 2}),
        ("a b dev/c test/d", {"train": 2, "dev": 1, "test": 1}),
        ("a b blood_test training", {"train": 4}),
    ],
)
def test_brat_files_in_one_directory_are_split_by_name(write_brat, command, names, expected):
    write_brat(*names.split())
    splits = json.loads(command("inspect", "brat", "--json").out)["splits"]
    assert {name: split["documents"] for name, split in splits.items()} == expected
    assert load_corpus(NER, DataConfig(dir="brat")).held_out.keys() == {"dev", *expected} - {"train"}


def test_brat_split_names_mixed_with_other_documents_are_rejected(write_brat):
    write_brat("train", "test", "notes")
    with pytest.raises(SeqtagError, match=r"test\.ann, which names a split, and notes\.ann"):
        load_corpus(NER, DataConfig(dir="brat"))
