"""Distillation."""

import json
from collections import Counter
from pathlib import Path
from random import Random

import pytest
import torch
from conftest import SAMPLE, SMALL

import seqtag
from seqtag.core.records import Mention, SoftLabel, flatten_sentences, has_overlap
from seqtag.data.config import DataConfig, TaskConfig
from seqtag.data.corpus import SAMPLES_DIRECTORY, load_corpus
from seqtag.tasks.task import get_task
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.stages import build_teacher_config
from seqtag.training.transfer.distillation import sample_mentions

NER = get_task(TaskConfig("ner", per_token=False, column=None))
FAST_OVERRIDES = (*SMALL, "embedder=scratch", "optimizer.lr=0.015", "model.dropout=0.1")


def test_sampled_mentions_match_crf_marginals():
    torch.manual_seed(0)
    crf = seqtag.CRF.from_tags(["O", "B-X", "I-X", "B-Y", "I-Y"])
    generator = Random(0)
    spans = [Mention(start, end, label) for start in range(4) for end in range(start + 1, 5) for label in "XY"]
    expected = crf.span_probabilities(2 * torch.randn(1, 4, 5), [(0, *span) for span in spans]).tolist()
    samples = [sample_mentions(list(map(SoftLabel, spans, expected)), generator) for _ in range(10_000)]
    counts = Counter(mention for mentions in samples for mention in mentions)
    assert not any(map(has_overlap, samples))
    assert [counts[span] / len(samples) for span in spans] == pytest.approx(expected, abs=0.015)


@pytest.mark.parametrize("model", ["blstm_cnn_crf", "fsemicrf"])
def test_student_outperforms_baseline_on_teacher_labelled_text(ner_run, write, command, model):
    sentences = (SAMPLE / "train.txt").read_text().split("\n\n")
    small_train_path = write("\n\n".join(sentences[::5]) + "\n", "few.txt")
    overrides = (
        *FAST_OVERRIDES,
        f"model={model}",
        f"data.train={small_train_path}",
        f"data.dev={SAMPLE / 'dev.txt'}",
        "trainer.max_epochs=15",
    )
    text = write("\n\n".join(" ".join(row.split()[0] for row in rows.splitlines()) for rows in sentences), "text.txt")
    baseline, student = (
        json.loads(
            command("evaluate", seqtag.train(*overrides, *extra_overrides).run_dir, SAMPLE / "train.txt", "--json").out
        )
        for extra_overrides in ([], [f"teacher={ner_run.run_dir}", f"data.unlabelled={text}"])
    )
    assert baseline["f1"] < 0.7 and student["f1"] > 0.85


@pytest.mark.parametrize(("task", "text"), [("pos", "english/test.txt"), ("punct", "prose/test.txt")])
def test_distillation_supports_per_token_tasks(quick_train, task, text):
    teacher = quick_train(f"task={task}", "trainer.max_epochs=3")
    data = (
        f"data.train={SAMPLES_DIRECTORY / text.replace('test', 'train')}",
        f"data.unlabelled={SAMPLES_DIRECTORY / text}",
    )
    student = quick_train(f"task={task}", f"teacher={teacher.run_dir}", "embedder=scratch", *data)
    assert seqtag.load(student.run_dir).labels == seqtag.load(teacher.run_dir).labels


@pytest.mark.parametrize(
    "content",
    [
        "Ada flew home. She\nslept.\n\n \nIt rained.",
        '{"text": "Ada flew home. She slept.", "id": 1}\n{"text": ""}\n{"text": "It rained."}\n',
        "-DOCSTART- O\n\nAda B-X\nflew O\nhome O\n. O\n\nShe O\nslept O\n. O\n\n-DOCSTART- O\n\nIt O\nrained O\n. O\n",
    ],
)
def test_unlabelled_formats_give_same_documents(write, content):
    documents = load_corpus(NER, DataConfig(unlabelled=str(write(content)))).unlabelled
    texts = [[" ".join(sentence.tokens) for sentence in document.sentences] for document in documents]
    assert texts == [["Ada flew home .", "She slept ."], ["It rained ."]]
    assert not any(sentence.mentions for sentence in flatten_sentences(documents))


def test_short_text_lines_are_not_parsed_as_columns(write):
    text = "Ada flew home\nIt rained here\nBob went out\nThey ran off\nWe sat down\n"
    documents = load_corpus(NER, DataConfig(unlabelled=str(write(text)))).unlabelled
    assert [token for sentence in flatten_sentences(documents) for token in sentence.tokens] == text.split()


def test_run_trains_its_own_teacher_once_and_reports_both_models(quick_train, write, monkeypatch):
    def interrupt_labelling(*_):
        raise KeyboardInterrupt

    def compose_short_config(overrides, **keywords):
        return compose_config([*overrides, parse_override("trainer.max_epochs=3")], **keywords)

    monkeypatch.setattr("seqtag.training.stages.compose_config", compose_short_config)
    text_path = write("Ada Byron flew to Oslo.\n\nIt rained in Lima.")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("seqtag.training.stages.add_soft_labels", interrupt_labelling)
        quick_train("recipe=fast", f"data.unlabelled={text_path}", "run_dir=out")
    teacher_metrics = Path("out/teacher/metrics.json").read_text()
    run = seqtag.train("resume=out")
    assert Path("out/teacher/metrics.json").read_text() == teacher_metrics
    teacher = run.metrics["teacher"]
    assert teacher["test"]["f1"] == seqtag.evaluate_model("out/teacher", SAMPLE / "test.txt")["f1"]
    for name, values in (("teacher", teacher), ("student", run.metrics)):
        scores = [f"{100 * values[split]['f1']:.2f}" for split in ("dev", "test")]
        row = [name, *scores, f"{values['tokens_per_second']:,.0f}"]
        assert row in [line.split() for line in run.report.splitlines()]


@pytest.mark.parametrize(
    ("student", "expected_teacher"),
    [
        ("recipe=fast model.dropout=0.1", "recipe=accurate"),
        (
            "embedder=subword model=span_standard decoder=nested seed=3",
            "recipe=accurate model=span_standard decoder=nested seed=3",
        ),
        ("embedder=transformer recipe=accurate", "embedder=transformer recipe=accurate"),
    ],
)
def test_own_teacher_has_accurate_recipe_unless_student_is_contextual(student, expected_teacher):
    raw_config, expected = (
        compose_config([parse_override(text) for text in f"data.train=a.txt {overrides}".split()])
        for overrides in (f"{student} data.unlabelled=b.txt", expected_teacher)
    )
    assert build_teacher_config(raw_config, check_config(raw_config), has_lists=False) == expected


def test_incompatible_teacher_is_rejected(command, ner_run, write):
    teacher = f"teacher={ner_run.run_dir}"
    other_labels_path = write("mead B-DRINK\n\nkvass B-DRINK\n")
    unlabelled = f"data.unlabelled={other_labels_path}"
    assert "Add teacher=MODEL" in command(unlabelled, f"init_from={ner_run.run_dir}", status=2).err
    assert "or hf://USER/NAME" in command(unlabelled, "teacher=user/name", status=2).err
    with pytest.raises(seqtag.SeqtagError, match="build_modules cannot train a teacher"):
        seqtag.build_modules(unlabelled)
    assert "a model of task=ner, not pos" in command("task=pos", teacher, status=2).err
    assert "DRINK" in command("-m", "seed=1,2", teacher, f"data.train={other_labels_path}", status=2).err
