"""Slots, Chinese entities, numbers, and feature columns."""

import json
import random

import numpy as np
import pytest
from conftest import SAMPLE
from torchmetrics.functional.text import edit_distance as reference_edit_distance

import seqtag
from seqtag.data.corpus import SAMPLES_DIRECTORY
from seqtag.features.token_features import compute_word_boundaries
from seqtag.metrics.scores import compute_edit_distance
from seqtag.tasks.read_options import load_task
from seqtag.text.language import detect_language


def test_slot_model_tags_raw_french(command):
    run = seqtag.train("task=slu", "trainer.max_epochs=8")
    prediction = seqtag.load(run.model_dir)("l'hôtel a un parking à la rochelle")
    assert str(prediction) == "l'hôtel a un [parking service] à [la rochelle ville]"
    assert prediction.tokens[:2] == ["l'", "hôtel"]
    scores = json.loads(command("evaluate", run.run_dir, SAMPLES_DIRECTORY / "french/test.txt", "--json").out)
    assert scores["concept_error_rate"] == run.metrics["test"]["concept_error_rate"] < 0.2


@pytest.mark.parametrize("name", ["ner", "pos", "slu", "punct", "sentence", "cumsum"])
def test_only_tasks_with_same_targets_are_compatible(name):
    compatible_names = {"ner", "slu"} if name in ("ner", "slu") else {name}
    other_names = ["ner", "pos", "slu", "punct", "sentence", "cumsum"]
    assert {other for other in other_names if load_task(name).has_same_targets(load_task(other))} == compatible_names


def test_edit_distance_equals_torchmetrics():
    generator = random.Random(0)
    for _ in range(200):
        first, second = ("".join(generator.choices("abc", k=generator.randint(1, 6))) for _ in range(2))
        assert compute_edit_distance(first, second) == reference_edit_distance(first, second)


@pytest.mark.parametrize("model", ["multi_attention", "fsemicrf"])
def test_feature_column_is_used_and_required(quick_train, command, write, model):
    path = write("to X O\nit CITY B-LOC\n\nto X O\nit X O\n\n" * 4)
    data = f"data.train={path}", f"data.dev={path}", "data.feature_columns=1", "embedder=scratch"
    run = quick_train(f"model={model}", *data, "trainer.max_epochs=30", "model.dropout=0")
    command("export", run.run_dir, "onnx")
    for tagger in map(seqtag.load, (run.run_dir, "onnx")):
        city, other = tagger.predict([[("to", "X"), ("it", "CITY")], [[("to", "X"), ("it", "X")]]])
        assert (city.tokens, city.tags, other.tags) == (["to", "it"], ["O", "B-LOC"], ["O", "O"])
    for text in ("to it", ["to", "it"]):
        with pytest.raises(seqtag.SeqtagError, match=r"trained with feature columns \(1\)"):
            tagger(text)
    assert command("predict", run.run_dir, "--text", "to it", status=2).err.count("feature columns") == 1
    assert command("predict", run.run_dir, path).out == "to [it LOC]\nto it\n" * 4
    assert json.loads(command("evaluate", run.run_dir, path, "--json").out)["f1"] == 1
    with pytest.raises(seqtag.SeqtagError, match="cannot be a feature"):
        quick_train(*data, "data.feature_columns=[1,2]")


def test_raw_chinese_spans_have_correct_offsets():
    run = seqtag.train("task=zh_ner", "trainer.max_epochs=10")
    text = "🙂 2019年，王明在北京大学工作。 iPhone 14\u3000我住在杭州。"
    prediction = seqtag.load(run.model_dir)(text)
    predicted = {(span.label, span.start_char, span.end_char) for span in prediction.spans}
    assert {("PER", 8, 10), ("ORG", 11, 15), ("LOC", len(text) - 3, len(text) - 1)} <= predicted
    assert prediction.tokens == list("".join(text.split()))
    assert run.metrics["test"]["f1"] > 0.9


def test_word_boundary_features_mark_position_in_chinese_words():
    assert compute_word_boundaries([*"我在杭州的图书馆", "iPhone", "\ud800"]) == [3, 3, 2, 1, 3, 2, 0, 1, 3, 3]


@pytest.mark.parametrize(("sample_name", "language"), [("english", "en"), ("chinese", "zh"), ("french", "")])
def test_detect_language_identifies_samples(sample_name, language):
    lines = (SAMPLES_DIRECTORY / sample_name / "train.txt").read_text().splitlines()
    assert detect_language([line.split()[0] for line in lines if line]) == language


@pytest.mark.parametrize(
    ("overrides", "name"),
    [
        ([f"data.dir={SAMPLE}"], "roberta-base"),
        ([f"data.dir={SAMPLE}", "recipe=fast"], "bert-base-uncased"),
        (["task=slu", "embedder=contextual"], "xlm-roberta-base"),
        (["task=zh_ner", "embedder=subword"], "bert-base-chinese"),
        (["task=slu", "embedder=transformer"], "bert-base-multilingual-cased"),
    ],
)
def test_default_pretrained_model_matches_language(quick_train, monkeypatch, overrides, name):
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: 1 / 0)
    with pytest.raises(seqtag.SeqtagError, match=rf"Cannot download \S+ of \S+/{name}\."):
        quick_train(*overrides)


def test_numeric_model_learns_cumulative_sum(command):
    run = seqtag.train("task=cumsum", "trainer.max_epochs=6")
    generator = np.random.default_rng(7)
    sequences = [generator.random(generator.integers(10, 90)) for _ in range(300)]
    tags = [tag for prediction in seqtag.load(run.model_dir).predict(sequences) for tag in prediction.tags]
    expected = np.concatenate([values.cumsum() > len(values) / 4 for values in sequences])
    assert np.mean(np.array(tags, int) == expected) >= 0.98
    text = " ".join(["0.5"] * 9 + ["0.99"] + ["0.5"] * 10)  # The sum passes 20 / 4 at the tenth step.
    output = command("predict", run.run_dir, "--text", text, "--output-format", "jsonl")
    assert json.loads(output.out)["tags"] == list("0" * 9 + "1" * 11)


def test_numeric_model_reads_vectors_from_python_and_file(command, write):
    generator = np.random.default_rng(0)
    sequences = [1e6 + 50 * generator.normal(size=(8, 2)) for _ in range(80)]
    pairs = [(rows, np.where(rows[:, 0] > rows[:, 1], "up", "down")) for rows in sequences]
    run = seqtag.train("task=cumsum", "trainer.max_epochs=10", train=pairs[:60], dev=pairs[60:])
    assert run.metrics["dev"]["accuracy"] > 0.9
    blocks = ["".join(f"{a} {b} {tag}\n" for (a, b), tag in zip(*pair, strict=True)) for pair in pairs[60:]]
    path = write("\n".join(blocks))
    assert json.loads(command("evaluate", run.run_dir, path, "--json").out) == run.metrics["dev"]
    assert len(command("predict", run.run_dir, path, "--input-format=conll").out.splitlines()) == 20
    assert "data.txt:1: Each step must be 2" in command("evaluate", run.run_dir, write("1 nan up\n"), status=2).err
    for invalid_input in ([1.0, 2.0], [[1, np.nan]], "a b"):
        with pytest.raises(seqtag.SeqtagError, match="2 finite number"):
            seqtag.load(run.model_dir)(invalid_input)
