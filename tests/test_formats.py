"""Reading and inspecting every annotation format."""

import gzip
import json
import random
from contextlib import suppress

import pytest
from format_samples import (
    EXPECTED,
    FILES,
    NER,
    PAIRS,
    POS,
    TEXTS,
    format_jsonl,
    read_pairs,
    read_sentences,
)

import seqtag
from seqtag import SeqtagError
from seqtag.core import limits
from seqtag.data.annotations import InMemoryRecords
from seqtag.data.config import TaskConfig
from seqtag.tasks.task import get_task


@pytest.mark.parametrize("name", FILES)
def test_each_format_is_detected_plain_and_gzipped(write, name):
    assert read_pairs(write(FILES[name], "data")) == EXPECTED
    assert read_pairs(write(gzip.compress(FILES[name].encode()), "data.gz")) == EXPECTED


def test_parallel_and_brat_directories_are_read(write, tmp_path):
    write("Ada Lovelace ran\nOslo\n", "a/seq.in")
    tags = write("B-PER I-PER O \nB-LOC\n", "a/seq.out")
    assert read_pairs(tmp_path / "a") == read_pairs(tags) == EXPECTED
    write("B-PER I-PER O\n", "a/seq.out")
    with pytest.raises(SeqtagError, match=r"seq.in:2 has 1 token\(s\), but seq.out has 0"):
        read_pairs(tags)
    write("Ada Lovelace ran\r\n\r\nOslo", "b/1.txt")
    for start in (20, 18):  # with CRLF counted as two, and as one
        write(f"T1\tPER 0 12\tAda Lovelace\nN1\tReference T1 x\nT2\tLOC {start} {start + 4}\tOslo\n", "b/1.ann")
        assert read_pairs(tmp_path / "b") == EXPECTED


@pytest.mark.parametrize(
    "records",
    [PAIRS, [list(zip(*pair, strict=True)) for pair in PAIRS], [(text, [tuple(span)]) for text, *span in TEXTS]],
)
def test_python_record_layouts_give_the_same_sentences(records):
    assert read_pairs(InMemoryRecords("train", iter(records))) == EXPECTED


def test_hugging_face_dataset_is_read_with_its_class_names(quick_train, command):
    import datasets

    names = ["O", "B-PER", "I-PER", "B-LOC"]
    features = {
        "tokens": datasets.List(datasets.Value("string")),
        "ner_tags": datasets.List(datasets.ClassLabel(names=names)),
    }
    records = [{"tokens": words, "ner_tags": list(map(names.index, tags))} for words, tags in PAIRS]
    split = datasets.Dataset.from_list(records, datasets.Features(features))
    datasets.DatasetDict(train=split, validation=split, test=split).save_to_disk("saved")
    split.to_parquet("plain/train.parquet")
    assert read_pairs("saved/train") == read_pairs("plain/train.parquet") == EXPECTED
    for override in ("data.dataset=saved", "data.dir=saved"):
        assert quick_train(override, "embedder=scratch").metrics["test"]["types"].keys() == {"PER", "LOC"}
    assert "was not found" in command("data.dataset=./nothing", status=2).err


def test_integer_tags_need_their_names(write, command):
    path = write(format_jsonl([{"tokens": PAIRS[0][0], "tags": [1, 2, 0]}, {"tokens": ["Oslo"], "tags": [3]}]))
    assert read_pairs(path, tag_names=("O", "B-PER", "I-PER", "B-LOC")) == EXPECTED
    assert "data.tag_names=O,B-PER" in command(f"data.train={path}", status=2).err
    assert (
        "data.txt:2: the tag 3 has no name" in command(f"data.train={path}", "data.tag_names=O,B-X,I-X", status=2).err
    )


def test_named_columns_conllu_words_and_position_suffixes_are_read(write):
    assert read_pairs(write("mot,étiquette\nAda,B-PER\n"), token_column="Mot", tag_column="étiquette")[0][1] == (
        (0, 1, "PER"),
    )
    assert read_pairs(write('word\ttag\n"\tO\nAda\tB-PER\n"\tO\n'))[0][0] == ('"', "Ada", '"')
    conllu = write("1\t#\t_\tSYM\tNN" + "\t_" * 5 + "\n1.1\tgone" + "\t_" * 8 + "\n")
    assert [read_pairs(conllu, POS, tag_column=column) for column in (None, "xpos")] == [
        [(("#",), ((0, 1, tag),))] for tag in ("SYM", "NN")
    ]
    assert read_pairs(write("杭0 B-LOC\n州1 I-LOC\n50 O\n"))[0][0] == ("杭", "州", "5")
    emoji = write("\ufffd\ufffd0 O\n❤\ufe0f0 O\n杭0 B-LOC\n州1 I-LOC\n112 O\n")
    assert read_pairs(emoji)[0][0] == ("\ufffd\ufffd", "❤\ufe0f", "杭", "州", "1")
    assert read_pairs(write("杭州 B-LOC\nG20 B-ORG\n"))[0][0] == ("杭州", "G20")


@pytest.mark.parametrize(
    ("text", "spans", "expected"),
    [
        ("to Oslo-based firms", [[3, 7, "LOC"]], ["Oslo"]),
        ("Oslo Zoo", [[0, 8, "ORG"], [0, 4, "LOC"]], ["Oslo Zoo", "Oslo"]),
        ("🙂 Oslo", [[3, 7, "LOC"]], ["Oslo"]),
        ("🙂 Oslo is far", [[3, 7, "LOC"]], ["Oslo"]),
        ("🙂 Oslo is far", [[2, 6, "LOC"]], ["Oslo"]),
        ("🙂 Oslo", [{"start": 3, "end": 7, "label": "LOC", "text": "Oslo"}], ["Oslo"]),
        ("in Oslo now", [[2, 8, "LOC"]], ["Oslo"]),
        ("Visit Ste. Anne. Take 500mg", [[6, 15, "LOC"], [22, 25, "DOSE"]], ["Ste. Anne", "500"]),
    ],
)
def test_character_spans_align_with_their_tokens(write, text, spans, expected):
    actual = read_sentences(write(format_jsonl([{"text": text, "label": spans}])))
    assert [
        " ".join(sentence.tokens[mention.start : mention.end]) for sentence in actual for mention in sentence.mentions
    ] == expected
    assert not any(sentence.inexact_mentions for sentence in actual)


def test_span_inside_a_token_is_learned_and_counts_as_a_false_negative(caplog):
    records = [("to Oslo-based firms", [(3, 7, "LOC")]), ("to Bergens firms", [(3, 9, "LOC")])] * 4
    run = seqtag.train("embedder=scratch", "model.hidden_size=32", train=records, dev=records)
    assert "4 span(s) cut a token" in caplog.text
    assert [run.metrics["dev"][key] for key in ("recall", "support")] == [0.5, 8]
    assert [str(prediction) for prediction in seqtag.load(run.run_dir).predict([text for text, _ in records[:2]])] == [
        "to [Oslo LOC]-based firms",
        "to [Bergens LOC] firms",
    ]


def test_long_document_is_never_split_inside_a_span(write):
    text = "We met Yahoo! Inc there. " * 300
    actual = read_sentences(
        write(
            format_jsonl([{"text": text, "label": [[7 + 25 * index, 17 + 25 * index, "ORG"] for index in range(300)]}])
        )
    )
    assert [sentence.tokens[mention.start : mention.end] for sentence in actual for mention in sentence.mentions] == [
        ("Yahoo", "!", "Inc")
    ] * len(actual)
    assert len(actual) == 300


@pytest.mark.parametrize(
    ("content", "mentions", "unknown"),
    [
        ("a B-X\nb ?\nc O\n", [(0, 1, "X")], (1,)),
        ("a B-X\nb ?\nc I-X\nd O\ne B-X\n", [(4, 5, "X")], (0, 1, 2)),
        ('{"tokens": ["a", "b"], "tags": [null, "B-X"]}', [(1, 2, "X")], (0,)),
        ('{"text": "a b c", "label": [[0, 5, "?"], [2, 3, "X"]]}', [(1, 2, "X")], (0, 2)),
    ],
)
def test_unknown_tags_and_spans_mark_tokens_as_unannotated(write, content, mentions, unknown):
    [sentence] = read_sentences(write(content))
    assert (list(sentence.mentions), sentence.unknown_indices) == (mentions, unknown)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"text": "Oslo", "label": [[0, 9, "X"]]}', r"data.txt:1: the span \[0, 9\) does not fit"),
        ('{"text": "in Oslo", "spans": [{"start": 0, "end": 4, "label": "X", "text": "Oslo"}]}', "but quotes 'Oslo'"),
        ('{"text": "a", "label": []}\n{"text": "b"}', "data.txt:2: the record has no list of spans"),
        ('{"text": "a b", "label": ["sport"]}', r"2 token\(s\) but 1 tag"),
        ('{"tokens": ["a", "b"], "tags": ["O"]}', r"2 token\(s\) but 1 tag"),
        ('{"text": "\\ud800", "label": []}', "surrogate"),
        ("text,tags\nAda,B-PER O\n", r"data.txt:2: the record has 1 token\(s\) but 2"),
        ("word,tag\nAda,\n", "data.txt:2: the cell under 'tag' is empty"),
        ("word,tag\n1,000,O\n", "data.txt:2: this row has more cells"),
        ("1\tAda" + "\t_" * 8, "no column of tags for task=ner"),
        ("w" * 100_001 + " O\n", "over the limit of 100,000 characters"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_raises_an_error_with_its_cause(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_pairs(write(content))


def test_sentence_over_the_token_limit_is_rejected(write, monkeypatch):
    monkeypatch.setattr(limits, "MAX_SENTENCE_TOKENS", 2)
    for name in ("tag first", "doccano", "token spans", "kaggle"):
        with pytest.raises(SeqtagError, match="over the limit of 2 tokens"):
            read_pairs(write(FILES[name]))


@pytest.mark.parametrize("name", FILES)
def test_corrupted_file_gives_valid_sentences_or_a_seqtag_error(write, name):
    generator = random.Random(name)
    success_count = 0
    fragments = [
        *(character.encode() for character in '\t\n\r ,;"[]{}:-0?#'),
        b"\xff",
        b"\0",
        b"null",
        b"[]",
        b"{}",
        b"-1",
        b"1e999",
        b"true",
    ]
    for _ in range(150):
        content = bytearray(FILES[name].encode())
        for _ in range(generator.choice([1, 1, 2, 20])):
            offset = generator.randrange(len(content) + 1)
            content[offset : offset + generator.choice([0, 0, 1, 5])] = generator.choice(
                [*fragments, generator.randbytes(3), b""]
            )
        task = generator.choice(
            [
                NER,
                NER,
                None,
                get_task(TaskConfig("punct", True, None, "marks")),
                get_task(TaskConfig("sums", True, None, "numbers")),
            ]
        )
        with suppress(SeqtagError):
            for sentence in read_sentences(write(bytes(content), generator.choice(["data"] * 9 + ["data.gz"])), task):
                assert all(0 <= start < end <= len(sentence.tokens) for start, end, _ in sentence.mentions)
            success_count += 1
    assert 0 < success_count < 150


def test_inspect_reports_statistics_and_findings(command, write, tmp_path):
    write("Ada B-PER\nran O\n\nto O\nOslo B-LOC\n\nAda B-PER\nsaw O\nOslo I-ORG\n", "c/train.txt")
    write("Ada B-PER\nran O\n\nOslo O\nMay B-DATE\n", "c/test.txt")
    inspection = json.loads(command("inspect", "c", "--json").out)
    assert [inspection[key] for key in ("format", "scheme", "sentences", "tokens")] == ["conll", "BIO", 5, 11]
    assert inspection["spans"] == {"PER": 3, "LOC": 1, "ORG": 1, "DATE": 1}
    assert (inspection["broken"], inspection["types_missing_from_train"]) == (
        [{"file": "c/train.txt", "line": 9}],
        ["DATE"],
    )
    assert inspection["shared_sentences"] == [{"splits": ["train", "test"], "sentences": 1, "example": "Ada ran"}]
    assert [(entry["text"], entry["labels"]) for entry in inspection["inconsistent"]] == [
        ("Oslo", {"LOC": 1, "ORG": 1, "O": 1})
    ]
    assert "c/train.txt:9" in command("inspect", "c").out


@pytest.mark.corpus
@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("conll2000", {"sentences": [8936, 2012]}),
        ("ud-ewt", {"sentences": [12544, 2001, 2077], "tokens": [204577, 25147, 25094]}),
        ("atis", {"sentences": [4478, 500, 893]}),
        ("mit-restaurant", {"sentences": [7660, 815, 706]}),
        ("scierc", {"sentences": [1861, 275, 551]}),
        ("scierc/test_triples.json", {"spans": [1685]}),
        ("ted --task=punct", {"tokens": [2136960, 295790, 12822, 12626]}),
        ("exports/doccano.jsonl", {"documents": [454], "spans": [444]}),
        ("exports/label-studio.json", {"documents": [5], "spans": [101]}),
        ("exports/prodigy.jsonl", {"documents": [500], "spans": [238]}),
        ("exports/brat", {"documents": [20], "spans": [158]}),
        (
            "exports/integer-tags.json --tag-names=O,B-ORG,B-MISC,B-PER,I-PER,B-LOC,I-ORG,I-MISC,I-LOC",
            {"spans": [5648]},
        ),
        ("odd/media-latin1.crf --encoding=latin-1", {"sentences": [1259]}),
    ],
)
def test_real_corpora_and_exports_have_their_expected_counts(command, corpora, path, expected):
    name, *options = path.split()
    splits = json.loads(command("inspect", corpora / name, *options, "--json").out)["splits"].values()
    counts = {key: [sum(split[key].values()) if key == "spans" else split[key] for split in splits] for key in expected}
    assert counts == expected
