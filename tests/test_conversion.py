"""Converting annotations between formats."""

import json
import random

import pytest
from format_samples import (
    EXPECTED,
    FILES,
    NER,
    TEXTS,
    format_jsonl,
    make_label_studio_task,
    read_pairs,
)

from seqtag.core import schemes
from seqtag.core.records import Document, Mention, Sentence, flatten_sentences, sort_mentions
from seqtag.data.annotations import read_annotations
from seqtag.data.conversion import convert_annotations
from seqtag.data.formats.lossy_conversion import RAW_TEXT_FORMATS
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.writers import WRITERS
from seqtag.text.alignment import join_sentences


def make_random_documents(generator, *, is_nested, has_spaces):
    words = ["a", "Ada", "#", '"', "'", ",", ";", "=SUM(A1)", "'=", "-", "é", "杭", "🙂", "\\", "O", "[", "{", "?", "_"]
    if has_spaces:
        words += ["10 000", "a\u2028b"]

    def make_sentence():
        boundaries = sorted(generator.sample(range(9), 5))
        mentions = [Mention(*boundaries[index : index + 2], generator.choice(["X", "y-z"])) for index in (0, 1, 3)]
        if is_nested:
            mentions.append(Mention(boundaries[0], boundaries[2], "OUTER"))
        unknown = (9,) if generator.randint(0, 1) else ()
        return Sentence(tuple(generator.choices(words, k=10)), sort_mentions(mentions), unknown_indices=unknown)

    return [Document(tuple(make_sentence() for _ in range(size))) for size in (2, 1, generator.randint(1, 3))]


@pytest.mark.parametrize("target", [*WRITERS, "dataset"])
@pytest.mark.parametrize(
    "scheme", [schemes.IOB1, schemes.BIO, schemes.BIOES, schemes.BILOU, schemes.BMES], ids=lambda scheme: scheme.name
)
def test_round_trip_through_each_format_preserves_annotations(target, scheme):
    generator = random.Random(target)
    for trial in range(2 if target == "dataset" else 20):
        is_nested = target in (*RAW_TEXT_FORMATS, "jsonl") and trial % 2
        documents = make_random_documents(generator, is_nested=is_nested, has_spaces=target != "parallel")
        convert_annotations(Annotations("", "", "BIO", documents), f"out{trial}", target, scheme, "?")
        actual = read_annotations(f"out{trial}", ReadRequest(NER)).documents
        if target in RAW_TEXT_FORMATS:
            texts = [join_sentences(document.sentences, "?") for document in documents]
            assert [(document.original_text.text, document.original_text.spans) for document in actual] == [
                (text.text, text.spans) for text in texts
            ]
            continue
        before, after = (
            [(sentence.tokens, sentence.mentions, sentence.unknown_indices) for sentence in flatten_sentences(version)]
            for version in (documents, actual)
        )
        assert before == after
        assert target == "parallel" or [len(document.sentences) for document in actual] == [
            len(document.sentences) for document in documents
        ]


def test_convert_reports_content_that_the_target_cannot_store(command, write, tmp_path):
    path = write(format_jsonl([{"id": 3, "text": "Oslos Zoo", "label": [[0, 9, "ORG"], [0, 4, "LOC"]]}]))
    assert "data.txt:1: spans overlap, and conll cannot" in command("convert", path, "out", "--to=conll", status=2).err
    assert not (tmp_path / "out").exists()
    output = command("convert", path, "-", "--to=conll", "--drop-overlaps", "--scheme=bioes")
    assert output.out == "Oslo\tB-ORG\ns\tI-ORG\nZoo\tE-ORG\n\n"
    assert "overlapping spans of 1 sentence(s); the spacing of the raw text; the fields id" in output.err
    assert json.loads(command("convert", path, "-", "--to=doccano").out) == json.loads(path.read_text())
    assert "already exists" in command("convert", path, path, "--to=jsonl", status=2).err
    assert (
        "cannot hold the token '10 000'" in command("convert", write("10 000\tO\n"), "o", "--to=parallel", status=2).err
    )
    assert "'=SUM(A1)" in command("convert", write("=SUM(A1) B-X\n"), "-", "--to=csv").out


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('{"id": 1, "tokens": ["a"], "ner_tags": ["B-X"], "pos_tags": ["N"]}', ["the fields id, pos_tags"]),
        (
            '{"tokens": ["a"], "spans": [{"start": 0, "end": 1, "label": "X", "kb": 1}], "relations": []}',
            ["relations", "span fields kb"],
        ),
        (FILES["conllu"], ["columns upos, misc", "1 comment line", "1 multiword range"]),
        (FILES["kaggle"], ["the columns Sentence #, POS"]),
        (FILES["prodigy"], ["the fields tokens"]),
        (json.dumps([{"id": 4, **make_label_studio_task(*TEXTS[0])}]), ["relation results", "task fields id"]),
    ],
)
def test_convert_reports_unread_content(command, write, content, expected):
    notices = command("convert", write(content), "-", "--to=doccano").err
    assert [phrase for phrase in expected if phrase not in notices] == []


@pytest.mark.parametrize("target", [name for name in WRITERS if name != "brat"])
def test_convert_reports_no_unread_content_in_its_own_output(command, write, target):
    command("convert", write("-DOCSTART- O\n\na B-X\n\nb O\nc O\n\n-DOCSTART- O\n\nd O\n"), "first", "--to", target)
    assert "Not read" not in command("convert", "first", "-", "--to=jsonl").err


def test_convert_reports_brat_relations_events_attributes_and_notes(command, write):
    write("Ada left", "brat/1.txt")
    lines = ["T1\tPER 0 3\tAda", "R1\tIs Arg1:T1 Arg2:T1", "E1\tGo:T1", "A1\tNegated E1", "#1\tAnnotatorNotes T1\tok"]
    write("\n".join(lines), "brat/1.ann")
    assert "relations (1); events (1); attributes (1); notes (1)" in command("convert", "brat", "out", "--to=brat").err


def test_second_annotation_is_reported_in_training_and_conversion(command, write, caplog):
    task = make_label_studio_task(*TEXTS[0])
    path = write(json.dumps([task | {"annotations": [{"result": []}, *task["annotations"]]}]))
    assert read_pairs(path) == EXPECTED[:1]
    assert "1 task(s) have several annotations" in caplog.text
    assert "other annotations of the same task (1)" in command("convert", path, "-", "--to=label-studio").err


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("doccano", "convert data.txt - --to=conll --tag-column=1"),
        ("doccano", "convert data.txt - --to=conll --tag-names=O,B-X"),
        ("numbered", "convert data.txt - --to=conll --tag-names=O,B-X"),
        ("numbered", "convert data.txt - --to=doccano --scheme=BIOES"),
        ("numbered", "convert data.txt - --to=jsonl --drop-overlaps"),
        ("tokens and tags", "score data.txt data.txt --token-column=1"),
        ("doccano", "score data.txt data.txt --strict"),
    ],
)
def test_option_with_no_effect_is_rejected(command, write, name, arguments):
    write(FILES[name])
    option = arguments.split()[-1].partition("=")[0]
    assert f"{option} has no effect" in command(*arguments.split(), status=2).err


@pytest.mark.parametrize("first_number", [0, 1])
@pytest.mark.parametrize("comment", ["", "# intent = greet\n"])
def test_token_numbers_of_short_sentences_are_not_sentence_ids(write, first_number, comment):
    sentences = [("rain",), ("York",), ("hi",), ("fly", "home")]
    rows = ("".join(f"{n}\t{word}\tO\n" for n, word in enumerate(words, first_number)) for words in sentences)
    path = write("id\ttoken\ttag\n" + "\n".join(comment + block for block in rows), "data.conll")
    actual = flatten_sentences(read_annotations(path, ReadRequest()).documents)
    assert [(sentence.tokens, sentence.intent) for sentence in actual] == [
        (words, "greet" if comment else None) for words in sentences
    ]
