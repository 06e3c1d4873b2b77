"""A Hugging Face token-classification model as the teacher, and runs without annotations."""

import json
from collections import Counter
from itertools import product

import numpy as np
import pytest
import torch
import transformers
from conftest import SAMPLE
from test_holdout import NER
from tiny_encoders import WORDS, save_encoder

import seqtag
from seqtag.core.errors import SeqtagError
from seqtag.core.records import Mention
from seqtag.data.config import DataConfig
from seqtag.data.corpus import load_corpus
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.transfer.hugging_face_teacher import HuggingFaceTeacher
from seqtag.training.transfer.tag_probabilities import TagDecoder
from seqtag.training.transfer.teachers import open_teacher

TAGS = ("O", "B-PER", "I-PER", "B-LOC", "I-LOC")


def save_classifier(kind, directory, tags=TAGS):
    save_encoder(kind, directory)
    torch.manual_seed(0)
    classifier = transformers.AutoModelForTokenClassification.from_pretrained(directory, id2label=dict(enumerate(tags)))
    torch.nn.init.normal_(classifier.classifier.weight)
    classifier.save_pretrained(directory)
    return directory


def build_teacher(*overrides):
    return open_teacher(check_config(compose_config(list(map(parse_override, overrides)))))


@pytest.fixture(scope="module")
def classifier_directory(tmp_path_factory):
    return save_classifier("wordpiece", tmp_path_factory.mktemp("classifier"))


@pytest.fixture
def text_path(write):
    sentences = (SAMPLE / "train.txt").read_text().strip().split("\n\n")
    return write("\n\n".join(" ".join(row.split()[0] for row in rows.splitlines()) for rows in sentences), "text.txt")


@pytest.mark.parametrize(
    ("tags", "sequence", "expected"),
    [
        ("O B-X I-X", "B-X I-X B-X O", [(0, 2, "X"), (2, 3, "X")]),
        ("O B-X I-X I-Y", "I-X I-X B-X I-Y", [(0, 2, "X"), (2, 3, "X"), (3, 4, "Y")]),
        ("O B-X I-X L-X U-X", "U-X U-X B-X L-X", [(0, 1, "X"), (1, 2, "X"), (2, 4, "X")]),
        ("O PER E_MAIL", "PER PER E_MAIL O", [(0, 2, "PER"), (2, 3, "E_MAIL")]),
        ("O PER-B PER-I", "PER-B PER-I PER-B O", [(0, 2, "PER"), (2, 3, "PER")]),
        ("0 b-geo i-geo X [CLS]", "b-geo i-geo X [CLS] 0", [(0, 2, "geo")]),
    ],
)
def test_tag_schemes_decode_to_mentions(tags, sequence, expected):
    tags = tags.split()
    probabilities = np.eye(len(tags))[[tags.index(tag) for tag in sequence.split()]]
    decoder = TagDecoder(tags, per_token=False)
    assert list(decoder.decode_mentions(probabilities)) == expected
    assert sorted(decoder.compute_marginals(probabilities, 0.01)) == [(Mention(*span), 1.0) for span in expected]


@pytest.mark.parametrize(
    ("tags", "per_token"),
    [("O B-X I-X B-Y I-Y", False), ("O B-X I-X L-X U-X I-Y", False), ("O X Y", False), ("NOUN VERB X", True)],
)
def test_marginals_match_enumeration(tags, per_token):
    tag_count = len(tags.split())
    probabilities = np.random.default_rng(0).dirichlet(np.ones(tag_count), 4)
    decoder = TagDecoder(tags.split(), per_token=per_token)
    expected = Counter()
    for path in map(list, product(range(tag_count), repeat=4)):
        for mention in decoder.decode_mentions(np.eye(tag_count)[path]):
            expected[mention] += probabilities[range(4), path].prod()
    for floor in (1e-9, 0.05):
        above_floor = {mention: probability for mention, probability in expected.items() if probability >= floor}
        assert dict(decoder.compute_marginals(probabilities, floor)) == pytest.approx(above_floor)


@pytest.mark.parametrize("kind", ["wordpiece", "byte_bpe", "sentencepiece"])
def test_probabilities_match_first_subwords_of_the_library(kind, tmp_path):
    teacher = build_teacher(f"teacher=hf://{save_classifier(kind, tmp_path)}", "trainer.precision=32")
    teacher.load_weights()
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path)
    classifier = transformers.AutoModelForTokenClassification.from_pretrained(tmp_path)
    words = [word for word in WORDS if word.isalpha()]
    sentences = [words[:7], words[7:9], words[9:14], words[:300]]
    actual = dict(teacher.compute_tag_probabilities(sentences))
    for index, sentence in enumerate(sentences[:3]):
        encoding = tokenizer(" ".join(sentence), return_tensors="pt")
        first_subwords = [encoding.word_ids().index(word_index) for word_index in range(len(sentence))]
        expected = classifier(**encoding).logits[0].softmax(1)[first_subwords]
        np.testing.assert_allclose(actual[index], expected.detach(), atol=1e-4)
    assert actual[3].shape == (300, len(TAGS))  # The model has 40 positions.


def test_run_without_annotations_reports_agreement_and_labels_once(
    classifier_directory, text_path, quick_train, monkeypatch
):
    def interrupt_training(*_):
        raise KeyboardInterrupt

    overrides = (f"teacher=hf://{classifier_directory}", f"data.unlabelled={text_path}", "embedder=scratch")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("seqtag.training.run.fit_model", interrupt_training)
        quick_train(*overrides, "run_dir=out")
    monkeypatch.setattr(HuggingFaceTeacher, "load_weights", lambda _: pytest.fail("The labels were not cached."))
    run = seqtag.train("resume=out")
    assert "dev" not in run.metrics and "test" not in run.metrics
    assert run.metrics["agreement"]["support"] > 0 and run.metrics["overlap"] == []
    assert run.metrics["teacher"].keys() == {"name", "tokens_per_second"}
    assert run.report.startswith("agreement\n") and "model-labelled" in run.report
    page = (run.run_dir / "report.html").read_text()
    assert "Agreement with the teacher" in page and "teacher ↓" in page and "Dev F1" not in page
    assert not (run.run_dir / "dev_data.json").exists()
    assert seqtag.load(run.model_dir).labels == ["LOC", "PER"]


def test_gold_splits_score_both_models_and_do_not_train(classifier_directory, text_path, quick_train, write, caplog):
    gold_path = write("\n\n".join((SAMPLE / "train.txt").read_text().split("\n\n")[:10]) + "\n", "gold.txt")
    run = quick_train(
        f"teacher={classifier_directory}", f"data.unlabelled={text_path}", f"data.dev={gold_path}", "embedder=scratch"
    )
    assert run.metrics["dev"]["support"] == run.metrics["teacher"]["dev"]["support"] == 17
    assert "agreement" in run.metrics and "agreement" not in run.metrics["teacher"]
    assert "10 sentence(s) of data.unlabelled are in dev" in caplog.text and run.metrics["overlap"] == []


def test_hub_teacher_is_pinned_to_a_commit(classifier_directory, tmp_path, monkeypatch):
    commit = "a" * 40
    repository = tmp_path / "cache" / "models--user--tagger"
    (repository / "snapshots").mkdir(parents=True)
    (repository / "snapshots" / commit).symlink_to(classifier_directory)
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text(commit)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert build_teacher("teacher=hf://user/tagger").name == f"hf://user/tagger@{commit}"
    assert build_teacher(f"teacher=hf://user/tagger@{commit}").compute_fingerprint() == f"user/tagger@{commit}"
    with pytest.raises(SeqtagError, match=r"Cannot download config.json of user/other\..*for one run\.$"):
        build_teacher("teacher=hf://user/other")


@pytest.mark.parametrize(
    ("fields", "override", "message"),
    [
        ({"architectures": ["BertForMaskedLM"]}, "task=ner", "not a token-classification model"),
        ({"id2label": {0: "LABEL_0", 1: "LABEL_1"}}, "task=ner", "does not name its 2 tags"),
        ({"id2label": {0: "NOUN", 1: "VERB"}}, "task=ner", "use task=pos"),
        ({}, "task=punct", "needs a task such as ner"),
        ({"id2label": {0: "O", 1: "B-X"}}, "data.fold=0", "needs annotated data"),
        ({"id2label": {0: "O", 1: "B-X"}}, "data.holdout=0", "no text to calibrate on"),
    ],
)
def test_unsuitable_teacher_or_setting_is_rejected(write, command, text_path, fields, override, message):
    directory = write(json.dumps(fields), "model/config.json").parent
    arguments = (f"teacher=hf://{directory}", f"data.unlabelled={text_path}", "embedder=scratch", override)
    assert message in command(*arguments, status=2).err


def test_raw_text_keeps_the_tokenization_that_split_it(write):
    text_path = write("The Oslo-based firm isn't here.\n\nIt left, at last.", "text.txt")
    corpus = load_corpus(NER, DataConfig(unlabelled=str(text_path)), teacher_labels=["LOC"])
    assert corpus.unlabelled[0].sentences[0].tokens[:4] == ("The", "Oslo", "-", "based")
    assert corpus.word_tokenizer.split_tokens("Lima-born") == ["Lima", "-", "born"]
    assert corpus.word_tokenizer.inner_marks >= {","}


def test_tag_names_name_the_tags_of_a_teacher(write):
    directory = write("{}", "model/config.json").parent
    assert build_teacher(f"teacher={directory}", "data.tag_names=[O,DRUG]").labels == ["DRUG"]


def test_remote_code_never_runs_and_leaves_the_run_directory_usable(write, command, text_path, tmp_path):
    auto_map = {"AutoConfig": "code.Config", "AutoModelForTokenClassification": "code.Model"}
    write(json.dumps({"model_type": "own", "auto_map": auto_map, "id2label": {0: "O", 1: "X"}}), "model/config.json")
    write(f"open({str(tmp_path / 'marker')!r}, 'w')", "model/code.py")
    arguments = ("teacher=hf://model", f"data.unlabelled={text_path}", "embedder=scratch", "run_dir=out")
    for _ in range(2):
        assert "teacher: cannot load" in command(*arguments, status=2).err
    assert not (tmp_path / "marker").exists()
