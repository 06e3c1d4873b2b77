"""Every built-in model, task and layer, for the tests of a training step on a simulated and on a real GPU."""

import json
import os
from pathlib import Path

import pytest
from conftest import SAMPLE, SMALL
from tiny_encoders import save_encoder

import seqtag

_CHAIN_READ_COUNT = 3  # The emissions, the transitions and their constraints.
_SPAN_READ_COUNT = 2  # The scores and the transitions.

# The synchronizations of a step with the numba kernels. With Triton there are none.
READ_COUNTS = {
    "model=blstm_cnn_crf": _CHAIN_READ_COUNT,
    "model=bilstm_crf data=partial": _CHAIN_READ_COUNT,
    "model=bilstm_softmax data=partial": 0,
    "model=multi_attention": _CHAIN_READ_COUNT,
    "model=punct_attentive task=punct": _CHAIN_READ_COUNT,
    "model=span_standard data=partial model.representation=mean": 0,
    "model=gss model.representation=shared_conv": _SPAN_READ_COUNT,
    "model=fsemicrf data=documents": _SPAN_READ_COUNT,
    "model=semicrf": _SPAN_READ_COUNT,
    "model=semicrf data=partial model.representation=max": 2 * _SPAN_READ_COUNT,
    "task=slu data=intents": _CHAIN_READ_COUNT,
    "task=zh_ner model.word_boundaries=true": _CHAIN_READ_COUNT,
    "task=cumsum": _CHAIN_READ_COUNT,
    "task=pos model.cell=gru model.chars=rnn model.highway=1": _CHAIN_READ_COUNT,
    "task=chunk model.layers=2 model.stacking=dense model.attention=multiplicative": _CHAIN_READ_COUNT,
    "task=sentence model.layer_norm=true trainer.word_prediction=0.1": _CHAIN_READ_COUNT,
    "embedder=vectors data=documents": _CHAIN_READ_COUNT,
    "embedder=contextual data=documents": _CHAIN_READ_COUNT,
}
GRAPH_CASES = [
    "model=blstm_cnn_crf trainer.word_prediction=0.1 model.word_boundaries=true",
    "model=bilstm_softmax data=partial model.cell=gru model.layers=2",
    "task=slu model=blstm_cnn_crf data=intents",
    "task=punct model=bilstm_crf",
    pytest.param("task=cumsum", marks=pytest.mark.slow),
    "embedder=vectors data=documents",
    "embedder=contextual data=documents",
]


def get_expected_read_count(case):
    return 0 if os.environ.get("SEQTAG_CRF_KERNEL") == "triton" else READ_COUNTS[case]


def build_overrides(case):
    """Return the overrides of a case, and write the files that they name into the working directory."""
    overrides = [*SMALL, *(override for override in case.split() if not override.startswith("data="))]
    sentences = (SAMPLE / "dev.txt").read_text().strip().split("\n\n")
    if "data=" in case:
        content = _format_sentences(sentences, case)
        path = Path("data.jsonl" if "data=intents" in case else "data.txt")
        path.write_text(content)
        overrides += [f"data.train={path}", f"data.dev={path}"]
        if "embedder=" not in case:
            overrides.append("embedder=scratch")
    if "embedder=vectors" in case:
        words = sorted({row.split()[0] for sentence in sentences for row in sentence.splitlines()})
        Path("vectors.txt").write_text("".join(f"{word} {len(word)} {index}\n" for index, word in enumerate(words)))
        overrides.append("embedder.path=vectors.txt")
    if "embedder=contextual" in case:
        overrides += [f"embedder.name={save_encoder('byte_bpe', Path('encoder').absolute(), 2)}", "embedder.layers=2"]
    if "embedder=transformer" in case:
        overrides = [*overrides[len(SMALL) :], f"embedder.name={save_encoder('wordpiece', Path('encoder').absolute())}"]
    return overrides


def _format_sentences(sentences, case):
    if "data=partial" in case:
        return "\n\n".join(sentence.replace(" O\n", " ?\n", 3) for sentence in sentences)
    if "data=documents" in case:
        return "\n\n".join(f"-DOCSTART-\n\n{sentence}\n\n{sentence}" for sentence in sentences)
    rows = ([row.split() for row in sentence.splitlines()] for sentence in sentences)
    records = (
        {"tokens": [row[0] for row in tokens], "tags": [row[-1] for row in tokens], "intent": "abc"[index % 3]}
        for index, tokens in enumerate(rows)
    )
    return "\n".join(map(json.dumps, records))


def build_case(case, *overrides):
    """Return the module and the data module of a case."""
    module, data_module = seqtag.build_modules(*build_overrides(case), *overrides)
    if "data=partial" in case:
        assert len(next(iter(data_module.train_dataloader())).tensors["unknown"])
    return module, data_module


def disable_dropout(module):
    """Zero the rate of every dropout. Its masks differ between devices, and between the shapes of a batch."""
    for layer in module.modules():
        for name in ("rate", "p", "word_dropout", "weight_dropout"):
            if isinstance(getattr(layer, name, None), float):
                setattr(layer, name, 0.0)
    return module
