"""The diagnostics of a run: overlap, failed training and forgetting."""

import json
import shutil

import pytest
from conftest import SAMPLE

import seqtag

NEW_NAMES = [([name, "flew", "home"], ["B-PER", "O", "O"]) for name in ("Zork", "Quux", "Blip")]


def test_successful_run_has_no_warning(ner_run):
    assert ner_run.metrics["warnings"] == [] and "Warning" not in ner_run.report


def test_overlap_is_reported_with_the_scores(quick_train, write):
    train = write("Ada B-PER\n\nBo B-PER\n\nCy B-PER\n")
    dev = write("ADA O\n\nDi B-PER\n", "dev.txt")
    run = quick_train(f"data.train={train}", f"data.dev={dev}", f"data.test={train}", "embedder=scratch")
    assert [tuple(record.values()) for record in run.metrics["overlap"]] == [
        ("dev", "train", 1, 2),
        ("test", "train", 3, 3),
        ("test", "dev", 1, 3),
    ]
    expected = "overlap: 3 of 3 test sentences (100.0%) are also in train"
    assert expected in run.report.split("\n\n")[1] and expected in (run.run_dir / "report.html").read_text()


@pytest.mark.parametrize("task", ["ner", "pos", "punct"])
def test_failed_training_warning_names_max_epochs(quick_train, caplog, task):
    run = quick_train(f"task={task}", "optimizer.lr=1e-12", "trainer.limit_train_batches=1")
    for text in (caplog.text, run.report, run.metrics["warnings"][-1]):
        assert "learned almost nothing" in text and "trainer.max_epochs" in text


def test_overfitted_model_gets_a_warning(quick_train):
    train = [(["Ada", "ran"], ["B-PER", "O"])] * 200
    dev = [(["Ada", f"ran{index}"], ["O", "B-PER"]) for index in range(20)]
    run = quick_train("embedder=scratch", "trainer.max_epochs=2", "optimizer.lr=0.03", train=train, dev=dev)
    assert "nothing that holds on dev" in run.report


@pytest.mark.parametrize(("filler_count", "names"), [(3, ["Ada", "Bo"]), (199, ["Ada"])])
def test_rare_entities_are_learned_without_a_dev_file(quick_train, filler_count, names):
    records = [([f"word{index}", "fell"], ["O", "O"]) for index in range(filler_count)]
    records += [([name, "ran"], ["B-PER", "O"]) for name in names]
    run = quick_train("embedder=scratch", "trainer.max_epochs=20", "optimizer.lr=0.02", train=records)
    assert ["B-PER", "O"] in [seqtag.load(run.model_dir)([name, "ran"]).tags for name in names]
    assert "learned almost nothing" not in run.report


@pytest.mark.parametrize("removed_file", [None, "dev_data.json"])
def test_forgetting_is_measured_on_the_old_dev_data(ner_run, command, removed_file):
    old_directory = shutil.copytree(ner_run.run_dir, "old", ignore=lambda *_: [removed_file])
    overrides = "trainer.max_epochs=1", "trainer.limit_train_batches=8", "optimizer.lr=0.1"
    run = seqtag.train(f"init_from={old_directory}", *overrides, train=NEW_NAMES)
    before = ner_run.metrics["dev"]["f1"]
    after = json.loads(command("evaluate", run.run_dir, SAMPLE / "dev.txt", "--json").out)["f1"]
    forgetting = run.metrics["forgetting"]
    assert (forgetting["before"]["f1"], forgetting["after"]["f1"]) == (before, after) and after < before
    assert f"{100 * before:9.2f}  {100 * after:8.2f}" in run.report


def test_forgetting_without_the_old_run_is_agreement(ner_run, tagger):
    shutil.copytree(ner_run.model_dir, "shared")
    tokens = ["Ada", "flew", "to", "Oslo", "."]
    assert tagger(tokens).tags == ["B-PER", "O", "O", "B-LOC", "O"]
    records = [(tokens, ["B-ORG", "O", "O", "B-LOC", "O"])]
    run = seqtag.train("init_from=shared", "trainer.max_epochs=1", "optimizer.lr=1e-12", train=records, dev=records)
    forgetting = run.metrics["forgetting"]
    assert (forgetting["method"], forgetting["kept"], forgetting["support"]) == ("agreement", 2, 2)
    [section] = [section for section in run.report.split("\n\n") if section.startswith("forgetting")]
    assert "agreement" in section and "F1" not in section
