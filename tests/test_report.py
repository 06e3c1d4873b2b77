"""The HTML report and its statistics."""

import csv
import math
import re

import pytest
import torch
from conftest import SAMPLE
from selenium.webdriver.common.by import By

from seqtag.core.records import Document, Mention, Sentence
from seqtag.data.config import TaskConfig
from seqtag.inference.evaluation import Evaluation
from seqtag.inference.model_directory import load_model
from seqtag.reports import statistics
from seqtag.reports.error_analysis import find_prediction_errors
from seqtag.reports.learning_curves import read_learning_curves
from seqtag.tasks.task import get_task
from seqtag.training.lightning.dev_loss import DevLoss


def build_evaluation(*pairs):
    """Return an Evaluation of one sentence per pair of (gold spans, predicted spans with a confidence)."""
    sentences = [Sentence(tuple("abcdefgh"), tuple(Mention(*span) for span in gold)) for gold, _ in pairs]
    scored_mentions = [[(Mention(*span[:3]), span[3]) for span in predicted] for _, predicted in pairs]
    return Evaluation(get_task(TaskConfig("ner", False, None)), sentences, scored_mentions, ["gold.txt"] * len(pairs))


def test_errors_are_classified_and_counted():
    gold = [(0, 1, "X"), (1, 2, "X"), (2, 4, "Y"), (5, 6, "Y")]
    evaluation = build_evaluation((gold, [(0, 1, "X", 0.95), (1, 2, "Y", 0.95), (3, 5, "Y", 0.55), (7, 8, "X", 0.55)]))
    assert [(error.kind, (error.gold or error.predicted).start) for error in find_prediction_errors(evaluation)] == [
        ("type", 1),
        ("boundary", 2),
        ("spurious", 7),
        ("missed", 5),
    ]
    assert statistics.compute_confusion_matrix(evaluation) == (["X", "Y", None], [[1, 1, 0], [0, 0, 2], [1, 1, 0]])
    assert statistics.compute_reliability(evaluation)[1] == pytest.approx(0.5 * 0.45 + 0.5 * 0.55)
    groups = statistics.score_seen_and_unseen(evaluation, {"a", "c d"})
    assert [(group["recall"], group["support"]) for group in groups.values()] == [(0.5, 2), (0, 2)]


def test_f1_interval_matches_binomial_interval():
    evaluation = build_evaluation(
        *[([(0, 1, "X")], [(index % 5 == 0, 2 - (index % 5 > 0), "X", 0.9)]) for index in range(400)]
    )
    half_width = 1.96 * (0.8 * 0.2 / 400) ** 0.5
    assert evaluation.counts.compute_split_scores()["f1_interval"] == pytest.approx(
        (0.8 - half_width, 0.8 + half_width), abs=0.006
    )


def test_report_renders_in_browser_without_external_resources(ner_run, browser):
    browser.get((ner_run.run_dir / "report.html").as_uri())
    text = browser.find_element(By.TAG_NAME, "body").text
    for heading in (
        "Learning curves",
        "95% interval",
        "Confusion matrix",
        "unseen",
        "Calibration",
        "likely to be wrong",
    ):
        assert heading in text
    assert f"F1 {100 * ner_run.metrics['test']['f1']:.1f}" in text
    assert all(figure.size["height"] > 100 for figure in browser.find_elements(By.CSS_SELECTOR, "figure svg"))
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0


def test_corpus_text_is_escaped_in_html_and_csv(quick_train, command, write, tmp_path):
    script = "<script>document.title='x'</script>"
    path = write(f"{script}\tB-<i>\n\n=SUM(A1)\tB-@X\n")
    run = quick_train(f"data.train={SAMPLE / 'train.txt'}", f"data.dev={path}", "embedder=scratch")
    command("evaluate", run.run_dir, path, "--report", "page.html")
    for page in ((run.run_dir / "report.html").read_text(), (tmp_path / "page.html").read_text()):
        assert "&lt;script&gt;" in page and "<script>" not in page and "<i>" not in page and "Learning curves" in page
    with (run.run_dir / "dev_errors.csv").open(encoding="utf-8-sig") as file:
        cells = [cell for row in csv.reader(file) for cell in row]
    assert "'=SUM(A1)" in cells and not any(cell.startswith(("=", "@")) for cell in cells)


def test_report_fits_phone_width_and_orders_arabic_from_right(ner_run, browser, command, write, tmp_path):
    label = "depart_date.today_relative_and_more"
    arabic = ["Google", "شركة", "كبيرة", "في", "القاهرة", "اليوم"]
    rows = "".join(f"{word} {'B-LOC' if word == 'القاهرة' else 'O'}\n" for word in arabic)
    gold = write(f"We O\nleave O\ntomorrow B-{label}\n\n{rows}")
    command("evaluate", ner_run.run_dir, gold, "--report", "page.html")
    metrics = {"width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)
    browser.get((tmp_path / "page.html").as_uri())
    browser.execute_script("document.querySelectorAll('details').forEach(element => element.open = true)")
    assert browser.execute_script("return document.documentElement.scrollWidth") == 390
    assert browser.find_element(By.XPATH, f"//td[normalize-space()='{label}']").size["height"] < 40
    directions = {
        (row.value_of_css_property("direction"), "شركة" in row.text) for row in browser.find_elements(By.TAG_NAME, "dd")
    }
    assert directions == {("rtl", True), ("ltr", False)}


def test_spurious_gold_span_is_ranked_first(ner_run, command, write, tmp_path):
    lines = (SAMPLE / "train.txt").read_text().splitlines()
    index = [index for index, line in enumerate(lines) if line.split()[:1] == ["the"] and line.endswith(" O")][3]
    lines[index] = lines[index].removesuffix("O") + "B-PER"
    write("\n".join(lines), "gold.txt")
    command("evaluate", ner_run.run_dir, "gold.txt", "--report", "page.html")
    first_item = (tmp_path / "page.html").read_text().split("may not belong")[1].split("<li>")[1]
    assert f"gold.txt:{index + 1}<" in first_item and '<mark class="gold">the <bdi>PER' in first_item


def test_learning_curves_show_dev_loss_and_kept_epoch(ner_run, command, tmp_path):
    expected_epoch = torch.load(ner_run.run_dir / "checkpoints/best.ckpt")["epoch"] + 1
    assert ner_run.metrics["best_epoch"] == expected_epoch
    command("evaluate", ner_run.run_dir, SAMPLE / "dev.txt", "--report", "page.html")
    for path in (ner_run.run_dir / "report.html", tmp_path / "page.html"):
        assert re.findall(r"kept: epoch (\d+)", path.read_text()) == [str(expected_epoch)] * 2
    losses = read_learning_curves(ner_run.run_dir, None)[1].curves
    assert len(losses["dev"]) == len(losses["train"]) == ner_run.metrics["epochs"]


def test_validations_inside_an_epoch_have_distinct_positions(write, tmp_path):
    write("epoch,step,dev_f1,dev_loss\n0,4,0.1,nan\n0,9,0.2,3\n1,14,0.5,2\n1,19,0.4,inf\n", "logs/metrics.csv")
    scores, losses = read_learning_curves(tmp_path, 15)
    assert (scores.curves, scores.best_epoch) == ({"dev": [(0.5, 10), (1, 20), (1.5, 50), (2, 40)]}, 1.5)
    assert losses.curves == {"dev": [(1, 3), (1.5, 2)]}


def test_dev_loss_is_negative_log_probability_per_token(ner_run, tagger):
    [(_, alternatives)] = tagger.span_predictor.predict_with_alternatives([[["London"]]], 1e-9)
    documents = [Document((Sentence(("London",), (Mention(0, 1, label),)),)) for label in ("PER", "NEW")]
    with torch.no_grad():
        loss = DevLoss(documents, load_model(ner_run.model_dir)).compute_loss(torch.device("cpu"))
    # A token with a label that is not in training is unannotated, so its probability is 1.
    assert loss == pytest.approx(-math.log(dict(alternatives)[Mention(0, 1, "PER")]) / 2, abs=1e-3)
