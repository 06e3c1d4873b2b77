"""The transformer embedder, on tiny random encoders with WordPiece, byte-level BPE and SentencePiece tokenizers."""

import hashlib
import json
import shutil
import sys

import numpy as np
import pytest
import torch
import transformers
from conftest import SAMPLE
from safetensors.torch import load_file
from tiny_encoders import KINDS, SIZES, save_encoder

import seqtag
from seqtag.models.embedders.config import TransformerConfig
from seqtag.models.embedders.transformer import TransformerEmbedder

SPACE_PIECES = ("▁", "Ġ")


@pytest.fixture(scope="module")
def encoders(tmp_path_factory):
    return {kind: save_encoder(kind, tmp_path_factory.mktemp(kind)) for kind in KINDS}


def load_embedder(directory, pooling="first", recase=False):
    return TransformerEmbedder.load_pretrained(
        TransformerConfig(str(directory), frozen=True, lr=1.0, pooling=pooling, recase=recase)
    )


def embed_tokens(embedder, *passages):
    table, index = embedder({name: torch.from_numpy(array) for name, array in embedder.features(passages).items()})
    return table[index]


@pytest.mark.parametrize("kind", KINDS)
def test_pretokenized_words_match_ids_and_states_of_untokenized_text(encoders, kind):
    words = ["Ada", "flew", "to", "Oslorama", "."]
    embedder = load_embedder(encoders[kind], "mean")
    reference = transformers.AutoTokenizer.from_pretrained(encoders[kind])(" ".join(words), return_tensors="pt")
    assert embedder.features([[words[:2], words[2:]]])["input_ids"].tolist() == reference.input_ids.tolist()
    states = embedder.transformer(reference.input_ids).last_hidden_state[0]
    start, end = reference.word_to_tokens(3)
    pieces = slice(start + (reference.tokens()[start] in SPACE_PIECES), end)
    assert len(states[pieces]) > 1
    torch.testing.assert_close(embed_tokens(embedder, [["a"] * 30], [words])[33], states[pieces].mean(0))
    torch.testing.assert_close(embed_tokens(load_embedder(encoders[kind]), [words])[3], states[pieces][0])


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "words", [["go", "\u200b", "", "home"], ["Oslorama"] * 200, ["a", "x.y" * 400, "b"], ["[SEP]", "</s>", "\ud800"]]
)
def test_every_word_has_a_vector_and_no_subword_is_truncated(encoders, kind, words):
    embedder = load_embedder(encoders[kind])
    arrays = embedder.features([[words]])
    frame = embedder.features.special_tokens
    kept = arrays["input_ids"].ravel()[arrays["subwords"]]
    assert embed_tokens(embedder, [words]).shape == (len(words), 32)
    assert len(kept) == arrays["subword_counts"].sum() and arrays["subword_counts"].min() > 0
    assert not np.isin(kept, frame.closing).any()
    if words[0] in ("a", "Oslorama"):
        tokenizer = transformers.AutoTokenizer.from_pretrained(encoders[kind])
        pieces = [piece for piece in tokenizer.tokenize(" ".join(words)) if piece not in SPACE_PIECES]
        assert tokenizer.convert_ids_to_tokens(kept.tolist()) == pieces
        assert len(arrays["input_ids"]) > 1


@pytest.mark.parametrize(
    ("kind", "overrides"),
    [
        ("wordpiece", "model=transformer_crf model.hidden_size=32"),
        ("byte_bpe", "model=fsemicrf embedder=transformer embedder.pooling=mean model.hidden_size=32"),
        ("sentencepiece", "model=semicrf embedder=transformer model.layers=0"),
        ("encoder_decoder", "model=span_standard embedder=transformer model.hidden_size=32"),
    ],
)
def test_model_overfits_and_saved_directory_is_self_contained(encoders, command, write, tmp_path, kind, overrides):
    source = shutil.copytree(encoders[kind], tmp_path / "encoder")
    data = write("-DOCSTART-\n\n" + (SAMPLE / "dev.txt").read_text())
    rates = "embedder.lr=0.01", "optimizer.lr=0.01", "model.dropout=0", "model.context=20", "trainer.max_epochs=50"
    run = seqtag.train(*overrides.split(), f"embedder.name={source}", f"data.train={data}", f"data.dev={data}", *rates)
    assert run.metrics["dev"]["f1"] > 0.85
    shutil.rmtree(source)
    moved = shutil.move(run.model_dir, tmp_path / "moved")
    assert json.loads(command("evaluate", moved, data, "--json").out)["types"] == run.metrics["dev"]["types"]
    assert len(seqtag.load(moved)("so " * 700 + "Oslo").tags) == 701
    command("export", moved, "onnx")
    assert json.loads(command("evaluate", "onnx", data, "--json").out)["types"] == run.metrics["dev"]["types"]


def test_capitals_are_recased_only_where_that_saves_subwords(encoders):
    def get_input_ids(words, recase):
        return load_embedder(encoders["byte_bpe"], recase=recase).features([[words]])["input_ids"].tolist()

    assert (
        get_input_ids(["in", "LONDON", "QX"], True)
        == get_input_ids(["in", "London", "QX"], False)
        != get_input_ids(["in", "LONDON", "QX"], False)
    )


@pytest.mark.parametrize(("setting", "min_change", "max_change"), [("frozen=true", 0, 0), ("lr=1e-6", 1e-7, 1e-4)])
def test_transformer_is_frozen_or_uses_embedder_lr(encoders, quick_train, setting, min_change, max_change):
    run = quick_train("model=transformer_crf", f"embedder.name={encoders['wordpiece']}", f"embedder.{setting}")
    before = load_file(encoders["wordpiece"] / "model.safetensors")
    after = load_file(run.model_dir / "weights.safetensors")
    assert (
        min_change
        <= max((after[f"embedder.transformer.{name}"] - before[name]).abs().max() for name in before)
        <= max_change
    )
    assert after["head.crf.transitions"].abs().max() > 1e-3


def test_a_saved_config_cannot_name_code(encoders, quick_train):
    directory = quick_train("model=transformer_crf", f"embedder.name={encoders['wordpiece']}").model_dir
    expected = seqtag.load(directory)("Ada flew")
    path = directory / "transformer.json"
    extras = {"auto_map": {"AutoModel": "custom.Model"}, "attn_implementation": "./custom"}
    path.write_text(json.dumps(json.loads(path.read_text()) | extras))
    fields = json.loads((directory / "model.json").read_text())
    fields["checksums"][path.name] = hashlib.sha256(path.read_bytes()).hexdigest()
    (directory / "model.json").write_text(json.dumps(fields))
    assert seqtag.load(directory)("Ada flew") == expected


def test_directory_without_tokenizer_is_refused(encoders, tmp_path):
    directory = shutil.copytree(
        encoders["wordpiece"], tmp_path / "encoder", ignore=shutil.ignore_patterns("tokenizer*")
    )
    with pytest.raises(seqtag.SeqtagError, match="tokenizer"):
        load_embedder(directory)


def test_missing_extra_and_invalid_directory_raise_errors(quick_train, write, monkeypatch):
    directory = write("{}", "encoder/config.json").parent
    with pytest.raises(seqtag.SeqtagError, match="cannot load"):
        quick_train("model=transformer_crf", f"embedder.name={directory}")
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(seqtag.SeqtagError, match=r"pip install .*\[transformers\]"):
        quick_train("model=transformer_crf", f"embedder.name={directory}")


@pytest.mark.parametrize("kind", ["sentencepiece", "encoder_decoder"])
def test_special_token_string_is_tokenized_as_text(encoders, kind):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders[kind])
    features = load_embedder(encoders[kind]).features
    arrays = features([[tokenizer.all_special_tokens[:8]]])
    word_ids = arrays["input_ids"].ravel()[arrays["subwords"]]
    assert set(word_ids) & set(tokenizer.all_special_ids) <= {tokenizer.unk_token_id}
    assert arrays["subword_counts"].min() > 1


def test_return_dict_false_does_not_change_embeddings(encoders, tmp_path):
    directory = shutil.copytree(encoders["wordpiece"], tmp_path / "encoder")
    config_path = directory / "config.json"
    config_path.write_text(json.dumps(json.loads(config_path.read_text()) | {"return_dict": False}))
    passage = [["Ada", "flew"]]
    assert torch.equal(
        embed_tokens(load_embedder(directory), passage), embed_tokens(load_embedder(encoders["wordpiece"]), passage)
    )


@pytest.mark.parametrize(
    ("architecture", "sizes"),
    [("xmod", SIZES), ("funnel", {"d_model": 32, "n_head": 2, "d_head": 16, "d_inner": 32, "block_sizes": [1, 1, 1]})],
)
def test_an_encoder_that_cannot_run_is_refused_at_load(encoders, tmp_path, architecture, sizes):
    tokenizer = transformers.AutoTokenizer.from_pretrained(encoders["wordpiece"])
    config = transformers.AutoConfig.for_model(architecture, vocab_size=len(tokenizer), **sizes)
    getattr(transformers, f"{architecture.title()}Model")(config).save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    with pytest.raises(seqtag.SeqtagError, match=r"cannot load .* fails on a text of 1 subword"):
        load_embedder(tmp_path)


def test_a_slow_tokenizer_is_refused_at_load(encoders, tmp_path, write):
    directory = shutil.copytree(encoders["byte_bpe"], tmp_path / "encoder", ignore=shutil.ignore_patterns("tokenizer*"))
    vocabulary_path = write("".join(f"word{index} 1\n" for index in range(300)), "vocab.txt")
    transformers.BertweetTokenizer(str(vocabulary_path), str(write("w o 1\n", "bpe.codes"))).save_pretrained(directory)
    with pytest.raises(seqtag.SeqtagError, match="BertweetTokenizer"):
        load_embedder(directory)


@pytest.mark.parametrize(("attention_dropout", "expected"), [(0.0, 0.0), (0.3, 0.3), (None, 0.1)])
def test_attention_dropout_is_set_or_left_as_published(encoders, attention_dropout, expected):
    config = TransformerConfig(
        str(encoders["wordpiece"]), False, 1.0, "first", False, attention_dropout=attention_dropout
    )
    transformer = TransformerEmbedder.load_pretrained(config).transformer
    assert transformer.encoder.layer[0].attention.self.dropout.p == expected
