"""The interval of F1, and the strict score of a run."""

import json

import numpy as np
import pytest
from conftest import SAMPLE
from scipy import stats
from seqeval.metrics import f1_score
from seqeval.scheme import IOB2

from seqtag.metrics.scores import compute_scores, format_interval


@pytest.mark.parametrize(("correct", "span_count"), [(0, 4), (1, 1), (3, 7), (900, 1000)])
def test_interval_equals_scipy_wilson_interval(correct, span_count):
    expected = stats.binomtest(correct, span_count).proportion_ci(method="wilson")
    assert compute_scores(correct, span_count, span_count)["f1_interval"] == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("span_count", [4, 20, 500])
@pytest.mark.parametrize("probabilities", [(0.8, 0.2, 0, 0), (0.5, 0.1, 0.3, 0.1), (0.1, 0, 0.9, 0)])
def test_interval_covers_the_population_f1(span_count, probabilities):
    """The outcomes are: correct, wrong type, missed and spurious."""

    def score_outcomes(correct, wrong_type, missed, spurious):
        return compute_scores(correct, correct + wrong_type + spurious, correct + wrong_type + missed)

    expected = score_outcomes(*probabilities)["f1"]
    samples = np.random.default_rng(0).multinomial(span_count, probabilities, 2000).tolist()
    intervals = [score_outcomes(*sample)["f1_interval"] for sample in samples]
    assert np.mean([low <= expected <= high for low, high in intervals]) > 0.93


def test_printed_intervals_have_positive_width(command, write):
    rows = command("score", write("a B-MISSED O\n\n" * 4 + "b B-ONE B-ONE\n")).out.splitlines()
    assert rows[1].split()[-4:] == ["4", "0.0", "to", "65.8"]
    assert rows[2].split()[-4:] == ["1", "20.6", "to", "100.0"]
    assert format_interval(compute_scores(10**6, 10**6, 10**6)["f1_interval"]) == "99.9 to 100.0"
    assert compute_scores(0, 0, 0)["f1_interval"] == [0, 1]


def test_strict_f1_scores_the_gold_tags_as_written(quick_train, command, write):
    text = (SAMPLE / "train.txt").read_text().replace("B-LOC", "I-LOC", 8)
    path = write(text)
    data = f"data.dir={SAMPLE}", f"data.test={path}", "embedder=scratch"
    run = quick_train(*data, "trainer.max_epochs=4", "optimizer.lr=0.03", "model.dropout=0.1")
    predictions = run.run_dir / "test_predictions.conll"
    gold, predicted = (
        [[row.split()[-1] for row in block.splitlines()] for block in content.strip().split("\n\n")]
        for content in (text, predictions.read_text())
    )
    gold = gold[-len(predicted) :]
    expected = f1_score(gold, predicted, mode="strict", scheme=IOB2)
    scores = dict(run.metrics["test"])
    assert scores.pop("seqeval") == pytest.approx({"lenient_f1": f1_score(gold, predicted), "strict_f1": expected})
    assert expected != pytest.approx(scores["f1"])
    assert json.loads(command("score", predictions, "--strict", "--json").out)["f1"] == pytest.approx(expected)
    assert json.loads(command("score", predictions, "--json").out) == scores
    assert json.loads(command("evaluate", run.run_dir, path, "--json").out) == scores
