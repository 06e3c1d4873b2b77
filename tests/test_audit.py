"""`seqtag audit`, and its ranking."""

import json
import random

import pytest
from conftest import SMALL

from seqtag.core.records import Document, Mention, Sentence, flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.formats.protocol import ReadRequest
from seqtag.reports.label_errors import find_fixes, rank_records
from seqtag.tasks.read_options import load_task

TOKENS = ("Ada", "Lee", "flew", "to", "Oslo")
PERSON = Mention(0, 2, "PER")
CITY = Mention(4, 5, "LOC")
NAMES = ["Ada Lee", "Bo Ek", "Cy Young", "Di Moss", "Ed Holm", "Flo Berg", "Gus Lund", "Hal Voss"]
CITIES = ["Oslo", "Rome", "Lima", "Bern", "Riga", "Kyiv", "Baku", "Doha", "Apia", "Suva"]
QUICK = (*SMALL, "embedder=scratch", "trainer.max_epochs=15", "optimizer.lr=0.02", "model.dropout=0.2")


def find_likely_fixes(sentence, alternatives, learnable=None):
    fixes = find_fixes(sentence, alternatives, sentence.mentions if learnable is None else learnable)
    return [(fix.kind, fix.annotated, fix.suggested) for fix in fixes if fix.odds > 1]


@pytest.fixture
def predict_from_capitals(monkeypatch):
    """Replace the training by a rule: each capitalized token but the first is a LOC."""

    def predict_sentences(config, model_config, corpus, floor):
        for sentence in flatten_sentences(corpus.train):
            indices = [index for index, token in enumerate(sentence.tokens) if index and token.istitle()]
            yield sentence, [(Mention(index, index + 1, "LOC"), 0.999) for index in indices]

    monkeypatch.setattr("seqtag.commands.audit.predict_out_of_fold", predict_sentences)


def write_records(write, records):
    return write("".join(json.dumps(record) + "\n" for record in records), "export, v2.jsonl")


@pytest.mark.parametrize(
    ("mentions", "expected"),
    [
        ((PERSON, CITY), []),
        ((PERSON,), [("missing", None, CITY)]),
        ((PERSON, Mention(2, 3, "LOC"), CITY), [("spurious", Mention(2, 3, "LOC"), None)]),
        ((PERSON, Mention(4, 5, "PER")), [("mistyped", Mention(4, 5, "PER"), CITY)]),
        ((Mention(0, 1, "PER"), CITY), [("boundary", Mention(0, 1, "PER"), PERSON)]),
    ],
)
def test_each_kind_of_error_gets_its_fix(mentions, expected):
    assert find_likely_fixes(Sentence(TOKENS, mentions), [(PERSON, 0.999), (CITY, 0.999)]) == expected


def test_unannotated_tokens_and_unlearnable_spans_are_not_errors():
    sentence = Sentence(TOKENS, (PERSON, Mention(1, 2, "LOC")), unknown_indices=(4,))
    assert find_likely_fixes(sentence, [(PERSON, 0.999), (CITY, 0.999)], [PERSON]) == []


def test_a_nested_span_is_missing_and_does_not_replace_the_outer_one():
    inner = Mention(1, 2, "LOC")
    assert find_likely_fixes(Sentence(TOKENS, (PERSON,)), [(PERSON, 0.99), (inner, 0.999)]) == [
        ("missing", None, inner)
    ]


def test_a_nested_span_can_be_spurious():
    inner = Mention(1, 2, "LOC")
    assert find_likely_fixes(Sentence(TOKENS, (PERSON, inner)), [(PERSON, 0.999)]) == [("spurious", inner, None)]


@pytest.mark.parametrize(("frequent_mentions", "expected"), [((), "missing"), ((Mention(4, 5, "PER"),), "mistyped")])
def test_the_frequent_kind_of_error_ranks_first(frequent_mentions, expected, tagger):
    doubtful = [(Sentence(TOKENS, ()), [(CITY, 0.4)])]
    doubtful.append((Sentence(TOKENS, (Mention(4, 5, "PER"),)), [(CITY, 0.8), (Mention(4, 5, "PER"), 0.2)]))
    predictions = doubtful + [(Sentence(TOKENS, frequent_mentions), [(CITY, 0.999)]) for _ in range(30)]
    documents = [Document((sentence,)) for sentence, _ in predictions]
    assert rank_records(documents, predictions, tagger.model_config.model)[30].fixes[0].kind == expected


def test_corrupted_records_rank_first(command, write):
    generator = random.Random(0)
    records = []
    for name in NAMES:
        for city in CITIES:
            text = f"{name} {generator.choice(['flew to', 'lives in', 'drove to'])} {city} today."
            spans = [[0, len(name), "PER"], [text.index(city), text.index(city) + len(city), "LOC"]]
            records.append({"id": len(records), "text": text, "label": spans})
    del records[5]["label"][1]
    records[22]["label"][1][2] = "PER"
    records[47]["label"][0][1] = 2
    records[63]["label"].append([len(records[63]["text"]) - 6, len(records[63]["text"]) - 1, "LOC"])
    output = command("audit", write_records(write, records), *QUICK, "--count", 4, "--output-format", "jsonl").out
    ranked = [json.loads(line) for line in output.splitlines()]
    kinds = {record["id"]: record["audit_fixes"][0]["kind"] for record in ranked}
    assert kinds == {5: "missing", 22: "mistyped", 47: "boundary", 63: "spurious"}
    assert all(record.items() >= records[record["id"]].items() for record in ranked)


@pytest.mark.usefixtures("predict_from_capitals")
@pytest.mark.parametrize("output_format", ["jsonl", "doccano", "prodigy", "label-studio"])
def test_output_is_read_back_with_its_annotations_and_fields(command, write, output_format):
    text = "We saw Rome.\n\n🙂 so  did Oslo."
    records = [
        {"id": 1, "text": "to Bern", "label": [[3, 7, "LOC"]]},
        {"id": 2, "text": text, "label": [[7, 11, "LOC"]]},
    ]
    output = command("audit", write_records(write, records), *QUICK, "--output-format", output_format).out
    first, second = read_annotations(write(output, "audit.json"), ReadRequest(load_task("ner"))).documents
    annotated = first.original_text
    assert (annotated.text, [span[:3] for span in annotated.spans]) == (text, [(7, 11, "LOC")])
    assert (annotated.fields["id"], second.original_text.fields["id"]) == (2, 1)
    assert annotated.fields["audit_note"] == "missing: none -> [Oslo LOC]"
    start = text.index("Oslo")
    expected = {"start": start, "end": start + 4, "label": "LOC", "text": "Oslo"}
    assert annotated.fields["audit_fixes"][0]["suggested"] == expected


@pytest.mark.usefixtures("predict_from_capitals")
def test_each_sentence_of_a_column_file_is_a_record(command, write):
    path = write("-DOCSTART- O\n\nto O\nBern B-LOC\n\nin O\nRome B-PER\n")
    assert command("audit", path, *QUICK, "--count", 1).out.splitlines() == [
        f"{path}:6: score 1.00",
        "  mistyped: [Rome PER] -> [Rome LOC], in: in Rome",
    ]


@pytest.mark.usefixtures("predict_from_capitals")
def test_a_tokenized_record_keeps_its_fields_and_has_token_offsets(command, write):
    record = {"id": "a", "tokens": ["in", "Rome"], "tags": ["O", "B-PER"]}
    actual = json.loads(command("audit", write_records(write, [record]), *QUICK, "--output-format", "jsonl").out)
    assert actual.items() >= {**record, "text": "in Rome"}.items()
    assert actual["audit_fixes"][0]["suggested"] == {"start": 1, "end": 2, "label": "LOC", "text": "Rome"}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("run_dir=out", "run_dir has no effect"),
        ("data.dev=dev.txt", "data.dev has no effect"),
        ("trainer.devices=2", "one device"),
        ("task=punct", "no annotated records"),
        ("task=ner", "too few for 5 folds"),
    ],
)
def test_inapplicable_settings_and_too_little_data_are_refused(command, write, setting, message):
    assert message in command("audit", write("Oslo B-LOC\n"), setting, "embedder=scratch", status=2).err
