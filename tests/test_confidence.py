"""Calibration and thresholds."""

import itertools
import json
import statistics

import numpy as np
import pytest
import torch
from conftest import SAMPLE

import seqtag
from seqtag.core.records import has_overlap
from seqtag.decoders.chain import ChainDecoder
from seqtag.decoders.confidence import Calibration
from seqtag.inference.model_evaluation import evaluate_source
from seqtag.reports.threshold_table import compute_threshold_table
from seqtag.structs.chain.trellis import join_scores


def test_fit_recovers_slope_and_intercept():
    generator = np.random.default_rng(0)
    odds = generator.uniform(-2, 14, 50_000)
    correct = generator.random(len(odds)) < 1 / (1 + np.exp(0.5 - 0.4 * odds))
    fitted = Calibration.from_outcomes(1 / (1 + np.exp(-odds)), correct)
    assert (fitted.slope, fitted.intercept) == pytest.approx((0.4, -0.5), abs=0.04)


def test_fit_returns_near_identity_for_small_samples():
    assert Calibration.from_outcomes([], []) == Calibration(1, 0)
    fitted = Calibration.from_outcomes([0.99] * 10, [True] * 10)
    assert (fitted.slope, fitted.intercept) == pytest.approx((1, 0), abs=0.1)


@pytest.mark.parametrize("tags", ["O B-X I-X B-Y I-Y", "O S-X B-X I-X E-X"])
def test_chain_decoder_returns_every_span_above_floor(tags):
    torch.manual_seed(0)
    crf = seqtag.CRF.from_tags(tags.split())
    emissions = torch.randn(1, 7, 5)
    scores = (torch.nn.init.normal_(weights).detach().numpy() for weights in crf.parameters())
    decoder = ChainDecoder(crf.tags, join_scores(*scores, crf.tags.allowed), "viterbi")
    _, probable = decoder(emissions[0].numpy(), np.array([7]), 0.02)
    spans = [(0, *bounds, label) for bounds in itertools.combinations(range(8), 2) for label in crf.tags.labels]
    expected = dict(zip(spans, crf.span_probabilities(emissions, spans).tolist(), strict=True))
    actual = {
        (*span[:3], crf.tags.labels[span[3]]): p for span, p in zip(probable.spans.tolist(), probable[1], strict=True)
    }
    assert actual == pytest.approx({span: p for span, p in expected.items() if p >= 0.02})


@pytest.mark.parametrize("model", ["blstm_cnn_crf", "span_standard", "fsemicrf", "semicrf"])
def test_threshold_trades_precision_for_recall(quick_train, command, model):
    run = quick_train(f"model={model}", "trainer.max_epochs=14")
    text = " ".join(line.split()[0] for line in (SAMPLE / "train.txt").read_text().splitlines() if line)
    default_spans = seqtag.load(run.model_dir)(text).spans
    median = statistics.median(span.score for span in default_spans)
    results = {
        threshold: seqtag.load(run.model_dir, threshold=threshold)(text).spans for threshold in (0.01, 0.3, median)
    }
    for threshold, spans in results.items():
        assert all(span.score >= threshold for span in spans)
        assert not has_overlap(spans)
    assert len(results[0.01]) > len(default_spans) > len(results[median])
    assert {span for span in default_spans if span.score >= 0.3} <= set(results[0.3])
    low, high = (
        json.loads(command("evaluate", run.run_dir, SAMPLE / "train.txt", "--json", "--threshold", threshold).out)
        for threshold in (0.01, median)
    )
    assert low["recall"] > high["recall"] and low["precision"] < high["precision"]


@pytest.mark.parametrize(
    ("threshold", "message"),
    [
        (50, r"from 0\.01 to 1, not 50"),
        ({"PER": float("nan")}, "of PER must be a number"),
        ({"PER": "0.5"}, "of PER must be a number"),
        ({"PERS": 0.5}, "Did you mean PER"),
    ],
)
def test_invalid_threshold_is_refused(tagger, threshold, message):
    with pytest.raises(seqtag.SeqtagError, match=message):
        tagger.copy_with_threshold(threshold)


@pytest.mark.parametrize("decoder", [None, lambda spans: sum(span.score for span in spans)])
def test_label_threshold_leaves_other_labels_unchanged(ner_run, decoder):
    tagger = seqtag.load(ner_run.model_dir, decoder=decoder)
    text = "Ada flew to Oslo."
    default_spans = tagger(text).spans
    assert [span.label for span in default_spans] == ["PER", "LOC"]
    strict_tagger = tagger.copy_with_threshold({"PER": 1})
    assert strict_tagger(text).spans == default_spans[1:]
    assert strict_tagger.copy_with_threshold({"LOC": 1})(text).spans == []
    assert tagger.copy_with_threshold({"*": 1, "PER": 0.01})(text).spans == default_spans[:1]
    assert tagger(text).spans == default_spans


def test_low_label_threshold_adds_spans_of_that_label_only(tagger):
    text = (SAMPLE.parent / "prose/train.txt").read_text()
    default_spans = set(tagger(text).spans)
    spans = set(tagger.copy_with_threshold({"PER": 0.01})(text).spans)
    assert spans > default_spans
    assert {span.label for span in spans - default_spans} == {"PER"}


def test_command_takes_thresholds_per_label(ner_run, command):
    def predict_text(*options):
        return command("predict", ner_run.run_dir, "--text", "Ada flew to Oslo.", *options).out

    assert predict_text("--threshold", "PER=1, LOC=0.1") == "Ada flew to [Oslo LOC].\n"
    assert predict_text("--threshold", "1", "--threshold", "PER=0.1") == "[Ada PER] flew to Oslo.\n"
    for value in ("0,5", "PER:0.5", "PER=0.1,PER=0.2"):
        with pytest.raises(SystemExit):
            predict_text("--threshold", value)


def test_threshold_table_equals_evaluation_at_each_threshold(tagger, ner_run, write):
    # Lower case makes the model uncertain, and the bracket is a mark that training did not have.
    rows = [line.split() for line in (SAMPLE / "train.txt").read_text().splitlines()[:300]]
    path = write("".join(f"{row[0].lower().replace('the', '[')} {row[-1]}\n" if row else "\n" for row in rows))
    evaluation = evaluate_source(tagger, path, {"tag_column": -1}, with_candidates=True)
    table = compute_threshold_table(evaluation, tagger.labels, nested=False)
    assert len({scores["recall"] for scores in table["PER"].values()}) > 2
    for label, threshold in itertools.product(table, (0.01, 0.1, 0.5, 0.9)):
        expected = seqtag.evaluate_model(tagger.copy_with_threshold({label: threshold}), path, tag_column=-1)
        for metric in ("precision", "recall"):
            assert table[label][threshold][metric] == expected["types"][label][metric]
    assert (ner_run.run_dir / "report.html").read_text().count("Precision and recall by threshold") == 1
