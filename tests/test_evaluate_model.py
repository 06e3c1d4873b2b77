"""`seqtag.evaluate_model`."""

import json

import pytest
from conftest import SAMPLE

import seqtag

TOKENS = ["Ada", "flew", "to", "Oslo", "."]
# The model finds Ada and Oslo, so one of its two spans matches one of these two.
TAGS = ["B-PER", "O", "O", "B-ORG", "O"]
RECORD = {"tokens": TOKENS, "tags": TAGS}


def test_evaluate_model_returns_the_json_of_the_command(command, ner_run, tagger):
    path = SAMPLE / "test.txt"
    expected = json.loads(command("evaluate", ner_run.run_dir, path, "--json").out)
    assert seqtag.evaluate_model(str(ner_run.run_dir), str(path)) == expected
    assert seqtag.evaluate_model(tagger, path) == expected
    assert expected["f1"] == ner_run.metrics["test"]["f1"]


@pytest.mark.parametrize(
    "record", [RECORD, (TOKENS, TAGS), {"text": "Ada flew to Oslo.", "label": [[0, 3, "PER"], [12, 16, "ORG"]]}]
)
def test_evaluate_model_accepts_records(tagger, record):
    for data in ([record], iter([record])):
        scores = seqtag.evaluate_model(tagger, data)
        assert (scores["f1"], scores["support"], scores["accuracy"]) == (0.5, 2, 0.8)


def test_evaluate_model_accepts_dataframe(tagger):
    pandas = pytest.importorskip("pandas")
    assert seqtag.evaluate_model(tagger, pandas.DataFrame([RECORD])) == seqtag.evaluate_model(tagger, [RECORD])


def test_reader_options_select_columns_names_and_encoding(tagger, write):
    rows = "".join(f"{tag} {token} é\n" for token, tag in zip(TOKENS, "10020", strict=True))
    options = {"token_column": 1, "tag_column": 0, "tag_names": ["O", "B-PER", "B-ORG"], "encoding": "latin-1"}
    assert seqtag.evaluate_model(tagger, write(rows.encode("latin-1")), **options)["f1"] == 0.5
    assert seqtag.evaluate_model(tagger, [{"a": TOKENS, "b": TAGS}], token_column="a", tag_column="b")["f1"] == 0.5


def test_load_options_apply_to_a_model_path(ner_run):
    assert seqtag.evaluate_model(ner_run.model_dir, [RECORD], threshold=1.0)["recall"] == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.5}, "threshold= has no effect on a loaded Tagger"),
        ({"encoding": "latin-1"}, "encoding= has no effect on data"),
        ({"tag_column": 1}, "tag_column= has no effect on data"),
        ({"tag_names": "O,B-PER"}, "wrong type.*tag_names"),
        ({"feature_columns": [1]}, "takes 0 feature column"),
        ({"data": RECORD}, "data must be a path, a list of records or a DataFrame, not dict"),
        ({"data": []}, "data .* no sentences"),
        ({"model": None}, "model must be a path or a Tagger, not NoneType"),
    ],
)
def test_evaluate_model_rejects_invalid_arguments(tagger, options, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        seqtag.evaluate_model(**{"model": tagger, "data": [RECORD], **options})
