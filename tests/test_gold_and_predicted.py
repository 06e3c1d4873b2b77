"""Predictions are never read as gold annotations, and old annotations never as predictions."""

import json

import pytest
from conftest import SAMPLE

from seqtag import SeqtagError
from seqtag.core.records import flatten_sentences
from seqtag.data.annotations import read_annotations
from seqtag.data.config import ColumnConfig, TaskConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.tasks.task import get_task

NER = get_task(TaskConfig("ner", False, None))
CHUNK = get_task(TaskConfig("chunk", False, 2))
POS = get_task(TaskConfig("pos", True, 1))
PUNCT = get_task(TaskConfig("punct", True, None, "marks"))
TEXT = "Ada flew to Oslo."
OLD_SPAN = {"start": 4, "end": 8, "label": "OLD"}


def read_labels(path, task=NER, **options):
    documents = read_annotations(path, ReadRequest(task, **options)).documents
    return [mention.label for sentence in flatten_sentences(documents) for mention in sentence.mentions]


@pytest.mark.parametrize(
    ("task", "rows", "expected"),
    [
        (NER, "Ada\tB-PER\tB-LOC\nran\tO\tB-LOC\n", ["PER"]),
        (CHUNK, "Ada\tB-NP\tO\nran\tB-VP\tB-NP\n", ["NP", "VP"]),
        (POS, "Ada\tNNP\tNN\n", ["NNP"]),
        (PUNCT, "well\tCOMMA\tO\nyes\tPERIOD\tCOMMA\n", ["COMMA", "PERIOD"]),
    ],
)
def test_predictions_file_of_a_run_gives_its_gold_column(write, task, rows, expected):
    path = write(rows, "run/test_predictions.conll")
    assert read_labels(path, task) == expected
    assert (
        read_labels(path, task, column_config=ColumnConfig(tag_column=-1), is_column_config_inherited=True) == expected
    )


def test_evaluate_scores_a_predictions_file_against_its_gold_column(command, ner_run, write):
    rows = (ner_run.run_dir / "test_predictions.conll").read_text().replace("\tB-PER\t", "\tB-OTHER\t")
    path = write(rows, "test_predictions.conll")
    assert json.loads(command("evaluate", ner_run.run_dir, path, "--json").out)["types"]["OTHER"]["recall"] == 0


@pytest.mark.parametrize(
    ("task", "rows"),
    [
        (NER, "Ada NNP B-PER B-PER\nOslo NNP B-LOC O\n"),
        (NER, "Ada B-PER B-PER\nLovelace I-PER O\n"),
        (NER, "Ada B-PER B-LOC\nOslo B-LOC B-PER\n"),
        (CHUNK, "Ada B-NP B-NP\nran B-VP B-NP\n"),
        (PUNCT, "well COMMA COMMA\nyes PERIOD COMMA\n"),
    ],
)
def test_conlleval_layout_is_rejected_unless_the_gold_column_is_set(write, task, rows):
    with pytest.raises(SeqtagError, match="Name the gold column"):
        read_labels(write(rows), task, labels=["PER"])
    assert read_labels(write(rows), task, column_config=ColumnConfig(tag_column=-2))[0] in ("PER", "NP", "COMMA")


@pytest.mark.parametrize(
    ("rows", "column_config", "expected"),
    [
        ("EU NNP B-NP B-ORG\nrejects VBZ B-VP O\n", ColumnConfig(), ["ORG"]),
        ("it PRP B-NP O\nran VBD B-VP O\n", ColumnConfig(), []),
        ("1 Oslo B-ORG B-LOC\n2 Zoo I-ORG O\n3 in O O\n4 Oslo B-LOC O\n", ColumnConfig(), ["ORG", "LOC", "LOC"]),
        ("Ada B-PER O\nran O O\n", ColumnConfig(), ["PER"]),
        ("Oslo B-LOC B-LOC\nAda O B-PER\n", ColumnConfig(feature_columns=(1,)), ["LOC", "PER"]),
        ("token,gold,predicted\nAda,B-PER,B-LOC\n", ColumnConfig(), ["PER"]),
    ],
)
def test_chunk_layer_and_feature_columns_are_not_detected_as_predictions(write, rows, column_config, expected):
    assert read_labels(write(rows), column_config=column_config, labels=["LOC", "ORG", "PER"]) == expected


@pytest.mark.parametrize("output_format", ["jsonl", "doccano", "prodigy", "label-studio", "text", "html"])
def test_output_of_predict_is_rejected_as_gold(command, ner_run, write, output_format):
    texts = write(json.dumps({"text": TEXT, "answer": "accept"}) + '\n{"text": "it rained"}', "texts.jsonl")
    path = write(command("predict", ner_run.run_dir, texts, "--output-format", output_format).out)
    assert not command("evaluate", ner_run.run_dir, path, status=2).out
    with pytest.raises(SeqtagError):
        read_labels(path)


def test_evaluate_warns_about_columns_that_equal_its_predictions(command, ner_run, write):
    path = write(command("predict", ner_run.run_dir, "--text", TEXT, "--output-format=conll").out)
    assert "equals the model's predictions" in command("evaluate", ner_run.run_dir, path).err


@pytest.mark.parametrize(
    ("tool", "changes"), [("doccano", {"Comments": []}), ("doccano", {"label": []}), ("prodigy", {"answer": "accept"})]
)
def test_reviewed_predictions_are_gold(command, ner_run, write, tool, changes):
    record = json.loads(command("predict", ner_run.run_dir, "--text", TEXT, "--output-format", tool).out)
    assert read_labels(write(f"{json.dumps(record)}\n{json.dumps(record | changes)}"))[:2] == ["PER", "LOC"]


@pytest.mark.parametrize(
    "old_fields",
    [
        {"label": [[4, 8, "OLD"]]},
        {"entities": [OLD_SPAN], "ner_tags": ["B-OLD"], "Comments": []},
        {"spans": [OLD_SPAN], "answer": "accept", "_input_hash": 1, "tokens": [{"text": "Ada"}]},
        {"answer": "reject"},
        {"data": {"text": TEXT}, "annotations": [{"result": [{"value": {"start": 4, "end": 8, "labels": ["OLD"]}}]}]},
    ],
)
@pytest.mark.parametrize("output_format", ["jsonl", "doccano", "prodigy", "label-studio"])
def test_convert_gives_the_predicted_spans_unreviewed(command, ner_run, write, old_fields, output_format):
    texts = write("\n".join(json.dumps({"text": text, **old_fields}) for text in (TEXT, "it was so")), "texts.jsonl")
    path = write(command("predict", ner_run.run_dir, texts, "--output-format", output_format).out)
    records = list(map(json.loads, command("convert", path, "-", "--to=prodigy", "--task=ner").out.splitlines()))
    assert [[span["label"] for span in record["spans"]] for record in records] == [["PER", "LOC"], []]
    assert not any(record.keys() & {"answer", "label", "entities", "annotations"} for record in records)


def test_score_of_predict_output_equals_evaluate(command, ner_run, write):
    gold = write((SAMPLE / "test.txt").read_text().replace("-PER", "-MISC"), "gold.txt")
    expected = json.loads(command("evaluate", ner_run.run_dir, gold, "--json").out)
    assert 0 < expected["f1"] < 1
    for output_format in ("jsonl", "conll", "doccano", "label-studio"):
        path = write(command("predict", ner_run.run_dir, gold, "--output-format", output_format).out)
        actual = json.loads(command("score", gold, path, "--json").out)
        assert [actual[key] for key in ("f1", "accuracy", "tokens")] == [
            expected[key] for key in ("f1", "accuracy", "tokens")
        ]
