"""Training runs and their directories."""

import csv
import json
import random
import signal
from collections import Counter

import pytest
import torch
import yaml

import seqtag
from seqtag.core.records import Mention, Sentence, Token
from seqtag.models.model import Model
from seqtag.training.lightning.augmentation import join_unterminated_sentences, recase_sentence
from seqtag.training.lightning.examples import split_long_sentence
from seqtag.training.lightning.loaders import ShuffledBatches


def test_run_directory_has_metrics_config_and_report(ner_run):
    run_directory = ner_run.run_dir
    metrics = ner_run.metrics
    assert json.loads((run_directory / "metrics.json").read_text()) == metrics
    assert {"precision", "recall", "f1", "accuracy", "support"} <= metrics["test"].keys()
    assert metrics["test"]["f1"] > 0.7
    assert metrics["test"]["seqeval"] == pytest.approx(
        dict.fromkeys(["lenient_f1", "strict_f1"], metrics["test"]["f1"])
    )
    assert metrics["train_seconds"] > 0 and metrics["train_tokens_per_second"] > 0
    assert yaml.safe_load((run_directory / "config.yaml").read_text())["embedder"] == {"kind": "scratch"}
    assert "PER" in (run_directory / "report.txt").read_text()


def test_best_checkpoint_has_the_best_epoch_and_last_has_the_final_one(ner_run):
    with (ner_run.run_dir / "logs/metrics.csv").open() as file:
        curve = [float(row["dev_f1"]) for row in csv.DictReader(file)]
    best, last = (torch.load(ner_run.run_dir / f"checkpoints/{name}.ckpt") for name in ("best", "last"))
    assert curve[best["epoch"]] == max(curve) == pytest.approx(ner_run.metrics["dev"]["f1"])
    assert last["epoch"] + 1 == len(curve) == ner_run.metrics["epochs"]


def test_keep_best_retains_the_top_checkpoints(quick_train):
    run_directory = quick_train("trainer.max_epochs=5", "trainer.keep_best=2").run_dir
    with (run_directory / "logs/metrics.csv").open() as file:
        curve = [float(row["dev_f1"]) for row in csv.DictReader(file)]
    retained_scores = [curve[torch.load(path)["epoch"]] for path in run_directory.glob("checkpoints/epoch=*.ckpt")]
    assert sorted(retained_scores) == sorted(curve)[-2:]
    assert curve[torch.load(run_directory / "checkpoints/best.ckpt")["epoch"]] == max(curve)


def test_tie_selects_the_fourth_epoch_after_the_first_best(quick_train):
    run = quick_train("trainer.max_epochs=8", "trainer.patience=7", "optimizer.lr=1e-12")
    assert run.metrics["epochs"] == 8 and torch.load(run.run_dir / "checkpoints/best.ckpt")["epoch"] == 4


def test_training_stops_after_patience_epochs_without_improvement(quick_train):
    run = quick_train("trainer.max_epochs=20", "trainer.patience=2", "optimizer.lr=1e-12")
    assert run.metrics["epochs"] == 3
    assert torch.load(run.run_dir / "checkpoints/last.ckpt")["epoch"] == 2


def test_a_seed_reproduces_a_run_and_no_run_overwrites_another(quick_train):
    runs = [quick_train(f"seed={seed}", "trainer.max_epochs=2") for seed in (1, 1, 2)]
    first, repeated, other = ((run.model_dir / "weights.safetensors").read_bytes() for run in runs)
    assert first == repeated != other
    assert len({run.run_dir for run in runs}) == 3
    with pytest.raises(seqtag.SeqtagError, match="already exists"):
        quick_train(f"run_dir={runs[0].run_dir}")
    assert (runs[0].model_dir / "weights.safetensors").read_bytes() == first


@pytest.mark.parametrize(
    ("task", "tags"), [("pos", ["NNP", "VBD", "TO", "NNP", "."]), ("chunk", ["B-NP", "B-VP", "B-PP", "B-NP", "O"])]
)
def test_pos_and_chunk_tasks_learn_their_tags(task, tags, caplog):
    run = seqtag.train(f"task={task}", "trainer.max_epochs=12")
    assert "bundled, model-labelled sample" in caplog.text and "data.dir=" in caplog.text
    assert seqtag.load(run.run_dir)("Ada flew to Oslo.").tags == tags
    if task == "pos":
        assert run.metrics["test"]["f1"] == pytest.approx(run.metrics["test"]["accuracy"])


def test_interpolation_syntax_round_trips_and_unseen_types_count_as_misses(quick_train, write, caplog):
    train = write("${ B-NO\n??? O\nnull B-${x}\n\n" * 9)
    test = write("${ B-NEW\n", "test.txt")
    run = quick_train(f"data.train={train}", f"data.test={test}", "embedder=scratch", "trainer.max_epochs=40")
    assert seqtag.load(run.model_dir)(["${", "???", "null"]).tags == ["B-NO", "O", "B-${x}"]
    scores = run.metrics["test"]["types"]["NEW"]
    assert [scores[key] for key in ("precision", "recall", "f1", "support")] == [0, 0, 0, 1]
    assert "count as misses: NEW (1)" in caplog.text


def test_the_vocabulary_has_only_training_words(quick_train, write):
    train = write("a B-X\na O\n")
    dev = write("secret B-X\nsecret O\n", "dev.txt")
    run = quick_train(f"data.train={train}", f"data.dev={dev}", "embedder=scratch")
    assert json.loads((run.model_dir / "vocabulary.json").read_text())["words"] == ["a"]


@pytest.mark.parametrize("cased_prefix", ["", "Épinal B-LOC\n\n" * 2])
def test_model_trained_on_lower_case_is_case_insensitive(quick_train, write, cased_prefix):
    train = write(cased_prefix + "fly O\nto O\noslo B-LOC\n\nfly O\nto O\nwork O\n\n" * 500)
    tagger = seqtag.load(quick_train(f"data.train={train}", "embedder=scratch").model_dir)
    [lower_span] = tagger("fly to oslo").spans
    [cased_span] = tagger("FLY to Oslo").spans
    assert (cased_span.text, cased_span.label, cased_span.score) == ("Oslo", "LOC", pytest.approx(lower_span.score))


def test_recasing_changes_only_case_at_the_given_probability():
    sentence = Sentence(
        (Token.from_features("McAdam", "NNP"), Token.from_features("flew", "VBD")), (Mention(0, 1, "PER"),)
    )
    generator = random.Random(0)
    recased = [recase_sentence(sentence, 0.2, generator) for _ in range(2000)]
    forms = Counter(" ".join(variant.tokens) for variant in recased)
    assert forms.keys() == {"McAdam flew", "mcadam flew", "MCADAM FLEW", "Mcadam Flew"}
    assert forms["McAdam flew"] == pytest.approx(1600, abs=60)
    assert {(variant.mentions, variant.tokens[0].features) for variant in recased} == {(sentence.mentions, ("NNP",))}


def test_split_with_low_token_coverage_is_reported(quick_train, caplog):
    words = [(["Ada", "flew", "to", "Oslo"], ["B-PER", "O", "O", "B-LOC"])] * 130
    letters = [(list("Adaflew"), ["B-PER", "I-PER", "I-PER", "O", "O", "O", "O"])] * 130
    quick_train("embedder=scratch", train=words, dev=words, test=letters)
    assert [message.partition(".")[0] for message in caplog.messages if "occur in train" in message] == [
        "Only 0% of the tokens in test occur in train"
    ]


def test_sigint_raises_keyboard_interrupt_and_restores_the_handler(quick_train, monkeypatch):
    monkeypatch.setattr(Model, "compute_loss", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        quick_train()
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_long_sentences_are_split_between_mentions():
    generator = random.Random(0)
    for _ in range(200):
        boundaries = sorted(generator.sample(range(41), 10))
        mentions = [Mention(*boundaries[i : i + 2], "X") for i in range(0, 10, 2)]
        parts = list(split_long_sentence(Sentence(tuple(range(40)), tuple(mentions)), 8))
        assert [token for part in parts for token in part.tokens] == list(range(40))
        assert [(p.tokens[m.start], p.tokens[m.end - 1] + 1, "X") for p in parts for m in p.mentions] == mentions
        assert all(len(part.tokens) <= 8 or len(part.tokens) == part.mentions[-1].end for part in parts)


def test_unterminated_sentence_is_joined_to_the_next():
    headline = Sentence(("OSLO", "WINS"), (Mention(0, 1, "X"),))
    body = Sentence(("Ada", "."), (Mention(0, 1, "Y"),))
    assert join_unterminated_sentences([headline, body, body]) == [
        Sentence(("OSLO", "WINS", "Ada", "."), ((0, 1, "X"), (2, 3, "Y"))),
        body,
    ]


def test_each_epoch_has_every_sentence_once_in_a_new_order():
    lengths = [1 + index % 13 for index in range(200)]
    sampler = ShuffledBatches(lengths, 40, seed=1)
    first = [batch for batch, _ in sampler]
    sampler.set_epoch(1)
    assert [batch for batch, _ in sampler] != first and len(list(sampler)) == len(first) == len(sampler)
    assert sorted(index for batch in first for index in batch) == list(range(200))
    assert all(len(batch) * max(lengths[index] for index in batch) <= 40 for batch in first)
