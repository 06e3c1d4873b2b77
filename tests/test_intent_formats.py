"""Reading and converting the intents of utterances."""

import json
from pathlib import Path

import pandas as pd
import pytest

from seqtag.core.errors import SeqtagError
from seqtag.core.records import AnnotatedText, Mention, TextSpan, flatten_sentences
from seqtag.data.annotations import InMemoryRecords, read_annotations
from seqtag.data.config import DataConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.splits import find_splits
from seqtag.tasks.read_options import load_task
from seqtag.text.alignment import fit_tokenizer_to_spans, split_annotated_text

EXPECTED = [
    (("fly", "to", "oslo"), (Mention(2, 3, "city"),), "book flight"),
    (("hello",), (), None),
    (("rain", "in", "rome"), (Mention(2, 3, "city"),), "weather"),
]


def read_sentences(source, task_name="slu"):
    return flatten_sentences(read_annotations(source, ReadRequest(load_task(task_name))).documents)


def read_utterances(source, task_name="slu"):
    return [(sentence.tokens, sentence.mentions, sentence.intent) for sentence in read_sentences(source, task_name)]


@pytest.fixture
def parallel_directory(write):
    write("fly to oslo\nhello\nrain in rome\n", "corpus/seq.in")
    write("O O B-city\nO\nO O B-city\n", "corpus/seq.out")
    return write("book flight\n\nweather\n", "corpus/label").parent


@pytest.mark.parametrize(
    ("intent", "expected"),
    [("book", [("book", (Mention(4, 5, "city"),))]), (None, [(None, ()), (None, (Mention(2, 3, "city"),))])],
)
def test_a_text_with_an_intent_is_one_sentence(intent, expected):
    annotated = AnnotatedText("Hello! Fly to Oslo.", (TextSpan(14, 18, "city"),), intent=intent)
    sentences = split_annotated_text(annotated, fit_tokenizer_to_spans([annotated]), None, cut=False)
    assert [(sentence.intent, sentence.mentions) for sentence in sentences] == expected


@pytest.mark.parametrize("content", ["book flight\n\nweather\n", "\ufeff book  flight \r\n \r\nweather\r\n\r\n"])
def test_the_label_file_gives_the_intents(parallel_directory, write, content):
    write(content, "corpus/label")
    assert read_utterances(parallel_directory) == EXPECTED


def test_other_tasks_do_not_read_intents(parallel_directory):
    assert [sentence.intent for sentence in read_sentences(parallel_directory, "ner")] == [None] * 3


@pytest.mark.parametrize(
    ("content", "message"), [("a\nb\n", r"no line for the utterance at .*seq.in:3"), ("a\nb\nc\nd\n", "label:4 has an")]
)
def test_a_misaligned_label_file_is_refused(parallel_directory, write, content, message):
    write(content, "corpus/label")
    with pytest.raises(SeqtagError, match=message):
        read_sentences(parallel_directory)


def test_without_a_tag_file_the_slots_are_unannotated(parallel_directory):
    (parallel_directory / "seq.out").unlink()
    first = read_sentences(parallel_directory)[0]
    assert (first.intent, first.mentions, first.unknown_indices) == ("book flight", (), (0, 1, 2))


def test_a_prefixed_label_file_is_not_a_split(write):
    for name, content in {"seq.in": "hi", "seq.out": "O", "label": "greet"}.items():
        write(content, f"corpus/train.{name}")
    sources = find_splits(DataConfig(dir="corpus"))
    assert sources == {"train": Path("corpus/train.seq.in")}
    assert read_utterances(sources["train"]) == [(("hi",), (), "greet")]


@pytest.mark.parametrize("target", ["parallel", "jsonl", "csv", "tsv", "conllu", "doccano", "prodigy", "label-studio"])
def test_convert_keeps_the_intents(parallel_directory, command, caplog, target):
    command("convert", parallel_directory, "converted", "--to", target)
    assert read_utterances("converted") == EXPECTED
    command("convert", "converted", "restored", "--to", "parallel")
    assert read_utterances("restored") == EXPECTED
    assert "the intents" not in caplog.text


@pytest.mark.parametrize("target", ["conll", "brat"])
def test_convert_reports_dropped_intents(parallel_directory, command, caplog, target):
    command("convert", parallel_directory, "converted", "--to", target)
    assert f"Not written to {target}: the intents" in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        "Intent,Text,Slots\nbook flight,fly to oslo,O O B-city\n,hello,O\nweather,rain in rome,O O B-city\n",
        "sentence_id,token,tag,intent\n1,fly,O,book flight\n1,to,O,\n1,oslo,B-city,\n2,hello,O,\n"
        "3,rain,O,weather\n3,in,O,weather\n3,rome,B-city,weather\n",
        "# id = 1\n# intent = book flight\nfly\tO\nto\tO\noslo\tB-city\n\nhello\tO\n\n"
        "# intent: weather\nrain\tO\nin\tO\nrome\tB-city\n",
    ],
    ids=["sentence rows", "token rows", "comments"],
)
def test_tables_give_intents(write, content):
    assert read_utterances(write(content)) == EXPECTED


def test_inspect_counts_the_intents(parallel_directory, command):
    assert json.loads(command("inspect", parallel_directory, "--json").out)["intents"] == {
        "book flight": 1,
        "weather": 1,
    }
    assert "  book flight" in command("inspect", parallel_directory).out


def test_a_dataframe_gives_intents():
    columns = {
        "text": ["fly to oslo", "hello", "rain in rome"],
        "spans": [[[7, 11, "city"]], [], [[8, 12, "city"]]],
        "intent": ["book flight", float("nan"), "weather"],
    }
    assert read_utterances(InMemoryRecords("train", pd.DataFrame(columns))) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "text,intent\nfly to oslo,book\nhello,greet\n",
        "intent\ttext\nbook\tfly to oslo\ngreet\thello\n",
        '{"text": "fly to oslo", "intent": "book"}\n{"text": "hello", "intent": "greet"}\n',
        '{"tokens": ["fly", "to", "oslo"], "intent": "book"}\n{"tokens": ["hello"], "intent": "greet"}\n',
    ],
)
def test_records_without_slots_are_unannotated(write, content):
    actual = [(item.tokens, item.unknown_indices, item.intent) for item in read_sentences(write(content))]
    assert actual == [(("fly", "to", "oslo"), (0, 1, 2), "book"), (("hello",), (0,), "greet")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("token,tag,intent\nfly,O,book\nhome,B-city,cancel\n", "has the intents 'book' and 'cancel'"),
        ('{"tokens": ["hi"], "tags": ["O"], "intent": {"id": 1}}', "the intent must be a string"),
        ('{"tokens": ["oslo"], "my_column": ["B-city"], "intent": "book"}', "--tag-column"),
    ],
)
def test_ambiguous_intents_and_unread_slots_are_refused(write, content, message):
    with pytest.raises(SeqtagError, match=message):
        read_sentences(write(content))


@pytest.mark.parametrize(
    "content",
    [
        "token\ttag\n# intent = greet\nhi\tO\nAda\tB-PER\n\nwell\tO\n\n# intent = book\nfly\tO\n",
        "token,tag\n# intent = greet,\nhi,O\nAda,B-PER\n,\nwell,O\n# intent = book,\nfly,O\n",
        "sentence,token,tag\n# intent = greet\n1,hi,O\n1,Ada,B-PER\n2,well,O\n# intent = book\n3,fly,O\n",
    ],
)
def test_intent_comments_are_read_below_a_header(write, content):
    sentences = flatten_sentences(read_annotations(write(content), ReadRequest()).documents)
    expected = [(("hi", "Ada"), "greet"), (("well",), None), (("fly",), "book")]
    assert [(sentence.tokens, sentence.intent) for sentence in sentences] == expected
