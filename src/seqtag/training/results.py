"""The result files of a run: scores, predictions, errors and reports."""

import json
from collections.abc import Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.files import write_file_atomically
from seqtag.core.schemes import BIO
from seqtag.data.corpus import Corpus
from seqtag.data.duplicates import format_overlap
from seqtag.data.formats.columns import format_sentence
from seqtag.data.formats.writers import format_spreadsheet
from seqtag.inference.evaluation import Evaluation
from seqtag.inference.tagger import Tagger
from seqtag.metrics.scores import format_scores
from seqtag.metrics.seqeval_metrics import compute_seqeval_f1
from seqtag.reports.error_analysis import build_error_rows, find_prediction_errors
from seqtag.reports.intent_errors import build_intent_error_rows, find_intent_errors
from seqtag.reports.page import render_report, write_training_spans
from seqtag.reports.statistics import COUNTS_FILE, count_by_block
from seqtag.training.run_directory import METRICS_FILE
from seqtag.training.transfer.forgetting import format_forgetting, write_dev_data
from seqtag.training.transfer.intents import write_intent_examples
from seqtag.training.transfer.teacher_report import format_teacher_comparison

REPORT_FILE = "report.txt"
_SPLIT_NOTES = {
    "agreement": "agreement: these scores compare the model with its teacher on held-out text. The reference is "
    "model-labelled, so they do not say how often either model is correct.",
    "holdout": "holdout: these scores are those of a model that trained without this part of the data, and that "
    "calibrates the confidences of a run with data.holdout=0.",
}


def write_results(
    tagger: Tagger,
    results: Mapping[str, Evaluation],
    statistics: Mapping[str, Any],
    corpus: Corpus,
    run_directory: Path,
) -> None:
    """Write a run's result files. `metrics.json` is written last, and marks the run as finished.

    Args:
        tagger: The saved model.
        results: The model's results on dev and on each test set, by split.
        statistics: The other entries of `metrics.json`.
        corpus: The run's data.
        run_directory: The run directory.
    """
    scores = {split: _score_split(result, split, run_directory) for split, result in results.items()}
    write_training_spans(corpus.train, run_directory)
    write_intent_examples(corpus, run_directory)
    if corpus.dev_name == "dev":
        write_dev_data(corpus, run_directory)
    counts = {split: count_by_block(result) for split, result in results.items()}
    write_file_atomically(run_directory / COUNTS_FILE, msgspec.json.encode(counts).decode())
    split_notes = {
        split: [format_overlap(record) for record in statistics["overlap"] if record["split"] == split]
        for split in results
    }
    for split in results.keys() & _SPLIT_NOTES.keys():
        split_notes[split].append(_SPLIT_NOTES[split])
    metrics = {**scores, **statistics}
    forgetting = format_forgetting(metrics["forgetting"]) if "forgetting" in metrics else ""
    teacher_table = format_teacher_comparison(metrics) if "teacher" in metrics else ""
    comparisons = "\n\n".join(filter(None, [forgetting, teacher_table]))
    warnings = [f"Warning: {warning}" for warning in statistics["warnings"]]
    notes = [*warnings, *chain.from_iterable(split_notes.values())]
    page = render_report(
        tagger, results, run_directory, notes=notes, forgetting=comparisons, best_step=statistics["best_step"]
    )
    write_file_atomically(run_directory / "report.html", page)
    tables = ["\n".join([split, format_scores(scores[split]), *split_notes[split]]) for split in results]
    write_file_atomically(
        run_directory / REPORT_FILE, "\n\n".join(filter(None, [*tables, comparisons, *warnings])) + "\n"
    )
    write_file_atomically(run_directory / METRICS_FILE, json.dumps(metrics, indent=2) + "\n")


def _score_split(result: Evaluation, split: str, run_directory: Path) -> dict[str, Any]:
    """Score a split, and write its errors and predictions: in conlleval's format, or as JSON Lines if spans overlap."""
    lines = []
    for gold, predicted, tags in zip(result.sentences, result.predicted, result.tags, strict=True):
        if result.is_flat:
            lines.append(format_sentence(gold.tokens, *tags))
        else:
            spans = {"spans": gold.mentions, "predicted": predicted}
            record = {name: [mention._asdict() for mention in mentions] for name, mentions in spans.items()}
            lines.append(json.dumps({"tokens": gold.tokens, **record}, ensure_ascii=False) + "\n")
    write_file_atomically(
        run_directory / f"{split}_predictions.{'conll' if result.is_flat else 'jsonl'}", "".join(lines)
    )
    write_file_atomically(
        run_directory / f"{split}_errors.csv", format_spreadsheet(build_error_rows(find_prediction_errors(result)))
    )
    if result.counts.intents.pairs:
        rows = build_intent_error_rows(find_intent_errors(result))
        write_file_atomically(run_directory / f"{split}_intent_errors.csv", format_spreadsheet(rows))
    scores = result.counts.compute_split_scores()
    if scores["mode"] != "conlleval" or any(sentence.inexact_mentions for sentence in result.sentences):
        return scores
    strict_gold = [
        BIO.encode_mentions(
            (mention for mention in gold.mentions if mention not in gold.ill_formed_mentions), len(gold.tokens)
        )
        for gold in result.sentences
    ]
    return {**scores, "seqeval": compute_seqeval_f1(result.tags, strict_gold)}
