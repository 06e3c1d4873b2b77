"""`KernelModel` against the torch model, with random weights, and the choice of backend."""

import json
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import SAMPLE
from safetensors.numpy import load_file, save_file
from tiny_encoders import WORDS, save_encoder

import seqtag
from seqtag.export.onnx_directory import are_outputs_close
from seqtag.inference.kernel_backend import KernelBackend
from seqtag.inference.onnx_backend import OnnxBackend
from seqtag.inference.torch_backend import convert_to_tensors, create_backend

VARIANTS = [
    "model.hidden_size=5 model.char_width=4 model.word_boundaries=true",
    "model=bilstm_softmax model.layers=3 model.inner_size=7 model.shapes=false model.context=0",
    "model=fsemicrf embedder=vectors embedder.path=vectors.txt embedder.frozen=false",
    "model=gss embedder=subword embedder.name=encoder embedder.dim=9",
    "model=semicrf embedder=contextual embedder.name=encoder embedder.layers=1",
    "model=span_standard model.span_dim=11",
    "task=punct model=blstm_cnn_crf",
    "task=slu model=blstm_cnn_crf data.train=intents.jsonl embedder=scratch",
]


def generate_passages(count):
    generator = random.Random(count)
    words = [*WORDS[:40], *(word.upper() for word in WORDS[:9]), "", "杭", "4,250.75", "w" * 60]
    lengths = [[generator.randint(1, 30) for _ in range(generator.randint(1, 4))] for _ in range(count)]
    return [[generator.choices(words, k=length) for length in passage] for passage in lengths]


@pytest.mark.parametrize("variant", VARIANTS)
def test_outputs_match_the_torch_model(variant, write, tmp_path, two_threads):
    write("".join(f"{word} {index % 5 - 2} {index % 3} 1e-6\n" for index, word in enumerate(WORDS[:20])), "vectors.txt")
    records = [{"text": f"go to {word}", "label": [[0, 2, "A"]], "intent": word} for word in WORDS[:3] * 9]
    write("\n".join(map(json.dumps, records)), "intents.jsonl")
    if "name=encoder" in variant:
        save_encoder("wordpiece", tmp_path / "encoder")
    data = [f"data.dir={SAMPLE}"] if "embedder.name" in variant else []
    model = seqtag.build_modules("model.hidden_size=16", *variant.split(), *data)[0].model.eval()
    assert bool(model.auxiliary_heads) == ("task=" in variant)
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    backend = create_backend(model)
    assert isinstance(backend, KernelBackend)
    for passages in map(generate_passages, (1, 60)):
        outputs = model(convert_to_tensors(model.build_input_arrays(passages), torch.device("cpu")))
        expected = {name: tensor.detach().numpy() for name, tensor in outputs.items()}
        actual = backend(passages)
        if actual["scores"].ndim == 3:  # A span that extends past its sentence is never read.
            remaining = np.concatenate([np.arange(len(words), 0, -1) for passage in passages for words in passage])
            is_outside = np.arange(actual["scores"].shape[1]) >= remaining[:, None]
            actual["scores"][is_outside] = expected["scores"][is_outside]
        assert are_outputs_close(actual, expected, 1e-3)
    parameters = model.head.get_decoder_parameters()
    np.testing.assert_equal(backend.decoder_parameters, parameters)


@pytest.mark.parametrize(
    ("override", "frozen_dim"),
    [
        ("model.layers=2", 3),
        ("model.chars=none model.shapes=false", 3),
        ("embedder.frozen=false", 0),
        ("model.highway=1", 0),
        ("model.streams=true", 0),
        ("model.word_boundaries=true", 0),
    ],
)
def test_skipping_frozen_vectors_changes_no_parameter_gradient(override, frozen_dim, write, request):
    write("the 1 2 3\nto 3 1 1\nin 0 1 5\n", "vectors.txt")
    overrides = "model=blstm_cnn_crf model.hidden_size=8 embedder=vectors embedder.path=vectors.txt"
    model = seqtag.build_modules(*overrides.split(), *override.split())[0].model.train()
    assert model.encoder.layers[0].frozen_dim == frozen_dim
    batch = convert_to_tensors(model.build_input_arrays([[["Ada", "flew", "to", "the", "city"]]]), torch.device("cpu"))

    def compute_gradients():
        torch.manual_seed(0)
        loss = model(batch)["scores"].square().sum()
        return torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)

    actual = compute_gradients()
    request.getfixturevalue("torch_lstm")
    for actual_tensor, expected_tensor in zip(actual, compute_gradients(), strict=True):
        assert (actual_tensor - expected_tensor).norm() <= 2e-3 * expected_tensor.norm()


def test_tagging_imports_neither_torch_nor_onnx_runtime(ner_run):
    script = f"import seqtag, sys; seqtag.load({str(ner_run.model_dir)!r})('Ada flew'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "numba" in modules and not {"torch", "onnxruntime", "hydra"} & set(modules)


def test_an_export_runs_on_the_kernels_and_its_graph_agrees(ner_run, tagger, command, tmp_path):
    command("export", ner_run.run_dir, "onnx")
    text = "Ada flew to Oslo. She met Darwin in Oslo."
    assert seqtag.load("onnx")(text) == tagger(text)
    assert seqtag.Tagger(OnnxBackend(tmp_path / "onnx"))(text).tags == tagger(text).tags


@pytest.mark.parametrize("key", ["head.projection.weight", "embedder.words.weight", "encoder.layers.1.weight"])
def test_weights_that_do_not_fit_are_refused(key, tagger, tmp_path):
    tagger.save_model("model")
    weights = load_file("model/weights.safetensors")
    save_file(weights | {key: np.zeros((1, 1), np.float32)}, "model/weights.safetensors")
    config_path = tmp_path / "model/model.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"checksums": None}))
    with pytest.raises(seqtag.SeqtagError, match=f"does not fit the other files: {key}"):
        seqtag.load("model")
