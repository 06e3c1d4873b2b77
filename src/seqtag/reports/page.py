"""The report as one self-contained HTML page, and the training spans that a run saves for later reports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.records import Document
from seqtag.features.saved_files import read_json
from seqtag.inference.evaluation import Evaluation
from seqtag.inference.tagger import Tagger
from seqtag.reports import statistics
from seqtag.reports.error_analysis import ERROR_KINDS, find_prediction_errors
from seqtag.reports.intent_errors import find_intent_errors, group_intent_errors
from seqtag.reports.learning_curves import read_learning_curves
from seqtag.reports.spurious_labels import rank_spurious_labels
from seqtag.reports.templates import render_template
from seqtag.reports.threshold_table import compute_threshold_table

_SPANS_FILE = "training_spans.json"
_MAX_SHOWN_ERRORS = 30


def write_training_spans(documents: Sequence[Document], run_directory: Path) -> None:
    """Save the texts of the training spans. They stay out of the model directory, which is what users share.

    Args:
        documents: The training documents.
        run_directory: Receives `training_spans.json`.
    """
    (run_directory / _SPANS_FILE).write_bytes(msgspec.json.encode(statistics.collect_span_texts(documents)))


def render_report(
    tagger: Tagger,
    results: Mapping[str, Evaluation],
    run_directory: Path,
    *,
    notes: Sequence[str] = (),
    forgetting: str = "",
    best_step: int | None = None,
) -> str:
    """Render the report.

    Args:
        tagger: The scored model.
        results: Its results, by split.
        run_directory: The source of the learning curves and seen spans, which are omitted if it is not a run directory.
        notes: Warnings to show beside the scores.
        forgetting: What an `init_from` run forgot, as preformatted text.
        best_step: The training step of the model's weights. The default is the one in the run's `metrics.json`.
    """
    spans_file = run_directory / _SPANS_FILE
    training_spans = frozenset(read_json(spans_file, list[str])) if spans_file.is_file() else None
    title = f"{tagger.model_config.model.name} for {tagger.task.name}"
    splits = {name: _summarize_split(tagger, evaluation, training_spans) for name, evaluation in results.items()}
    charts = read_learning_curves(run_directory, best_step)
    if charts and "agreement" in results:
        charts[0] = charts[0]._replace(title="Agreement with the teacher")
    return render_template(
        "report.html",
        title=title,
        charts=charts,
        splits=splits,
        kinds=ERROR_KINDS,
        notes=notes,
        forgetting=forgetting,
    )


def _summarize_split(tagger: Tagger, evaluation: Evaluation, training_spans: frozenset[str] | None) -> dict[str, Any]:
    scores = evaluation.counts.compute_split_scores()
    errors = find_prediction_errors(evaluation)
    by_confidence = sorted(errors, key=lambda error: -(error.score or 0))
    by_kind = {kind: [error for error in errors if error.kind == kind] for kind in ERROR_KINDS}
    rows = [*scores["types"].items(), ("overall", scores)]
    return {
        "scores": scores,
        "rows": rows,
        "has_spans": bool(scores["types"]) or "intent_accuracy" not in scores,
        "intent_confusions": group_intent_errors(find_intent_errors(evaluation))[:_MAX_SHOWN_ERRORS],
        "confusion": statistics.compute_confusion_matrix(evaluation),
        "seen_scores": None if training_spans is None else statistics.score_seen_and_unseen(evaluation, training_spans),
        "reliability": statistics.compute_reliability(evaluation),
        "thresholds": compute_threshold_table(
            evaluation, tagger.model_config.labels, nested=tagger.span_predictor.decoder.nested
        ),
        "errors": {
            kind: (len(group), group[:: len(group) // _MAX_SHOWN_ERRORS + 1]) for kind, group in by_kind.items()
        },
        "suspected_label_errors": [error for error in by_confidence[:_MAX_SHOWN_ERRORS] if (error.score or 0) > 0.5],
        "spurious_labels": rank_spurious_labels(tagger, evaluation.sentences, errors)[:_MAX_SHOWN_ERRORS],
    }
