"""Model directories of each format version, compared with the predictions of the code that wrote them."""

import json
from pathlib import Path

import pytest
from saved_models.record import load_record, predict_spans, record_model

from seqtag.inference.model_directory import FORMAT_VERSION

RECORDS = {
    (version, overrides): record
    for version in range(1, FORMAT_VERSION + 1)
    for overrides, record in json.loads(
        (Path(__file__).parent / f"saved_models/format_{version}.json").read_text()
    ).items()
}


@pytest.mark.parametrize("key", RECORDS, ids=str)
def test_saved_model_predicts_recorded_spans(key, tmp_path):
    actual = predict_spans(load_record(RECORDS[key], tmp_path))
    expected = RECORDS[key]["spans"]
    tolerance = 0.02 if "encoder_shapes" in RECORDS[key] else 1e-3  # Another CPU can round an activation differently.
    assert expected and actual == [[*span[:3], pytest.approx(span[3], abs=tolerance)] for span in expected]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_records_cover_the_key_names_before_and_after_migration(version):
    record = RECORDS[version, "model=fsemicrf"]
    names = {*record["files"]["model.json"], *(part for key in record["shapes"] for part in key.split("."))}
    old_names = {"splitter", "layout", "rightward", "leftward"}
    new_names = {"word_tokenizer", "column_config", "forward_rnn", "backward_rnn"}
    assert names & (old_names | new_names) == (old_names if version < 3 else new_names)


def test_current_code_writes_the_keys_of_the_current_version(tmp_path):
    def get_keys(node):
        return {key: get_keys(value) for key, value in node.items()} if isinstance(node, dict) else None

    assert get_keys(record_model("model=fsemicrf", tmp_path)) == get_keys(RECORDS[FORMAT_VERSION, "model=fsemicrf"])
