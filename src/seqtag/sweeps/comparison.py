"""A sweep's results: the mean over seeds and folds of each setting, ranked by dev F1, and tested against the best."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from seqtag.core.errors import SeqtagError
from seqtag.data.duplicates import format_overlap
from seqtag.features.saved_files import read_json
from seqtag.metrics.scores import get_ranking_score, list_scored_splits
from seqtag.metrics.significance import compute_paired_p_value
from seqtag.reports.statistics import COUNTS_FILE
from seqtag.sweeps.sweep_directory import ERROR_FILE, POINTS_FILE, Entry, format_overrides, read_entries

_METRICS_FILE = "metrics.json"
_WEIGHTS_PATH = Path("model", "weights.safetensors")
_REPETITION_KEYS = ("seed", "data.fold")

_RunCounts = dict[tuple[str, int | None], NDArray[np.float64]]
"""For each seed and fold, the gold, predicted and correct mention counts. Shape (3, block_count)."""


class MeanAndDeviation(NamedTuple):
    """A mean, and the sample standard deviation, which is None for one run."""

    mean: float
    deviation: float | None


@dataclass(frozen=True)
class Row:
    """The runs that differ only in the seed and the fold.

    Attributes:
        settings: The value of each varied key.
        runs: The run numbers.
        repetitions: The number of distinct `seeds` and of distinct `folds`, which is 0 without cross-validation.
        f1: The F1 on each split.
        intent_accuracy: The intent accuracy on each split that has intents.
        seconds: The mean training time.
        p_value: The p-value against the best row of the section, or None for that row.
        parameter_count: The number of floating-point weights, or None if no run has a readable weights file.
    """

    settings: dict[str, str]
    runs: list[int]
    repetitions: dict[str, int]
    f1: dict[str, MeanAndDeviation]
    intent_accuracy: dict[str, MeanAndDeviation]
    seconds: float
    p_value: float | None
    parameter_count: int | None


@dataclass(frozen=True)
class Comparison:
    """The table of a sweep.

    Attributes:
        keys: The varied keys, apart from the seed and the fold.
        sections: Rows in order of `get_ranking_score`. The rows of a section share their task and held-out data.
        missing: The status of each failed or unfinished run.
        notes: The warnings of the runs, and the overlaps of their held-out data with the training data.
    """

    keys: list[str]
    sections: list[list[Row]]
    missing: list[str]
    notes: list[str]

    @property
    def splits(self) -> list[str]:
        """The names of the scored splits of all sections."""
        return list(dict.fromkeys(split for rows in self.sections for split in rows[0].f1))

    @property
    def intent_splits(self) -> list[str]:
        """Those of `splits` that have intents in any row."""
        return list(dict.fromkeys(split for rows in self.sections for row in rows for split in row.intent_accuracy))

    @property
    def repetition_names(self) -> list[str]:
        """The keys of `Row.repetitions` that the table shows."""
        has_folds = any(row.repetitions["folds"] for rows in self.sections for row in rows)
        return ["seeds", "folds"] if has_folds else ["seeds"]


def compare_runs(sweep_directory: Path) -> Comparison:
    """Read the results of a sweep, which may still be running.

    Args:
        sweep_directory: The sweep's `run_dir`.
    """
    if not (entries := read_entries(sweep_directory)):
        raise SeqtagError(f"{sweep_directory} has no {POINTS_FILE}. Give a directory that `seqtag -m` created.")
    all_keys = dict.fromkeys(key for entry in entries for key in entry.overrides)
    varied_keys = [key for key in all_keys if len({entry.overrides.get(key) for entry in entries}) > 1]
    keys = [key for key in varied_keys if key not in _REPETITION_KEYS]
    missing = []
    groups: dict[str, dict[tuple[str, ...], dict[int, Entry]]] = defaultdict(lambda: defaultdict(dict))
    for run_number, entry in enumerate(entries):
        run_directory = sweep_directory / str(run_number)
        if (run_directory / _METRICS_FILE).is_file():
            groups[entry.held_out][*(entry.overrides.get(key, "") for key in keys), entry.data][run_number] = entry
        else:
            name = format_overrides({key: value for key, value in entry.overrides.items() if key in varied_keys})
            label = f"Run {run_number} ({name})" if name else f"Run {run_number}"
            missing.append(f"{label} {_get_run_status(run_directory)}")
    sections = [_build_section(sweep_directory, keys, section) for section in groups.values()]
    run_numbers = sorted(number for rows in sections for row in rows for number in row.runs)
    return Comparison(keys, sections, missing, _collect_notes(sweep_directory, run_numbers))


def _collect_notes(sweep_directory: Path, run_numbers: list[int]) -> list[str]:
    numbers_by_note = defaultdict(list)
    for run_number in run_numbers:
        metrics = read_json(sweep_directory / str(run_number) / _METRICS_FILE, dict[str, Any])
        for note in [*metrics.get("warnings", ()), *map(format_overlap, metrics.get("overlap", ()))]:
            numbers_by_note[note].append(str(run_number))
    return [f"Run {', '.join(numbers)}: {note}" for note, numbers in numbers_by_note.items()]


def _get_run_status(run_directory: Path) -> str:
    if not (run_directory / ERROR_FILE).is_file():
        return "is unfinished."
    return "failed: " + (run_directory / ERROR_FILE).read_text(encoding="utf-8").partition("\n")[0]


def _build_section(
    sweep_directory: Path, keys: list[str], groups: Mapping[tuple[str, ...], Mapping[int, Entry]]
) -> list[Row]:
    def read_run_file(name: str, run_number: int) -> dict[str, Any]:
        return read_json(sweep_directory / str(run_number) / name, dict[str, Any])

    metrics = {values: [read_run_file(_METRICS_FILE, number) for number in runs] for values, runs in groups.items()}
    rows: list[Row] = []
    best_counts: _RunCounts = {}
    splits = list_scored_splits(next(iter(metrics.values()))[0])
    for values in sorted(groups, key=lambda row: -_summarize_values(map(get_ranking_score, metrics[row])).mean):
        runs = metrics[values]
        # The best row is selected on dev, so a test on dev would be biased in its favour.
        tested_split = next((split for split in splits[1:] if split != "agreement"), splits[0])
        counts: _RunCounts = {
            (entry.overrides.get("seed", "1"), entry.fold): np.array(
                read_run_file(COUNTS_FILE, number)[tested_split], np.float64
            )
            for number, entry in groups[values].items()
        }
        parameter_counts = (_count_parameters(sweep_directory / str(number)) for number in groups[values])
        rows.append(
            Row(
                settings=dict(zip(keys, values[:-1], strict=True)),
                runs=list(groups[values]),
                repetitions={
                    "seeds": len({seed for seed, _ in counts}),
                    "folds": len({fold for _, fold in counts} - {None}),
                },
                f1=_summarize_score(runs, "f1"),
                intent_accuracy=_summarize_score(runs, "intent_accuracy"),
                seconds=_summarize_values(run["train_seconds"] for run in runs).mean,
                p_value=_compare_counts(best_counts, counts) if best_counts else None,
                parameter_count=next((count for count in parameter_counts if count is not None), None),
            )
        )
        best_counts = best_counts or counts
    return rows


def _compare_counts(first: _RunCounts, second: _RunCounts) -> float:
    """Return the p-value on the pooled sentences of the folds that every seed of both rows has finished, or 1."""
    sides = [(side, dict.fromkeys(seed for seed, _ in side)) for side in (first, second)]
    folds = [
        fold
        for fold in dict.fromkeys(fold for _, fold in first)
        if all((seed, fold) in side for side, seeds in sides for seed in seeds)
    ]
    if not folds:
        return 1.0
    pooled = [{seed: np.hstack([side[seed, fold] for fold in folds]) for seed in seeds} for side, seeds in sides]
    return compute_paired_p_value(*pooled)


def _count_parameters(run_directory: Path) -> int | None:
    """Count the floating-point weights from the file's header. Integer and boolean tensors are buffers."""
    try:
        with safe_open(run_directory / _WEIGHTS_PATH, framework="numpy") as weights:
            tensors = map(weights.get_slice, weights.keys())
            return sum(math.prod(one.get_shape()) for one in tensors if one.get_dtype().startswith(("F", "BF")))
    except (OSError, SafetensorError):  # A user can delete the models of a sweep and keep its scores.
        return None


def _summarize_score(runs: list[dict[str, Any]], name: str) -> dict[str, MeanAndDeviation]:
    """Return the statistics of a score on each split that has it in all `runs`."""
    splits = [split for split in list_scored_splits(runs[0]) if all(name in run[split] for run in runs)]
    return {split: _summarize_values(run[split][name] for run in runs) for split in splits}


def _summarize_values(values: Iterable[float]) -> MeanAndDeviation:
    sample = np.array(list(values))
    return MeanAndDeviation(float(sample.mean()), float(sample.std(ddof=1)) if len(sample) > 1 else None)
