"""What a model directory must not contain: another model's files, and words of the training text."""

import json
import shutil
from pathlib import Path

import pytest
from tiny_encoders import save_encoder

import seqtag

PRIVATE_WORDS = ["Zyxwen", "Quorvath-Blenk", "zyxwen.quorvath@example.org"]
RECORDS = [([name, "wrote", "to", PRIVATE_WORDS[2], "."], ["B-PER", "O", "O", "O", "O"]) for name in PRIVATE_WORDS[:2]]


@pytest.fixture(scope="module")
def subword_overrides(tmp_path_factory):
    return "embedder=subword", f"embedder.name={save_encoder('wordpiece', tmp_path_factory.mktemp('encoder'))}"


def read_text_files(directory):
    return "".join(path.read_text().lower() for path in directory.iterdir() if path.suffix != ".safetensors")


@pytest.mark.parametrize("overrides", [(), ("model.word_dim=8",), ("embedder.frozen=false",)])
def test_no_training_word_is_saved(quick_train, subword_overrides, overrides):
    run = quick_train(*subword_overrides, *overrides, train=RECORDS * 3, dev=RECORDS)
    new_records = [(["Jorvik", "wrote", "."], ["B-PER", "O", "O"])]
    continued = seqtag.train(f"init_from={run.run_dir}", "trainer.max_epochs=1", train=new_records * 3, dev=RECORDS)
    for directory in (run.model_dir, continued.model_dir):
        assert [word for word in ("zyxwen", "quorvath", "jorvik") if word in read_text_files(directory)] == []
    if overrides:
        features = seqtag.load(continued.model_dir).span_predictor.backend.features
        word_ids = features.featurize_words(["Zyxwen", "ZYXWEN", "Jorvik", "unseen"])[0]["word_ids"].tolist()
        assert word_ids[0] == word_ids[1] != word_ids[2] and min(word_ids[:3]) > word_ids[3] == 0


def test_each_file_from_another_model_is_refused(quick_train, subword_overrides, tmp_path):
    model_directory = quick_train(*subword_overrides, train=RECORDS * 3, dev=RECORDS).model_dir
    file_names = {path.name for path in model_directory.iterdir()} - {"model.json"}
    assert file_names == json.loads((model_directory / "model.json").read_text())["checksums"].keys()
    assert "vectors.safetensors" in file_names
    for file_name in [*file_names, "model.onnx"]:
        path = shutil.copytree(model_directory, tmp_path / f"copy_{file_name}") / file_name
        content = path.read_bytes() if path.exists() else b"graph"
        path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
        with pytest.raises(seqtag.SeqtagError, match=f"{file_name} does not match its checksum"):
            seqtag.load(path.parent)


def test_model_card_has_dev_scores_and_no_local_path(quick_train, subword_overrides):
    run = quick_train(*subword_overrides, train=RECORDS * 3, dev=RECORDS)
    card = (run.model_dir / "README.md").read_text()
    assert card.startswith("---\nlibrary_name: seqtag\n") and "labels: PER" in card
    assert f"accuracy {100 * run.metrics['dev']['accuracy']:.2f} on 10 tokens" in card
    assert "/" not in card.replace("hf://USER/NAME", "")


def test_model_card_can_be_extended_replaced_or_deleted(ner_run, tagger):
    path = shutil.copytree(ner_run.model_dir, Path("model")) / "README.md"
    for content in (path.read_text().replace("---\n\n", "license: mit\n---\nMy data.\n"), "# My model\n"):
        path.write_text(content, newline="\r\n")
        assert seqtag.load("model").labels == tagger.labels
    path.unlink()
    assert seqtag.load("model").labels == tagger.labels
