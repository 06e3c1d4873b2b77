"""The frozen int8 encoder, against the transformers library, and `embedder=contextual` from training to export."""

import io
import json
import pickle
import random
import shutil

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from conftest import SAMPLE
from tiny_encoders import WORDS, save_encoder

import seqtag
from seqtag.core.errors import SeqtagError
from seqtag.features.contextual import cpu_runtime
from seqtag.features.contextual.cache import DIRECTORY_VARIABLE
from seqtag.features.contextual.encoder import FrozenEncoder
from seqtag.models.embedders.encoder_conversion import convert_encoder
from seqtag.models.embedders.encoder_loading import load_frozen_encoder
from seqtag.nn.frozen_encoder import TorchRuntime
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.lightning.factory import assemble_modules, prepare_run
from seqtag.training.lightning.schedule import build_schedule
from seqtag.training.resource_cache import ResourceCache

TEXT = "Ada flew to Oslo. She met the mayor of Paris there."


@pytest.fixture(scope="module")
def encoder_directory(tmp_path_factory):
    return save_encoder("byte_bpe", tmp_path_factory.mktemp("encoder"), layer_count=4)


@pytest.fixture(scope="module")
def encoder(encoder_directory):
    return convert_encoder(str(encoder_directory), None, 2)


@pytest.fixture(scope="module")
def overrides(encoder_directory):
    return "embedder=contextual", f"embedder.name={encoder_directory}", "embedder.layers=2", "embedder.width=16"


@pytest.fixture(scope="module")
def run(overrides, tmp_path_factory):
    return seqtag.train(
        *overrides, "optimizer.lr=0.02", "trainer.max_epochs=4", f"run_dir={tmp_path_factory.mktemp('run')}"
    )


@pytest.fixture
def encoded_passages(monkeypatch):
    """The words of each passage that any encoder runs on."""
    passages = []
    compute_states = FrozenEncoder.compute_states

    def record_passages(self, batch):
        passages.extend(tuple(word for sentence in passage for word in sentence) for passage in batch)
        return compute_states(self, batch)

    monkeypatch.setattr(FrozenEncoder, "compute_states", record_passages)
    return passages


def generate_passages(count, max_length):
    generator = random.Random(0)
    words = [word for word in WORDS if not word.isupper()]
    return [[generator.choices(words, k=generator.randint(1, max_length))] for _ in range(count)]


@pytest.mark.parametrize("kind", ["wordpiece", "byte_bpe", "sentencepiece", "distilled"])
def test_states_match_the_transformers_library(kind, tmp_path):
    directory = save_encoder(kind, tmp_path, layer_count=5)
    reference = transformers.AutoModel.from_pretrained(directory)
    # Initial biases and gains are constants, which would hide a missing one.
    for parameter in reference.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    reference.save_pretrained(directory)
    encoder = convert_encoder(str(directory), None, 4)
    words = ["Ada", "flew", "to", "Amsterdam"]
    encoding = transformers.AutoTokenizer.from_pretrained(directory)(" ".join(words), return_tensors="pt")
    with torch.no_grad():
        layers = reference(encoding.input_ids, output_hidden_states=True).hidden_states
    mean, deviation = encoder.weights["outputs.mean"], encoder.weights["outputs.deviation"]
    states = np.mean([(layers[depth][0].numpy() - mean[depth]) / deviation[depth] for depth in (3, 4)], axis=0)
    is_text = np.array([token not in ("▁", "Ġ") for token in encoding.tokens()])
    expected = np.stack([states[is_text & (np.array(encoding.word_ids()) == index)].mean(0) for index in range(4)])
    assert encoder.compute_states([[words]]) == pytest.approx(expected, abs=0.12)
    encoder.device_runtime = TorchRuntime(encoder.weights, encoder.shape, torch.device("cpu"))
    assert encoder.compute_states([[words], [["Oslo"]]])[:4] == pytest.approx(expected, abs=0.12)


@pytest.mark.parametrize("thread_count", [1, 3])
def test_states_do_not_depend_on_the_batch(encoder, thread_count, monkeypatch):
    passages = generate_passages(40, 60)
    expected = np.concatenate([encoder.compute_states([passage]) for passage in passages])
    monkeypatch.setattr(torch, "get_num_threads", lambda: thread_count)
    assert np.array_equal(encoder.compute_states(passages), expected)


def test_states_are_the_same_with_the_product_for_other_cpus(encoder, monkeypatch):
    passages = generate_passages(5, 60)
    expected = encoder.compute_states(passages)
    monkeypatch.setattr(cpu_runtime, "USES_OWN_PRODUCT", False)
    assert np.array_equal(pickle.loads(pickle.dumps(encoder)).compute_states(passages), expected)


@pytest.mark.parametrize("key", ["1.attention.bias", "0.expansion.input_gain", "1.contraction.weight", "0.mixing.gain"])
def test_a_weight_of_another_shape_is_refused(encoder, key, tmp_path):
    weights = encoder.weights | {key: encoder.weights[key][1:]}
    FrozenEncoder(weights, encoder.shape, encoder.tokenizer).save_files(tmp_path)
    with pytest.raises(SeqtagError, match=f"{key} must have the shape"):
        FrozenEncoder.from_directory(tmp_path)


def test_int16_sums_cannot_saturate(encoder):
    matrices = [array for key, array in encoder.weights.items() if key.endswith(".weight") and key[0].isdigit()]
    assert 2 * 255 * max(int(np.abs(matrix).max()) for matrix in matrices) <= np.iinfo(np.int16).max


def test_every_word_of_a_long_passage_has_a_state(encoder):
    words = [*WORDS[:300], "\u200b", "xq" * 50_000, "Oslo"]
    states = encoder.compute_states([[words]])
    assert states.shape == (len(words), 32) and np.isfinite(states).all()
    assert not np.array_equal(states[-1], encoder.compute_states([[[*words[:-1], "Paris"]]])[-1])


def test_only_the_kept_layers_are_downloaded_once(encoder_directory, encoder, tmp_path, monkeypatch):
    read_sizes = []

    class RemoteFile(io.BytesIO):
        def read(self, size):
            read_sizes.append(size)
            return super().read(size)

    content = (encoder_directory / "model.safetensors").read_bytes()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(huggingface_hub, "cached_assets_path", lambda *names: tmp_path)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda name, file, **_: encoder_directory / file)
    monkeypatch.setattr(huggingface_hub.HfFileSystem, "open", lambda *_, **options: RemoteFile(content))
    assert load_frozen_encoder("team/encoder", "abc", 2).checksum == encoder.checksum
    layer_bytes = 4 * 6 * 32 * 32
    assert 0 < sum(read_sizes) < len(content) - 2 * layer_bytes
    read_sizes.clear()
    assert load_frozen_encoder("team/encoder", "abc", 2).checksum == encoder.checksum
    assert not read_sizes
    (tmp_path / "2-layers-v1/encoder.safetensors").write_bytes(b"")
    assert load_frozen_encoder("team/encoder", "abc", 2).checksum == encoder.checksum


@pytest.mark.parametrize(
    ("changes", "layer_count", "message"),
    [
        ({"model_type": "gpt2"}, 2, "is gpt2.*embedder=transformer"),
        ({"hidden_act": "relu"}, 2, "needs hidden_act=gelu"),
        ({"position_embedding_type": "relative_key"}, 2, "needs position_embedding_type=absolute"),
        ({}, 5, "embedder.layers=5 exceeds the 4 layers"),
        ({"num_hidden_layers": 6}, 5, "has no encoder.layer.4"),
    ],
)
def test_unsupported_encoder_is_refused(encoder_directory, tmp_path, changes, layer_count, message):
    directory = shutil.copytree(encoder_directory, tmp_path / "copy")
    (directory / "config.json").write_text(json.dumps(json.loads((directory / "config.json").read_text()) | changes))
    with pytest.raises(SeqtagError, match=message):
        convert_encoder(str(directory), None, layer_count)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", "scratch"),
        ("data.train=a.txt", "contextual"),
        ("data.train=a.txt recipe=accurate task=pos model=semicrf", "contextual"),
        ("data.train=a.txt recipe=fast", "subword"),
        ("data.train=a.txt recipe=original", "subword"),
        ("data.train=a.txt embedder.dim=100", "subword"),
    ],
)
def test_auto_selects_the_embedder(settings, expected):
    assert compose_config(list(map(parse_override, settings.split())))["embedder"]["kind"] == expected


@pytest.mark.parametrize("settings", ["task=ner model=fsemicrf", "task=punct"])
def test_each_passage_is_encoded_once(quick_train, overrides, encoded_passages, settings, tmp_path, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path / "cache"))
    run = quick_train(*overrides, *settings.split(), "run_dir=first")
    assert 0 < len(encoded_passages) == len(set(encoded_passages))
    assert (tmp_path / "cache/features.sqlite").stat().st_mode & 0o077 == 0
    encoded_passages.clear()
    quick_train(*overrides, *settings.split(), "seed=2", "run_dir=second")
    assert not encoded_passages
    tagger = seqtag.load(run.model_dir)
    tagger("ada flew home")
    tagger("ada flew home")
    assert len(encoded_passages) == 2, "tagging must store nothing"


def test_saved_model_gives_the_reported_score_without_its_source(run, encoder_directory, tmp_path):
    assert run.metrics["dev"]["f1"] > 0.2
    hidden_directory = encoder_directory.rename(tmp_path / "hidden")
    try:
        tagger = pickle.loads(pickle.dumps(seqtag.load(run.model_dir)))
        scores = seqtag.evaluate_model(tagger, SAMPLE / "dev.txt")
    finally:
        hidden_directory.rename(encoder_directory)
    assert scores["f1"] == run.metrics["dev"]["f1"]
    assert json.loads((run.model_dir / "vocabulary.json").read_text())["words"] == []


def test_export_gives_the_same_spans(run, command):
    command("export", run.model_dir, "onnx")
    expected, actual = (seqtag.load(path)(TEXT).spans for path in (run.model_dir, "onnx"))
    assert expected and [(span.label, span.text) for span in actual] == [(span.label, span.text) for span in expected]


def test_init_from_keeps_the_encoder_and_adds_a_label(run, quick_train):
    records = [(["Ada", "ate", "pizza"], ["B-PER", "O", "B-DISH"])] * 3
    new_run = seqtag.train(f"init_from={run.model_dir}", "trainer.max_epochs=1", train=records, dev=records)
    assert "DISH" in seqtag.load(new_run.model_dir).labels
    name = "encoder.safetensors"
    assert (new_run.model_dir / name).read_bytes() == (run.model_dir / name).read_bytes()


@pytest.mark.parametrize(("settings", "selects_epoch"), [("", False), ("trainer.patience=2", True)])
def test_small_dev_selects_an_epoch_only_on_request(overrides, settings, selects_epoch):
    config = check_config(compose_config(list(map(parse_override, [*overrides, *settings.split()]))))
    model, corpus = prepare_run(config, ResourceCache())
    schedule = build_schedule(assemble_modules(model, corpus, config)[1], corpus, config.trainer)
    assert corpus.can_rank_epochs
    assert (schedule.max_epochs, schedule.selects_epoch) == (40, selects_epoch)
