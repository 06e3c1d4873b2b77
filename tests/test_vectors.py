"""Vector files, and the `vectors` and `subword` embedders."""

import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers

import seqtag
from seqtag.features.vector_files import read_vectors
from seqtag.inference.model_directory import load_model

KEYS = ["the", "New York", "1990", "café", "#"]
VALUES = np.arange(15, dtype=np.float32).reshape(5, 3) / 4 - 1
TEXT = "".join(f"{key} {' '.join(map(str, row))}\n" for key, row in zip(KEYS, VALUES, strict=True))


def encode_word2vec_binary(keys, row_terminator):
    return b"5 3\n" + b"".join(
        key.encode() + b" " + row.tobytes() + row_terminator for key, row in zip(keys, VALUES, strict=True)
    )


@pytest.mark.parametrize(
    "content",
    [
        TEXT,
        "5 3\n" + TEXT,
        "\ufeff5 3\r\n" + TEXT.replace("\n", " \r\n"),
        TEXT.replace(" ", "\t") + "\n",
        TEXT.replace(" ", "  "),
    ],
)
def test_read_vectors_parses_text_formats(write, content):
    [(keys, values)] = read_vectors(write(content))
    assert keys == KEYS
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize("row_terminator", [b"", b"\n"])
def test_read_vectors_parses_word2vec_binary(write, row_terminator):
    expected = [key.replace(" ", "_") for key in KEYS]
    [(keys, values)] = read_vectors(write(encode_word2vec_binary(expected, row_terminator)))
    assert keys == expected
    np.testing.assert_array_equal(values, VALUES)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a 1.0 2.0\nb 1.0\n", "data.txt:2: expected a word and 2 numbers"),
        ("a 1.0 2.0\nb 1.0 2.0 3.0\n", "data.txt:2: expected a word and 2 numbers"),
        ("a 1.0 2.0\nb 1.0 x\n", "data.txt:2: expected a word and 2 numbers"),
        ("a,1.0,2.0\n", "data.txt:1: expected a word and its numbers"),
        ("9 3\n" + TEXT, "ends at vector 5 of 9"),
        (encode_word2vec_binary("abcde", b"")[:-4], "ends at vector 4 of 5"),
        ("", "holds no vectors"),
        ("a 1.0 nan\n", "'a' is not finite"),
    ],
)
def test_malformed_vector_file_raises_before_run_directory_is_created(write, quick_train, tmp_path, content, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        quick_train("embedder=vectors", f"embedder.path={write(content)}")
    assert not (tmp_path / "runs").exists()


def test_saved_model_keeps_vectors_of_words_outside_corpus(write, quick_train, caplog):
    path = write(TEXT)
    run = quick_train("embedder=vectors", f"embedder.path={path}")
    assert "5 vectors, which cover" in caplog.text
    path.unlink()
    vectors = seqtag.load(run.model_dir).span_predictor.backend.features.vectors
    assert vectors.find_vector_rows(["café", "CAFÉ", "thé", "The-café"]) == [(3,), (3,), (), (0, 3)]
    assert np.linalg.norm(vectors.table, axis=1) == pytest.approx(1, abs=1e-3)


def test_subword_vectors_load_from_local_directory(quick_train, tmp_path):
    vocabulary = {token: index for index, token in enumerate(["[UNK]", "os", "##lo", "go", "home", "."])}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    (directory := tmp_path / "encoder").mkdir()
    tokenizer.save(str(directory / "tokenizer.json"))
    table = np.random.default_rng(0).normal(size=(6, 4)).astype(np.float32)
    save_file({"bert.embeddings.word_embeddings.weight": table}, directory / "model.safetensors")
    run = quick_train("embedder=subword", f"embedder.name={directory}")
    shutil.rmtree(directory)

    tagger = seqtag.load(run.model_dir)
    vectors = tagger.span_predictor.backend.features.vectors
    assert vectors.find_vector_rows(["Oslo", "\u200b"]) == [(1, 2), ()]
    assert len(tagger(["go", "\u200b", "home"]).tags) == 3
    assert len(tagger(["\u200b"]).tags) == len(tagger("\ud800").tags) == 1
    plain_words = ["OSLO", "Go", "x9", "oslolo", "é", "go."] * 3
    assert vectors.find_vector_rows(plain_words) == [tuple(tokenizer.encode(word).ids) for word in plain_words]


def test_word_vectors_are_fine_tuned_and_character_vectors_initialized_from_file(write, quick_train, command):
    word_vectors_path = write(TEXT)
    character_vectors_path = write("a 1 0\nb 0 1\nc -1 -1\n", "letters.txt")
    overrides = "embedder=vectors", f"embedder.path={word_vectors_path}", f"model.char_vectors={character_vectors_path}"
    run = quick_train(*overrides, "embedder.frozen=false", "model.char_dim=2", "optimizer.lr=1e-4")
    embedder = load_model(run.model_dir).embedder
    assert embedder.offsets.weight[1:].any(1).float().mean() > 0.5 and not embedder.offsets.weight[0].any()
    row = embedder.characters.embedding.weight[1 + embedder.features.vocabulary.characters.index("c")]
    assert row.tolist() == pytest.approx([-1, -1], abs=0.02)
    assert "Add model.char_dim=2" in command(*overrides, status=2).err
    command("export", run.run_dir, "onnx")
    assert seqtag.load("onnx")("The café").tags == seqtag.load(run.run_dir)("The café").tags
    word_vectors_path.unlink()
    assert seqtag.train(f"init_from={run.run_dir}", "trainer.max_epochs=1").metrics["epochs"] == 1
