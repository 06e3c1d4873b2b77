"""The learning curves of a run, from its CSV log."""

import csv
import json
import math
from collections import Counter
from pathlib import Path
from typing import NamedTuple

CURVES_FILE = "logs/metrics.csv"
METRICS_FILE = "metrics.json"

# The title, the scale and the named columns of each chart.
_CHARTS = (
    ("Dev F1", 100, {"dev": "dev_f1"}),
    ("Dev intent accuracy", 100, {"dev": "dev_intent_accuracy"}),
    ("Loss per token", 1, {"train": "train_loss", "dev": "dev_loss"}),
)


class CurvePoint(NamedTuple):
    """One validation. `epoch` counts from 1, and is fractional for a validation inside an epoch."""

    epoch: float
    value: float


class Chart(NamedTuple):
    """Named curves on shared axes. `best_epoch` is the position of the saved weights, if it is known."""

    title: str
    curves: dict[str, list[CurvePoint]]
    best_epoch: float | None


def read_learning_curves(run_directory: Path, best_step: int | None) -> list[Chart]:
    """Return the charts of a run, or none if it has no log.

    Args:
        run_directory: The run directory.
        best_step: The number of optimizer steps behind the saved weights. The default is that of `metrics.json`.
    """
    if not (run_directory / CURVES_FILE).is_file():
        return []
    with (run_directory / CURVES_FILE).open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row.get("dev_f1")]
    if best_step is None and (run_directory / METRICS_FILE).is_file():
        best_step = json.loads((run_directory / METRICS_FILE).read_bytes()).get("best_step")
    epochs = _compute_fractional_epochs([int(row["epoch"]) for row in rows])
    # Lightning logs the index of the last step, which is one less than the step count.
    best_epoch = {int(row["step"]) + 1: epoch for row, epoch in zip(rows, epochs, strict=True)}.get(best_step or 0)
    charts = []
    for title, scale, columns in _CHARTS:
        curves = {}
        for name, column in columns.items():
            values = (scale * float(row.get(column) or "nan") for row in rows)
            if points := [point for point in map(CurvePoint, epochs, values) if math.isfinite(point.value)]:
                curves[name] = points
        if curves:
            charts.append(Chart(title, curves, best_epoch))
    return charts


def _compute_fractional_epochs(epoch_indices: list[int]) -> list[float]:
    """Spread the validations of each epoch evenly over it."""
    counts = Counter(epoch_indices)
    return [epoch + number / count for epoch, count in counts.items() for number in range(1, count + 1)]
