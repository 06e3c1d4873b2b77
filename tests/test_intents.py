"""Learning, predicting and scoring intents together with slots."""

import csv
import json
from itertools import product

import msgspec
import pytest
import yaml
from conftest import SMALL
from http_helpers import send_request, serve_in_thread, wait_until
from pytorch_lightning import Trainer
from selenium.webdriver.common.by import By

import seqtag
from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, Mention, Sentence
from seqtag.data.holdout import hold_out_documents
from seqtag.data.intents import count_intents
from seqtag.inference.evaluation import Evaluation
from seqtag.metrics.running_scores import RunningScores
from seqtag.serving.schemas import PredictResponse
from seqtag.tasks.intents import ScoredIntent
from seqtag.tasks.read_options import load_task

CITIES = ("oslo", "rome", "lima", "cairo", "delhi", "tokyo")
TEMPLATES = {
    "book": ("book a flight to {}", "get me a ticket to {}"),
    "weather": ("will it rain in {}", "what is the forecast for {}"),
    "<b>hotel</b>": ("find a room in {}", "i need a hotel near {}"),
}
QUICK = ("task=slu", "embedder=scratch", *SMALL, "trainer.batch_tokens=64", "trainer.precision=32-true")


def list_utterances(suffixes, templates=TEMPLATES):
    return [
        (f"{template.format(city)} {suffix}".strip(), intent)
        for intent in templates
        for template, city, suffix in product(templates[intent], CITIES, suffixes)
    ]


def write_split(directory, utterances, *, has_slots=True):
    directory.mkdir(parents=True)
    texts = [text for text, _ in utterances]
    (directory / "seq.in").write_text("".join(f"{text}\n" for text in texts))
    (directory / "label").write_text("".join(f"{intent}\n" for _, intent in utterances))
    if has_slots:
        tags = [" ".join("B-city" if word in CITIES else "O" for word in text.split()) for text in texts]
        (directory / "seq.out").write_text("".join(f"{row}\n" for row in tags))
    return directory


@pytest.fixture(scope="module")
def corpus_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("utterances")
    write_split(directory / "train", [*list_utterances(["", "today please"]), ("hello there", "")])
    write_split(directory / "dev", list_utterances(["today"]))
    write_split(directory / "test", [*list_utterances(["please"]), ("will it rain in oslo", "unseen"), ("hi", "")])
    return directory


@pytest.fixture(scope="module")
def intent_run(corpus_directory, tmp_path_factory):
    run_directory = tmp_path_factory.mktemp("intents")
    return seqtag.train(*QUICK, "trainer.max_epochs=8", f"data.dir={corpus_directory}", f"run_dir={run_directory}")


@pytest.fixture(scope="module")
def intent_tagger(intent_run):
    return seqtag.load(intent_run.model_dir)


def test_an_unseen_intent_is_a_miss_and_a_missing_one_is_not_scored(intent_run, corpus_directory):
    scores = intent_run.metrics["test"]
    assert (scores["intent_support"], scores["intent_accuracy"], scores["frame_accuracy"]) == (37, 36 / 37, 36 / 37)
    assert scores["intent_confusions"] == [{"gold": "unseen", "predicted": "weather", "count": 1}]
    assert "unseen -> weather" in intent_run.report
    assert seqtag.evaluate_model(intent_run.model_dir, corpus_directory / "test")["frame_accuracy"] == 36 / 37


def test_the_report_lists_confused_intents_with_their_utterances(intent_run):
    with (intent_run.run_dir / "test_intent_errors.csv").open(encoding="utf-8-sig") as file:
        [row] = csv.DictReader(file)
    assert (row["gold intent"], row["predicted intent"], row["text"]) == ("unseen", "weather", "will it rain in oslo")
    assert row["location"].endswith("seq.in:37")
    page = (intent_run.run_dir / "report.html").read_text()
    assert "frame accuracy <b>97.3</b>" in page
    assert '<bdi>unseen</bdi><td class="name"><bdi>weather</bdi><td>1' in page


def test_the_saved_epoch_has_the_best_joint_f1(intent_run):
    with (intent_run.run_dir / "logs/metrics.csv").open() as file:
        joint_scores = [float(row["dev_joint_f1"]) for row in csv.DictReader(file)]
    assert joint_scores[intent_run.metrics["best_epoch"] - 1] == max(joint_scores) == 1


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [("task=slu", 0.15), ("task=ner", 0.3), ("task=sentence", 0.1), ("task=slu embedder.dropout=0.5", 0.5)],
)
def test_a_task_can_have_its_own_contextual_settings(command, overrides, expected):
    config = yaml.safe_load(command(*overrides.split(), "data.dir=corpus", "--cfg", "job").out)
    assert config["embedder"]["dropout"] == expected


def test_scores_match_a_manual_count():
    city = Mention(0, 1, "city")
    gold = [Sentence(("a",), (city,), intent=intent) for intent in ("x", "x", "y", None)]
    intents = [ScoredIntent(intent, 0.5) for intent in "xxxx"]
    mentions = [[(city, 1.0)], [], [(city, 1.0)], [(city, 1.0)]]
    counts = Evaluation(load_task("slu"), gold, mentions, [""] * 4, scored_intents=intents).counts
    scores = counts.compute_split_scores()
    assert (scores["intent_accuracy"], scores["frame_accuracy"]) == (2 / 3, 1 / 3)
    assert RunningScores()(counts)["joint_f1"] == scores["joint_f1"] == pytest.approx(2 * (3 + 2) / ((3 + 3) + (4 + 3)))


def test_score_pairs_the_intents_of_tokens_and_of_raw_text(tmp_path, write, command):
    utterances = [("fly to oslo", "book"), ("rain in rome", "weather"), ("hi", ""), ("room in lima", "hotel")]
    gold = write_split(tmp_path / "gold", utterances)
    records = [
        {"text": "fly to  oslo", "spans": [[8, 12, "city"]], "intent": "book"},
        {"text": "rain in rome", "spans": [], "intent": "weather"},
        {"text": "hi", "spans": [[0, 2, "city"]], "intent": "book"},
        {"text": "room in lima", "spans": [[8, 12, "city"]], "intent": "book"},
    ]
    scores = json.loads(command("score", gold, write(json.dumps(records), "a.json"), "--json").out)
    assert (scores["intent_support"], scores["intent_accuracy"], scores["frame_accuracy"]) == (3, 2 / 3, 1 / 3)
    records[1]["intent"] = None
    assert "none for the utterance at" in command("score", gold, write(json.dumps(records), "b.json"), status=2).err


@pytest.mark.parametrize("is_raw_text", [False, True])
def test_score_ignores_a_slot_on_unannotated_tokens_in_frame_accuracy(write, command, is_raw_text):
    tokens = ["fly", "to", "oslo"]
    gold = [{"tokens": tokens, "tags": ["O", "O", tag], "intent": "book"} for tag in ("?", "O")]
    tagged = {"tokens": tokens, "tags": ["O", "O", "B-city"]}
    record = {"text": "fly to oslo", "spans": [[7, 11, "city"]]} if is_raw_text else tagged
    paths = write(json.dumps(gold), "gold.json"), write(json.dumps([record | {"intent": "book"}] * 2), "predicted.json")
    scores = json.loads(command("score", *paths, "--json").out)
    assert (scores["intent_accuracy"], scores["frame_accuracy"]) == (1, 1 / 2)


def test_a_sweep_without_slots_is_ranked_and_tested_by_its_intents(tmp_path, command):
    directory = write_split(tmp_path / "train", list_utterances(["", "now", "today", "soon"]), has_slots=False)
    overrides = "trainer.max_epochs=6", "data.holdout=0.25", f"data.train={directory}", "run_dir=sweep"
    assert "dev intent accuracy" in command("-m", *QUICK, "optimizer.lr=1e-9,0.01", *overrides).out
    with (tmp_path / "sweep/table.csv").open(encoding="utf-8-sig") as file:
        best, worst = csv.DictReader(file)
    assert (best["optimizer.lr"], float(best["dev_intent_accuracy"])) == ("0.01", 1)
    assert float(worst["p"]) < 0.05


@pytest.mark.parametrize(
    "text",
    [
        "will it rain in lima",
        "Will it rain in lima? What is the forecast for oslo?",
        "will it rain in lima " * 250,
        [["will", "it", "rain"], ["in", "lima"]],
    ],
    ids=["sentence", "sentences", "windows", "document"],
)
def test_a_text_has_one_intent(intent_tagger, text):
    prediction = intent_tagger(text)
    assert prediction.intent == prediction.to_dict()["intent"] == "weather"
    assert 1 / 3 < prediction.intent_score <= 1


def test_an_intent_does_not_depend_on_the_batch(intent_tagger):
    texts = ["book a flight to rome", "", "?!", "find a room in oslo now please"]
    for text, prediction in zip(texts, intent_tagger.predict(texts), strict=True):
        assert prediction.intent == intent_tagger(text).intent
        assert prediction.intent_score == pytest.approx(intent_tagger(text).intent_score, abs=1e-4)
        assert (prediction.intent is None) == (not text)
    assert intent_tagger("?!").spans == []


def test_a_model_without_intents_predicts_none(tagger):
    prediction = tagger("Ada flew to Oslo.")
    assert (prediction.intent, prediction.intent_score) == (None, None)
    assert "intent" not in prediction.to_dict()


def test_the_server_returns_the_intent(intent_tagger):
    texts = ["will it rain in oslo", "find a room in rome " * 150]  # The second makes it a sliced request.
    config = """<View><Text name="text" value="$text"/>
    <Choices name="intent" toName="text"><Choice value="Weather"/><Choice value="book"/></Choices></View>"""
    with serve_in_thread(intent_tagger) as (_, port):
        _, payload = send_request(port, "/predict", {"texts": texts})
        _, tasks = send_request(port, "/predict", {"tasks": [{"data": {"text": texts[0]}}], "label_config": config})
    assert msgspec.convert(payload, PredictResponse) == payload
    assert [(entry["intent"], entry["intent_score"]) for entry in payload["predictions"]] == [
        (expected.intent, pytest.approx(expected.intent_score, abs=1e-4)) for expected in map(intent_tagger, texts)
    ]
    [result] = tasks["results"][0]["result"]
    assert (result["type"], result["from_name"], result["value"]) == ("choices", "intent", {"choices": ["Weather"]})


def test_the_demo_page_shows_the_intent_as_text(intent_tagger, browser):
    with serve_in_thread(intent_tagger) as (_, port):
        browser.get(f"http://127.0.0.1:{port}/")
        browser.execute_script("text.value = 'find a room in oslo'; text.dispatchEvent(new Event('input'))")
        wait_until(lambda: browser.find_element(By.ID, "intent").text.startswith("Intent: <b>hotel</b> "), 20)


def test_the_intent_is_printed_and_escaped(intent_tagger):
    prediction = intent_tagger("find a room in oslo")
    assert str(prediction) == "find a room in [oslo city] (intent: <b>hotel</b>)"
    assert "(intent: &lt;b&gt;hotel&lt;/b&gt;)" in prediction.to_html()


def test_an_onnx_export_predicts_the_same_intent(intent_run, intent_tagger, command):
    command("export", intent_run.model_dir, "onnx")
    text = "get me a ticket to cairo"
    record = json.loads(command("predict", "onnx", "--text", text, "--output-format", "jsonl").out)
    assert record["intent"] == "book"
    assert record["intent_score"] == pytest.approx(intent_tagger(text).intent_score, abs=1e-4)


def test_the_holdout_keeps_every_intent_in_train():
    documents = [Document((Sentence((f"word{index}",), intent=f"intent{index // 2}"),)) for index in range(400)]
    train, dev = hold_out_documents(documents, 0.4)
    assert len(count_intents(train)) == 200
    assert len(dev) > 100


def test_intents_are_learned_without_slots(tmp_path):
    directory = write_split(tmp_path / "train", list_utterances(["", "now", "today"]), has_slots=False)
    run = seqtag.train(*QUICK, "trainer.max_epochs=8", "data.holdout=0.25", f"data.train={directory}")
    assert (run.metrics["dev"]["intent_accuracy"], run.metrics["warnings"]) == (1, [])
    prediction = seqtag.load(run.model_dir)("will it rain in rome")
    assert (prediction.intent, prediction.spans) == ("weather", [])
    with pytest.raises(SeqtagError, match="only intents"):
        seqtag.train("task=slu", "model=semicrf", "embedder=scratch", f"data.train={directory}")


def test_a_span_model_learns_intents_under_the_callers_trainer(corpus_directory):
    module, data_module = seqtag.build_modules(*QUICK[:-1], "model=span_standard", f"data.dir={corpus_directory}")
    trainer = Trainer(max_epochs=8, logger=False, enable_checkpointing=False, enable_progress_bar=False)
    trainer.fit(module, data_module)
    assert trainer.test(module, data_module, verbose=False)[0]["test_intent_accuracy"] == pytest.approx(36 / 37)
    trainer.save_checkpoint("last.ckpt")
    seqtag.TaggingModule.load_from_checkpoint("last.ckpt").save_model("out")
    tagger = seqtag.load("out")
    assert tagger("will it rain in rome").intent == "weather"
    assert tagger.model_config.intent_calibration.slope > 1  # Every dev intent is correct.


def test_init_from_adds_an_intent_and_keeps_the_old_ones(intent_run, tmp_path):
    templates = {"music": ("play a song from {}", "put on some jazz of {}")}
    directory = write_split(tmp_path / "train", list_utterances(["", "today", "please"], templates))
    run = seqtag.train(
        f"init_from={intent_run.model_dir}",
        "trainer.max_epochs=2",
        "trainer.precision=32-true",
        f"data.train={directory}",
    )
    assert seqtag.load(run.model_dir)("play a song from lima").intent == "music"
    assert run.metrics["forgetting"]["after"]["intent_accuracy"] == 1
    assert "intent accuracy 100.00 before, and 100.00 after" in run.report


def test_a_teacher_labels_the_intents_of_unlabelled_text(intent_run, corpus_directory, write):
    path = write("will it rain in rome please today\n\nget me a ticket to lima\n")
    overrides = f"teacher={intent_run.model_dir}", f"data.dir={corpus_directory}", f"data.unlabelled={path}"
    examples = seqtag.build_modules(*QUICK[:-1], *overrides)[1].examples
    assert [sentence.intent for passage in examples.passages[-2:] for sentence in passage] == ["weather", "book"]
