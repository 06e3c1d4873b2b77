"""Tagging from Python, and the model directory."""

import copy
import dataclasses
import itertools
import json
import pickle
import shutil
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import seqtag
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.features.windows import iterate_windows
from seqtag.features.word_features import normalize_spelling
from seqtag.inference import word_cache
from seqtag.inference.model_directory import load_model


def list_spans(prediction):
    return [(span.text, span.label) for span in prediction.spans]


def test_spans_have_token_and_character_offsets(tagger):
    prediction = tagger("  Ada flew to Oslo.  Marie Curie was born in Warsaw.")
    assert prediction.tags[:7] == ["B-PER", "O", "O", "B-LOC", "O", "B-PER", "I-PER"]
    curie = prediction.spans[2]
    assert (curie.text, curie.start, curie.end, curie.start_char, curie.end_char) == ("Marie Curie", 5, 7, 21, 32)
    assert str(prediction) == "  [Ada PER] flew to [Oslo LOC].  [Marie Curie PER] was born in [Warsaw LOC]."


def test_predict_preserves_order_of_tokenized_and_empty_inputs(tagger):
    predictions = tagger.predict(["", "  ", "Oslo", [], ["Ada", "flew", "to", "New York", ""]])
    expected_tokens = [[], [], ["Oslo"], [], ["Ada", "flew", "to", "New York", ""]]
    assert [prediction.tokens for prediction in predictions] == expected_tokens
    assert [len(prediction.tags) for prediction in predictions] == [0, 0, 1, 0, 5]
    assert tagger.predict([]) == []


@pytest.mark.parametrize(
    "text", ["İzmir and İİİ sent Ada to Oslo.", "🙂\u200b Ada\u200d flew\r\nto cafe\u0301 Oslo", "\ud800 Ada"]
)
def test_offsets_index_the_original_text(tagger, text):
    prediction = tagger(text)
    assert prediction.text == text
    assert prediction.spans
    assert all(text[span.start_char : span.end_char] == span.text for span in prediction.spans)


def test_normalize_spelling_composes_accents_and_apostrophes():
    assert normalize_spelling("cafe\u0301’s") == "café's"


def test_long_input_is_not_truncated(tagger):
    prediction = tagger("so " * 700 + "Ada flew to Oslo")
    assert len(prediction.tags) == 704
    assert list_spans(prediction)[-1] == ("Oslo", "LOC")
    assert len(tagger("x" * 100_000 + " flew").tags) == 2


@pytest.mark.parametrize("length", [0, 1, 8, 9, 14, 15, 100])
def test_windows_tile_a_sentence_with_context(length):
    output_indices = []
    for read_slice, output_slice in iterate_windows(length, size=8, margin=2):
        window_indices = range(length)[read_slice]
        output_indices += window_indices[output_slice]
        assert len(window_indices) <= 8
        assert window_indices[0] <= max(window_indices[output_slice][0] - 2, 0)
        assert window_indices[-1] >= min(window_indices[output_slice][-1] + 2, length - 1)
    assert output_indices == list(range(length))


def test_results_do_not_depend_on_the_batch(tagger):
    unbatched = tagger("Al ran to Oslo")
    batched = tagger.predict(["w" * 40 + " and more words " * 9, "Al ran to Oslo"])[1]
    assert list_spans(unbatched) == list_spans(batched) != []
    assert [span.score for span in unbatched.spans] == pytest.approx([span.score for span in batched.spans], abs=1e-5)


def test_span_score_equals_calibrated_marginal_probability(ner_run, tagger):
    words = ["Zed", "Qua", "Oslo"]
    model = load_model(ner_run.model_dir)
    emissions = torch.from_numpy(tagger.span_predictor.backend([[words]])["scores"])
    crf = model.head.crf
    paths = torch.tensor(list(itertools.product(range(crf.num_tags), repeat=3)))
    padded_paths = torch.nn.functional.pad(paths, (1, 1), value=crf.num_tags)
    paths = paths[crf.allowed[padded_paths[:, :-1], padded_paths[:, 1:]].all(1)]
    scores = emissions[torch.arange(3), paths].sum(1) + crf.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    probabilities = (scores + crf.start[paths[:, 0]] + crf.end[paths[:, -1]]).softmax(0)
    names = np.array(crf.tags.names)[paths]
    calibration = tagger.model_config.calibration
    assert tagger(words).spans
    for span in tagger(words).spans:
        width = span.end - span.start
        tags = [f"{prefix}-{span.label}" for prefix in ("S" if width == 1 else "B" + "I" * (width - 2) + "E")]
        contains_span = (names[:, span.start : span.end] == tags).all(1)
        log_odds = probabilities[contains_span].sum().logit()
        expected_score = (calibration.slope * log_odds + calibration.intercept).sigmoid().item()
        assert span.score == pytest.approx(expected_score, abs=1e-4)


def test_argmax_returns_only_well_formed_spans(ner_run):
    decoder = seqtag.load(ner_run.model_dir, decoder="argmax").span_predictor.decoder.decoder
    scores = np.full((2, len(decoder.tags.names)), -20, np.float32)
    for token, tag, score in [(0, "O", 30), (1, "E-LOC", 2), (1, "S-LOC", 1)]:
        scores[token, decoder.tags.names.index(tag)] = score
    assert decoder(scores, np.array([2]))[0].spans.tolist() == [[0, 1, 2, decoder.tags.labels.index("LOC")]]


def test_stream_is_lazy(tagger):
    predictions = tagger.stream(f"Ada flew to Oslo {number}" for number in itertools.count())
    last_tokens = [prediction.tokens[-1] for prediction in itertools.islice(predictions, 50)]
    assert last_tokens == [str(number) for number in range(50)]


def test_invalid_argument_types_raise(tagger):
    with pytest.raises(seqtag.SeqtagError, match="list of texts"):
        tagger.predict("Ada flew.")
    for invalid_input in (None, [1, 2], b"Ada"):
        with pytest.raises(seqtag.SeqtagError, match="string or a list of strings"):
            tagger(invalid_input)


def test_html_output_escapes_text_and_labels():
    span = seqtag.Span("<b>", "<script>", 0.5, 0, 1, 0, 8)
    html = seqtag.Prediction("<script> & co", [], [], [span])._repr_html_()
    assert "&lt;script&gt;" in html and "&lt;b&gt;" in html and "&amp; co" in html
    assert "<script>" not in html and "<b>" not in html


@pytest.fixture
def model_directory(ner_run, tmp_path):
    return shutil.copytree(ner_run.model_dir, tmp_path / "moved")


def test_copied_model_directory_returns_same_predictions(ner_run, model_directory):
    assert seqtag.load(model_directory)("Ada flew to Oslo.") == seqtag.load(ner_run.model_dir)("Ada flew to Oslo.")
    assert {path.suffix for path in model_directory.iterdir()} == {".json", ".md", ".safetensors"}


@pytest.mark.parametrize("name", ["model.json", "vocabulary.json", "weights.safetensors"])
@pytest.mark.parametrize("corruption", ["missing", "truncated"])
def test_load_error_names_missing_or_truncated_file(model_directory, name, corruption):
    path = model_directory / name
    if corruption == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(seqtag.SeqtagError, match=name):
        seqtag.load(model_directory)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format version 99"),
        ({"_target_": "os.system"}, "unknown field `_target_`"),
        ({"embedder": {"kind": "os.system"}}, "Invalid value 'os.system'"),
        ({"labels": ["X"]}, "does not fit"),
    ],
)
def test_load_rejects_invalid_model_config(model_directory, change, message):
    path = model_directory / "model.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), **change}))
    with pytest.raises(seqtag.SeqtagError, match=message):
        seqtag.load(model_directory)


def test_load_rejects_nonexistent_path():
    with pytest.raises(seqtag.SeqtagError, match="not found at runs/mdoel"):
        seqtag.load("runs/mdoel")


def test_word_cache_is_bounded_and_preserves_predictions(ner_run, monkeypatch):
    texts = [f"Ada flew to Oslo with word{number} and Word{number}" for number in range(300)]
    expected = seqtag.load(ner_run.model_dir).predict(texts)
    monkeypatch.setattr(word_cache, "MAX_WORDS", 512)
    tagger = seqtag.load(ner_run.model_dir)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(tagger, texts))
    assert len(tagger.span_predictor.backend.cache.row_by_word) <= 512
    assert list(map(list_spans, results)) == list(map(list_spans, expected))
    scores = [[span.score for prediction in each for span in prediction.spans] for each in (results, expected)]
    assert scores[0] == pytest.approx(scores[1], abs=1e-4)


def test_deleted_tagger_is_freed_without_garbage_collection(ner_run):
    with pause_garbage_collector():
        tagger = seqtag.load(ner_run.model_dir)
        tagger("Ada flew to Oslo.")
        cache = weakref.ref(tagger.span_predictor.backend.cache)
        del tagger
        assert cache() is None


def test_concurrent_batches_give_the_results_of_single_calls(ner_run, monkeypatch, two_threads):
    monkeypatch.setattr(word_cache, "MAX_WORDS", 512)  # The cache is cleared while other threads read it.
    monkeypatch.setattr("seqtag.inference.tagger._CONCURRENT_BATCH_TOKENS", 150)
    tagger = seqtag.load(ner_run.model_dir)
    texts = [f"Ada flew to Oslo{index}. Mr. Darwin &amp; w{index} stayed in London" for index in range(700)]
    assert tagger.span_predictor.backend.runs_concurrently
    texts[5:8] = "", ["Ada", "flew"], "\n"
    expected = list(map(tagger, texts))
    assert tagger.predict(texts) == list(tagger.stream(iter(texts))) == expected
    with pytest.raises(seqtag.SeqtagError, match="index 700 is invalid"):
        tagger.predict([*texts, 5])


def test_sentences_are_built_on_demand_and_survive_copies(tagger):
    text = "Ada flew to Oslo.  She stayed."
    for copy_prediction in (copy.copy, dataclasses.replace, lambda value: pickle.loads(pickle.dumps(value))):
        prediction = copy_prediction(tagger(text))
        assert [(span.text, span.start, span.end, span.start_char) for span in prediction.sentences] == [
            ("Ada flew to Oslo.", 0, 5, 0),
            ("She stayed.", 5, 8, 19),
        ]
        assert dataclasses.asdict(prediction)["displaced_spans"] == []
    assert not hasattr(tagger(text), "entities")


def test_tags_are_those_of_the_original_spans(tagger):
    prediction = tagger("Ada flew to Oslo. She stayed.")
    assert prediction.spans
    expected = ["O"] * len(prediction.tokens)
    for span in prediction.spans:
        expected[span.start : span.end] = [f"B-{span.label}"] + [f"I-{span.label}"] * (span.end - span.start - 1)
    prediction.spans.clear()
    assert pickle.loads(pickle.dumps(prediction)).tags == prediction.tags == expected
