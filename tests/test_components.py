"""Registered embedders, encoders, heads and decoders, the contract test, and decoding under a score function."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from itertools import combinations, pairwise
from pathlib import Path

import pytest
import torch
from conftest import SAMPLE
from torch import nn

import seqtag
from seqtag.decoders.custom import ExhaustiveSearch
from seqtag.export.contract import check_component
from seqtag.inference.model_directory import deserialize_model, load_model, serialize_model
from seqtag.models import registry
from seqtag.models.encoders.custom import CustomEncoder
from seqtag.models.registry import register_component

TEXT = "Ada flew to Oslo and met Newton."
PLUGIN_ENCODER = """
from torch import nn

class Convolution(nn.Module):
    def __init__(self, input_dim: int, width: int = 3):
        super().__init__()
        self.output_dim = 16
        self.convolution = nn.Conv1d(input_dim, 16, width, padding=width // 2)

    def forward(self, states, lengths):
        return self.convolution(states.transpose(1, 2)).transpose(1, 2).relu()
"""
PLUGIN_DECODER = """
import seqtag

@seqtag.register_component("decoder", "best_only")
class BestOnly:
    def __call__(self, candidates):
        return sorted(candidates, key=lambda span: -span.score)[:1]
"""
PLUGIN_ENTRY_POINTS = """
[seqtag.components]
encoder.plugin_conv = plugin_encoder:Convolution
plugin = plugin_decoder
"""


class CharacterSum(nn.Module):
    def __init__(self, word_count: int, character_count: int, dim: int = 8):
        super().__init__()
        self.output_dim = dim
        self.words = nn.Embedding(word_count, dim)
        self.characters = nn.Embedding(character_count, dim)

    def forward(self, word_ids, character_ids):
        return self.words(word_ids) + (self.characters(character_ids) * (character_ids > 0)[..., None]).sum(1)


class Convolution(nn.Module):
    def __init__(self, input_dim: int, width: int = 3):
        super().__init__()
        self.output_dim = 8
        self.convolution = nn.Conv1d(input_dim, 8, width, padding=width // 2)

    def forward(self, states, lengths):
        return self.convolution(states.transpose(1, 2)).transpose(1, 2).tanh()


class PackedGRU(nn.Module):
    def __init__(self, input_dim: int):
        super().__init__()
        self.output_dim = 8
        self.gru = nn.GRU(input_dim, 4, bidirectional=True, batch_first=True)

    def forward(self, states, lengths):
        packed = nn.utils.rnn.pack_padded_sequence(states, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return nn.utils.rnn.pad_packed_sequence(self.gru(packed)[0], batch_first=True)[0]


class LinearHead(nn.Module):
    def __init__(self, input_dim: int, tag_count: int):
        super().__init__()
        self.linear = nn.Linear(input_dim, tag_count)

    def forward(self, states, lengths):
        return self.linear(states)


class SmoothedHead(LinearHead):
    def compute_loss(self, scores, tag_ids):
        return nn.functional.cross_entropy(scores, tag_ids, label_smoothing=0.1, reduction="sum")


class TopSpans:
    def __init__(self, count: int = 1):
        self.count = count

    def __call__(self, candidates):
        indices = seqtag.select_spans([(span.start, span.end, span.score) for span in candidates], "greedy")
        return sorted((candidates[index] for index in indices), key=lambda span: -span.score)[: self.count]


@pytest.fixture(autouse=True)
def _isolated_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})
    monkeypatch.setattr(registry, "_imported_plugins", set())
    register_component("embedder", "character_sum")(CharacterSum)
    register_component("encoder", "convolution")(Convolution)
    register_component("encoder", "packed_gru")(PackedGRU)
    register_component("head", "linear")(LinearHead)
    register_component("head", "smoothed")(SmoothedHead)
    register_component("decoder", "top_spans")(TopSpans)


@pytest.mark.parametrize(
    ("kind", "name"),
    [
        ("embedder", "scratch"),
        ("embedder", "numbers"),
        ("embedder", "character_sum"),
        ("encoder", "recurrent"),
        ("encoder", "convolution"),
        ("encoder", "packed_gru"),
        *(("head", name) for name in ("crf", "span", "gss", "fsemicrf", "semicrf", "linear", "smoothed")),
    ],
)
def test_network_component_passes_contract(kind, name):
    assert check_component(kind, name)[-2:] == ["save_and_load", "onnx_export"]


def test_every_decoder_passes_contract():
    names = registry.list_components("decoder")
    assert {"viterbi", "nested", "top_spans"} <= set(names)
    assert [check_component("decoder", name) for name in names] == [["spans"]] * len(names)


class WrongShape(Convolution):
    def forward(self, states, lengths):
        return super().forward(states, lengths).transpose(1, 2)


class PaddingDependent(Convolution):
    def forward(self, states, lengths):
        return super().forward(states + 1, lengths)


class Detached(Convolution):
    def forward(self, states, lengths):
        return super().forward(states.detach(), lengths)


class UnsavedState(Convolution):
    def __init__(self, input_dim):
        super().__init__(input_dim)
        self.scale = torch.rand(8)

    def forward(self, states, lengths):
        return super().forward(states, lengths) * self.scale


class FixedLength(Convolution):
    def forward(self, states, lengths):
        return super().forward(states, lengths)[:, : int(lengths.max())]


@pytest.mark.parametrize(
    ("encoder_class", "check_name"),
    [
        (WrongShape, "shapes"),
        (PaddingDependent, "batch_independence"),
        (Detached, "gradients"),
        (UnsavedState, "save_and_load"),
        (FixedLength, "onnx_export"),
    ],
)
def test_contract_names_the_failed_check(encoder_class, check_name):
    register_component("encoder", "faulty")(encoder_class)
    with pytest.raises(seqtag.SeqtagError, match=f"encoder 'faulty' fails the check {check_name}"):
        check_component("encoder", "faulty")


def test_adapter_output_is_independent_of_batch_without_masking():
    encoder = CustomEncoder(PaddingDependent(4), input_dropout=0).eval()
    words = encoder.encode_words(torch.randn(11, 4))
    indices = torch.arange(11)
    lengths = torch.tensor([2, 7, 2])
    expected = [encoder(words, part, torch.tensor([len(part)])) for part in indices.split(lengths.tolist())]
    torch.testing.assert_close(encoder(words, indices, lengths), torch.cat(expected))


@pytest.mark.parametrize(
    ("select", "message"),
    [
        (lambda spans: None, "must return a list of Spans"),
        (lambda spans: [(0, 1, "PER")], "must return Spans"),
        (lambda spans: [replace(spans[0], end=99)], "0 <= start < end <= 8"),
        (lambda spans: [replace(spans[0], label="CITY")], "the model's labels are"),
        (lambda spans: [replace(spans[0], score=2)], "from 0 to 1"),
        (lambda spans: [replace(spans[0], start=start, end=start + 2) for start in (0, 1)], "disjoint or nested"),
    ],
)
def test_invalid_decoder_result_is_refused(ner_run, select, message):
    register_component("decoder", "faulty")(lambda: select)
    with pytest.raises(seqtag.SeqtagError, match=message):
        seqtag.load(ner_run.model_dir, decoder="faulty")(TEXT)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: register_component("encodr", "x"), "Did you mean encoder"),
        (lambda: register_component("encoder", "os.system"), "letters, digits"),
        (lambda: register_component("decoder", "viterbi"), "is built in"),
        (lambda: register_component("encoder", "convolution")(PackedGRU), "already registered by .*Convolution"),
        (lambda: register_component("decoder", "x")(lambda threshold: None), "decoder.threshold is taken"),
        (lambda: check_component("encoder", "convolutoin"), "not registered.*Did you mean convolution"),
        (lambda: check_component("encoder", "convolution", widht=5), "no option 'widht'. Did you mean width"),
        (lambda: check_component("encoder", "convolution", width="wide"), "encoder.width='wide' is invalid"),
    ],
)
def test_registration_and_option_errors(call, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        call()


def test_custom_components_train_load_and_warm_start():
    overrides = (
        "embedder=character_sum +embedder.dim=6 encoder=convolution +encoder.width=5 head=linear "
        "decoder=top_spans +decoder.count=2 trainer.max_epochs=2"
    )
    run = seqtag.train(*overrides.split())
    model = load_model(run.model_dir)
    assert model.encoder.module.convolution.weight.shape == (8, 6, 5)
    assert len(seqtag.load(run.model_dir)(TEXT).spans) == 2
    deserialize_model(serialize_model(model)).load_state_dict(model.state_dict())

    records = [(["Åsa", "drank", "kvass"], ["O", "O", "B-DRINK"])] * 2
    overrides = f"init_from={run.run_dir} optimizer.lr=1e-12 trainer.max_epochs=1"
    expanded = load_model(seqtag.train(*overrides.split(), train=records, dev=records).model_dir)
    assert expanded.model_config.decoder_options == {"count": 2}
    old_tag_ids = [expanded.head.tags.names.index(name) for name in model.head.tags.names]
    assert len(expanded.head.tags.names) == len(old_tag_ids) + 4
    torch.testing.assert_close(expanded.head.module.linear.weight[old_tag_ids], model.head.module.linear.weight)
    for table_name, unknown_id in (("words", 0), ("characters", 1)):
        old_table = getattr(model.embedder.module, table_name).weight
        new_table = getattr(expanded.embedder.module, table_name).weight
        torch.testing.assert_close(new_table[: len(old_table)], old_table)
        torch.testing.assert_close(new_table[len(old_table)], old_table[unknown_id])


def test_entry_point_components_work_in_predict_and_export(command, write, tmp_path, monkeypatch):
    encoder_path = write(PLUGIN_ENCODER, "site/plugin_encoder.py")
    write(PLUGIN_DECODER, "site/plugin_decoder.py")
    write("Metadata-Version: 2.1\nName: plugin\nVersion: 1\n", "site/plugin-1.dist-info/METADATA")
    write(PLUGIN_ENTRY_POINTS, "site/plugin-1.dist-info/entry_points.txt")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path / "site")
        command("encoder=plugin_conv", "+encoder.width=5", "decoder=best_only", "trainer.max_epochs=2", "run_dir=run")
        expected = command("predict", "run", "--text", TEXT).out
        assert expected.count("[") == 1
        command("export", "run", "onnx")

    encoder_path.unlink()
    script = f"import seqtag, sys; print(seqtag.load('onnx')({TEXT!r})); assert 'torch' not in sys.modules"
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), *sys.path])}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert (result.stdout, result.stderr) == (expected, "")

    registry._registered.clear()
    message = command("predict", "run", "--text", TEXT, status=2).err
    assert "encoder 'plugin_conv' is not registered" in message and "broken" not in message
    assert "decoder 'best_only' is not registered" in command("predict", "onnx", "--text", TEXT, status=2).err
    command("predict", "onnx", "--text", TEXT, "--decoder", "viterbi")


def test_model_directory_cannot_name_a_module(ner_run):
    files = serialize_model(load_model(ner_run.model_dir))
    fields = json.loads(files["model.json"]) | {"encoder": {"name": "torch.nn:Identity"}}
    with pytest.raises(seqtag.SeqtagError, match="is not registered"):
        deserialize_model(files | {"model.json": json.dumps(fields).encode()})


def test_registrations_of_a_script_reach_another_process():
    script = f"{PLUGIN_DECODER}\nfrom seqtag.models.registry import export_registrations\n"
    subprocess.run([sys.executable, "-c", script + "open('payload', 'wb').write(export_registrations())"], check=True)
    registry.import_registrations(Path("payload").read_bytes())
    assert check_component("decoder", "best_only") == ["spans"]


def test_score_function_receives_every_maximal_set(ner_run):
    span_sets = []

    def score_spans(spans):
        span_sets.append(spans)
        return -sum(span.score for span in spans)

    tokens = ["Ada", "Zed", "Qua", "Oslo"]
    prediction = seqtag.load(ner_run.model_dir, decoder=score_spans, threshold=0.01)(tokens)
    candidates = sorted({span for spans in span_sets for span in spans}, key=lambda span: span.start)
    disjoint_sets = [
        frozenset(spans)
        for size in range(1, len(tokens) + 1)
        for spans in combinations(candidates, size)
        if all(first.end <= second.start for first, second in pairwise(spans))
    ]
    expected = {spans for spans in disjoint_sets if not any(spans < other for other in disjoint_sets)}
    assert len(span_sets) == len(expected) > 1 and set(map(frozenset, span_sets)) == expected
    assert prediction.spans == min(span_sets, key=lambda spans: sum(span.score for span in spans))


def test_score_function_without_threshold_adds_no_isolated_span(ner_run, tagger):
    text = " ".join(line.split()[0] for line in (SAMPLE / "dev.txt").read_text().splitlines()[:60] if line)
    expected = tagger(text).spans
    actual = seqtag.load(ner_run.model_dir, decoder=len)(text).spans
    assert len(actual) >= len(expected) > 0
    assert all(any(span.start < other.end and other.start < span.end for other in expected) for span in actual)


def test_exhaustive_search_refuses_too_many_sets_and_non_numbers():
    candidates = [seqtag.Span(label, "a", 0.5, start, start + 1, 0, 1) for start in range(17) for label in "XY"]
    with pytest.raises(seqtag.SeqtagError, match="more than 100,000 sets"):
        ExhaustiveSearch(len)(candidates)
    with pytest.raises(seqtag.SeqtagError, match="must return a number"):
        ExhaustiveSearch(str)(candidates[:4])
