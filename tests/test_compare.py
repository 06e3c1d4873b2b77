"""`seqtag compare`, and its paired test."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from conftest import SAMPLE
from scipy import stats

import seqtag
from seqtag.core.records import Mention, Sentence
from seqtag.inference.evaluation import Evaluation
from seqtag.reports.model_comparison import compare_counts, compare_evaluations
from seqtag.tasks.intents import ScoredIntent
from seqtag.tasks.read_options import load_task


def build_counts(is_correct):
    """Return the counts of blocks with one gold span and one predicted span each."""
    return np.stack([np.ones(is_correct.shape), np.ones(is_correct.shape), is_correct])


def build_evaluation(sentence, predicted):
    return Evaluation(load_task("ner"), [sentence], [[(mention, 1.0) for mention in predicted]], ["test.txt"])


@pytest.fixture
def worse_model(ner_run):
    """A copy of the model with a threshold that no span reaches."""
    directory = shutil.copytree(ner_run.model_dir, Path("worse"))
    path = directory / "model.json"
    path.write_text(path.read_text().replace('"threshold": null', '"threshold": 1.0'))
    return directory


@pytest.mark.parametrize(("fixed_count", "broken_count"), [(4, 0), (8, 0), (12, 6), (5, 20), (30, 20)])
def test_p_value_is_close_to_the_exact_sign_test(fixed_count, broken_count):
    old = np.ones((1, 100))
    new = np.ones((1, 100))
    old[0, :fixed_count] = 0
    new[0, fixed_count : fixed_count + broken_count] = 0
    [row] = compare_counts(build_counts(old), build_counts(new))
    expected = stats.binomtest(fixed_count, fixed_count + broken_count).pvalue
    mid_p_value = expected - stats.binom.pmf(fixed_count, fixed_count + broken_count, 0.5)
    assert mid_p_value - 0.02 < row["p_value"] < expected + 0.02
    assert (row["verdict"] != "inconclusive") == (expected < 0.05) == (row["interval"][0] * row["interval"][1] > 0)
    assert row["difference"] == pytest.approx((fixed_count - broken_count) / 100)


def test_false_alarm_rate_is_near_the_significance_level():
    old, new = np.random.default_rng(0).random((2, 1000, 100)) < 0.7
    verdicts = [row["verdict"] for row in compare_counts(build_counts(old), build_counts(new))]
    assert 0.02 < 1 - verdicts.count("inconclusive") / len(verdicts) < 0.065


def test_spans_are_aligned_across_tokenizations():
    joined = Sentence(("Oslo-based", "Ada", "met", "Bo"), (Mention(1, 2, "PER"), Mention(3, 4, "PER")), 7)
    split = Sentence(("Oslo", "-", "based", "Ada", "met", "Bo"), (Mention(3, 4, "PER"), Mention(5, 6, "PER")), 7)
    comparison = compare_evaluations(
        build_evaluation(joined, [Mention(1, 2, "ORG"), Mention(2, 3, "LOC")]),
        build_evaluation(split, [Mention(0, 1, "LOC"), Mention(3, 4, "PER"), Mention(4, 5, "LOC")]),
    )
    [fixed] = comparison["fixed"]
    [broken] = comparison["broken"]
    assert (fixed["location"], fixed["gold"], fixed["predicted"]["label"]) == (
        "test.txt:7",
        {"text": "Ada", "label": "PER"},
        "ORG",
    )
    assert (broken["kind"], broken["predicted"]) == ("spurious", {"text": "Oslo", "label": "LOC"})
    assert (comparison["old_f1"], comparison["new_f1"], comparison["verdict"]) == (0, 0.4, "inconclusive")


def test_changes_in_one_document_are_not_significant():
    mention = Mention(0, 1, "PER")
    sentences = [Sentence(("Ada",), (mention,)) for _ in range(200)]
    old = Evaluation(load_task("ner"), sentences, [[(mention, 1.0)]] * 200, [""] * 200)
    new = replace(old, scored_mentions=[[]] * 20 + old.scored_mentions[20:])
    assert compare_evaluations(old, new)["verdict"] == "worse"
    assert compare_evaluations(replace(old, document_starts=range(0, 200, 20)), new)["verdict"] == "inconclusive"


def test_intent_accuracy_is_compared():
    sentences = [Sentence((f"word{index}",), intent="greet") for index in range(20)]
    old, new = (
        Evaluation(
            load_task("slu"), sentences, [[]] * 20, [""] * 20, scored_intents=[ScoredIntent(name, 1) for name in names]
        )
        for names in (["greet"] * 19 + ["order"], ["order"] * 10 + ["greet"] * 10)
    )
    expected = {"old_accuracy": 0.95, "new_accuracy": 0.5, "fixed_count": 1, "broken_count": 10, "verdict": "worse"}
    assert compare_evaluations(old, new)["intents"].items() >= expected.items()


def test_different_gold_annotations_are_refused():
    old, new = (build_evaluation(Sentence(("Ada",), (Mention(0, 1, label),)), []) for label in ("PER", "NP"))
    with pytest.raises(seqtag.SeqtagError, match="--tag-column"):
        compare_evaluations(old, new)


def test_exit_status_is_1_only_for_a_significantly_worse_model(ner_run, worse_model, command):
    test_path = SAMPLE / "test.txt"
    comparison = json.loads(command("compare", ner_run.run_dir, worse_model, test_path, "--json", status=1).out)
    expected = seqtag.evaluate_model(ner_run.run_dir, test_path)
    assert (comparison["old_f1"], comparison["new_f1"], comparison["verdict"]) == (expected["f1"], 0, "worse")
    assert comparison["types"]["PER"]["old_f1"] == expected["types"]["PER"]["f1"]
    assert len(comparison["broken"]) == round(expected["recall"] * expected["support"])
    output = command("compare", worse_model, ner_run.run_dir, test_path, "--count", 2).out
    assert f"fixed: 2 of {len(comparison['broken'])} spans" in output and "significantly better" in output


def test_a_model_equals_itself_on_standard_input(ner_run, command, monkeypatch):
    with (SAMPLE / "test.txt").open() as file:
        monkeypatch.setattr("sys.stdin", file)
        comparison = json.loads(command("compare", ner_run.run_dir, ner_run.run_dir, "-", "--json").out)
    assert (comparison["difference"], comparison["p_value"], comparison["fixed"]) == (0, 1, [])


def test_count_is_refused_with_json(command):
    assert "--count has no effect" in command("compare", "a", "b", "c", "--json", "--count", 1, status=2).err
