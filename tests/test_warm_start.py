"""Warm starts from a trained model, with `init_from`."""

import json

import pytest
from conftest import SAMPLE

import seqtag

LONG_TRAINING = ("trainer.max_epochs=20", "optimizer.lr=0.015", "model.dropout=0.1")
DRINKS = ["mead", "kvass", "sake", "ouzo"]
# The people here are not annotated.
RECORDS = [
    ([name, "drank", drink, "."], ["O", "O", "B-DRINK", "O"]) for name in ("Ada", "Newton") for drink in DRINKS
] * 2


@pytest.mark.parametrize("model", ["blstm_cnn_crf", "fsemicrf", "gss", "semicrf"])
def test_new_words_and_types_are_added_and_old_ones_kept(quick_train, command, caplog, model):
    # The old model must tag "Ada drank" correctly, and one this small needs the capitalization for that.
    old = quick_train(f"model={model}", *LONG_TRAINING, "trainer.recasing=0")
    unchanged = seqtag.train(f"init_from={old.run_dir}", "optimizer.lr=1e-12", "trainer.max_epochs=1", train=RECORDS)
    new = seqtag.train(f"init_from={old.run_dir}", "trainer.max_epochs=8", train=RECORDS, dev=RECORDS)
    f1 = [
        json.loads(command("evaluate", run.run_dir, SAMPLE / "train.txt", "--json").out)["f1"]
        for run in (old, unchanged, new)
    ]
    assert f1[0] > 0.9 and f1[1] == pytest.approx(f1[0], abs=0.01) and f1[2] > f1[0] - 0.1
    assert str(seqtag.load(new.model_dir)("Ada drank kvass.")) == "[Ada PER] drank [kvass DRINK]."
    assert "kvass" in json.loads((new.model_dir / "vocabulary.json").read_text())["words"]
    assert new.metrics["dev"]["f1"] == 1 and "does not score them" in caplog.text


def test_new_label_generalizes_to_other_contexts(quick_train):
    old = quick_train(*LONG_TRAINING)
    tagger = seqtag.load(seqtag.train(f"init_from={old.run_dir}", train=RECORDS, dev=RECORDS).model_dir)
    prediction = tagger("The kvass was cold, and they sell mead in the garden.")
    assert [span.text for span in prediction.spans if span.label == "DRINK"] == ["kvass", "mead"]


@pytest.mark.parametrize("change", ["model=gss", "task=pos", "model.hidden_size=7", "embedder=subword"])
def test_override_that_changes_weight_shapes_is_refused(command, ner_run, change):
    assert f"Leave out {change}." in command(f"init_from={ner_run.run_dir}", change, status=2).err
