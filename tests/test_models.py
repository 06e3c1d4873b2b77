"""Training, reloading and exporting every built-in model and option, and the behaviour of span models."""

import csv
import json
import pickle

import pytest
import yaml
from conftest import SAMPLE

import seqtag
from seqtag.core.records import Document, Mention, Sentence
from seqtag.models.span_limits import choose_max_width
from seqtag.nn.span_representations import REPRESENTATIONS

OVERFIT = ("embedder=scratch", "model.dropout=0", "model.word_dropout=0", "optimizer.lr=0.02", "trainer.patience=99")
MODELS = "blstm_cnn_crf bilstm_crf bilstm_softmax multi_attention punct_attentive span_standard gss fsemicrf semicrf"
VARIANTS = [
    *(f"model={name}" for name in MODELS.split()),
    *(f"model=fsemicrf model.representation={name}" for name in REPRESENTATIONS if name != "endpoints"),
    "model=span_standard decoder=global_mean",
    "model=fsemicrf task=pos",
    "model=semicrf task=chunk model.chars=none model.attention=self",
    "model.chars=rnn model.highway=2 model.scheme=bio",
    "model.char_width=4 model.context=0 model.output=softmax trainer.precision=32",
    "model.cell=gru model.chars=rnn model.recurrent_dropout=0.1",
    "model.layers=2 model.residual=true model.layer_norm=true trainer.word_prediction=0.1",
    "model.layers=3 model.stacking=separate model.residual=true model.layer_norm=true",
    "model.layers=3 model.stacking=dense model.inner_size=16 model.window=150",
    "model.attention=additive model.word_boundaries=true",
    "model.attention=multiplicative trainer.batch_sentences=2",
    "optimizer.name=adam optimizer.weight_decay=0 optimizer.decay=inverse_time",
    "optimizer.name=sgd optimizer.weight_decay=0 optimizer.lr=0.5 optimizer.decay=none",
    "optimizer.name=adagrad optimizer.weight_decay=0 optimizer.lr=0.1 optimizer.decay=exponential",
    "optimizer.name=rmsprop optimizer.weight_decay=0 optimizer.lr=0.003 optimizer.min_lr=0.001",
    "optimizer.name=adadelta optimizer.weight_decay=0 optimizer.lr=10",
]


@pytest.fixture
def documents(write):
    """The dev sentences as documents, for train and dev. They are repeated so that no word is unknown."""
    sentences = (SAMPLE / "dev.txt").read_text().split("\n\n") * 2
    blocks = [("-DOCSTART-\n\n" if index % 3 == 0 else "") + rows for index, rows in enumerate(sentences)]
    path = write("\n\n".join(blocks))
    return f"data.train={path}", f"data.dev={path}"


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_overfits_and_survives_reload_and_export(quick_train, command, documents, variant):
    run = quick_train(
        *OVERFIT, *variant.split(), *documents, "trainer.max_epochs=24", "trainer.check_val_every_n_epoch=8"
    )
    assert run.metrics["dev"]["f1"] > 0.95
    # The logged scores come from the model in training, and the metrics from the reloaded one.
    with (run.run_dir / "logs/metrics.csv").open() as file:
        assert max(float(row["dev_f1"]) for row in csv.DictReader(file)) == pytest.approx(run.metrics["dev"]["f1"])
    tagger = seqtag.load(run.model_dir)
    text = "Newton moved to London. Darwin wrote to Newton."
    alone = tagger(text)
    assert alone.spans and all(0 < span.score < 1 for span in alone.spans)
    command("export", run.run_dir, "onnx")
    for other in (seqtag.load(run.model_dir), seqtag.load("onnx"), pickle.loads(pickle.dumps(tagger))):
        batched = other.predict(["London " * 30 + "w" * 40, ["", "a"], text, "Newton"])[2]
        assert alone.tags == batched.tags
        assert [span.score for span in alone.spans] == pytest.approx([span.score for span in batched.spans], abs=1e-4)
        assert len(other("so " * 700 + "London").tags) == 701


def test_weight_file_size_increases_with_recipe():
    runs = [seqtag.train(f"recipe={name}", "trainer.max_epochs=1") for name in ("fast", "default", "accurate")]
    fast, default, accurate = ((run.model_dir / "weights.safetensors").stat().st_size for run in runs)
    assert fast < default < accurate


@pytest.mark.parametrize("model", MODELS.split())
def test_each_original_recipe_trains(model):
    run = seqtag.train(f"model={model}", "recipe=original", "embedder=scratch", "trainer.max_epochs=1")
    config = yaml.safe_load((run.run_dir / "config.yaml").read_text())
    sizes = {"blstm_cnn_crf": 300, "bilstm_crf": 100, "multi_attention": 128, "punct_attentive": 300}
    assert config["model"]["hidden_size"] == sizes.get(model, config["model"]["hidden_size"])
    assert config["trainer"]["batch_sentences"] in (16, 20, 32) and config["optimizer"]["lr"] <= 1e-3
    assert len(seqtag.load(run.model_dir)("Ada flew to Oslo.").tags) == 5


@pytest.mark.parametrize("model", ["blstm_cnn_crf", "bilstm_softmax", "span_standard", "fsemicrf", "semicrf"])
def test_unknown_tokens_are_not_learned_as_outside(quick_train, write, model):
    path = write("Ada B-PER\nLovelace I-PER\nran O\n\n" + "Ada ?\nLovelace ?\nran O\n\n" * 8)
    run = quick_train(f"model={model}", f"data.train={path}", f"data.dev={path}", *OVERFIT, "trainer.max_epochs=30")
    assert seqtag.load(run.model_dir)("Ada Lovelace ran").tags == ["B-PER", "I-PER", "O"]
    assert [run.metrics["dev"][key] for key in ("precision", "support", "tokens")] == [1, 1, 11]


def test_list_of_tokenized_sentences_is_one_document(quick_train, documents):
    tagger = seqtag.load(quick_train(*documents, "embedder=scratch").model_dir, threshold=0.01)
    prediction = tagger([["Ada", "ran", "."], [], ["Ada", "won", "."]])
    assert prediction.spans and prediction == tagger("Ada ran . Ada won .")


def test_document_memory_links_only_repeated_words_of_a_passage(quick_train, documents):
    def get_last_scores(tagger, text):
        return tagger.span_predictor.backend([[sentence.split() for sentence in text.split(" / ")]])["scores"][
            -1
        ].tolist()

    tagger = seqtag.load(quick_train(*documents, "embedder=scratch").model_dir)
    alone = get_last_scores(tagger, "to Zed")
    assert get_last_scores(tagger, "Ada ran / to Zed") == pytest.approx(alone, abs=1e-5)
    assert get_last_scores(tagger, "ZED ran / to Zed") != pytest.approx(alone, abs=1e-3)
    assert seqtag.load(quick_train().model_dir).model_config.model.context == 0


NESTED = [
    {
        "tokens": ["Oslo", "Zoo", "shut"],
        "spans": [{"start": 0, "end": 1, "label": "LOC"}, {"start": 0, "end": 2, "label": "ORG"}],
    },
    {"tokens": ["to", "Oslo"], "entities": [{"start": 1, "end": 2, "type": "LOC"}]},
    {"tokens": ["no", "names"], "spans": []},
]


@pytest.fixture
def nested(write):
    path = write("\n".join(map(json.dumps, NESTED * 2)), "nested.jsonl")
    return path, (f"data.train={path}", f"data.dev={path}", *OVERFIT, "trainer.max_epochs=30")


def test_nested_spans_are_learned_returned_and_scored(quick_train, command, nested):
    path, overrides = nested
    run = quick_train("model=span_standard", "decoder=nested", *overrides)
    assert [run.metrics["dev"][key] for key in ("f1", "support", "mode")] == [1, 6, "span sets"]
    prediction = seqtag.load(run.model_dir)("Oslo Zoo shut")
    assert (str(prediction), prediction.tags) == ("[[Oslo LOC] Zoo ORG] shut", ["B-ORG", "I-ORG", "O"])
    saved = json.loads((run.run_dir / "dev_predictions.jsonl").read_text().splitlines()[0])
    assert saved["predicted"] == saved["spans"] == NESTED[0]["spans"][::-1]
    flat = command("evaluate", run.run_dir, path, "--decoder", "global", "--json")
    assert json.loads(flat.out)["recall"] == pytest.approx(4 / 6)
    assert "2 of 6 spans overlap another" in flat.err
    assert "cannot hold nested" in command("predict", run.run_dir, path, "--output-format", "conll", status=2).err


@pytest.mark.parametrize("model", ["blstm_cnn_crf", "fsemicrf", "semicrf"])
def test_flat_model_warns_about_overlapping_spans(quick_train, nested, caplog, model):
    scores = quick_train(f"model={model}", *nested[1]).metrics["dev"]
    assert (scores["precision"], scores["recall"]) == (1, pytest.approx(4 / 6))
    assert "train: 2 of 6 spans overlap another" in caplog.text


def test_spans_wider_than_max_width_are_reported_and_count_as_misses(quick_train, nested, caplog):
    scores = quick_train("model=span_standard", "model.max_width=1", *nested[1]).metrics["dev"]
    assert (scores["types"]["ORG"]["recall"], scores["types"]["LOC"]["recall"]) == (0, 1)
    assert "train: 2 of 6 spans are wider than model.max_width=1" in caplog.text


@pytest.mark.parametrize(
    ("widths", "expected"), [([1, 3], 3), ([1] * 500 + [12], 12), ([2] * 500 + [40], 2), ([2, 40], 40), ([99], 64)]
)
def test_max_width_is_derived_from_mention_widths(widths, expected):
    assert choose_max_width([Document((Sentence((), (Mention(0, width, "X"),)),)) for width in widths]) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"tokens": ["a"], "spans": []}\n{"tokens": ["a"], "spans": [', r"json:2: this is not JSON"),
        (
            '\n[{"tokens": ["a"], "spans": []},\n {"tokens": ["a"]}]',
            "json:2, record 2: the record has no list of spans",
        ),
        ('{"tokens": ["Oslo"], "spans": [{"start": 0, "end": 4, "label": "X"}]}', "does not fit its 1 tokens"),
        ('{"tokens": ["a", "b"], "spans": [{"start": 0, "end": 2, "label": "X", "text": "a"}]}', "does not fit"),
        ('{"tokens": ["a"], "spans": [{"start": 0, "end": 1}]}', "has no label"),
    ],
)
def test_invalid_json_records_are_refused(quick_train, write, content, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        quick_train(f"data.train={write(content, 'data.json')}")
