"""Comparing a student with its teacher: the scores and the tagging speed of both."""

import time
from collections.abc import Mapping
from typing import Any

from seqtag.core.records import count_tokens
from seqtag.data.corpus import Corpus
from seqtag.inference.tagger import Tagger
from seqtag.metrics.scores import list_scored_splits
from seqtag.training.transfer.teacher_protocol import group_passages


def measure_student_speed(tagger: Tagger, corpus: Corpus) -> float:
    """Return the tokens per second of one pass over the first group of the text that the teacher labelled.

    Args:
        tagger: The student, with no cached features.
        corpus: The run's data.
    """
    passages = next(group_passages([*corpus.unlabelled, *corpus.train]))
    tagger.span_predictor([passages[0][:1]])  # The first call loads the kernels.
    start_time = time.perf_counter()
    tagger.span_predictor(passages)
    return sum(map(count_tokens, passages)) / (time.perf_counter() - start_time)


def format_teacher_comparison(metrics: Mapping[str, Any]) -> str:
    """Return a table of both models' speeds, and of their F1 on each annotated split.

    Args:
        metrics: The content of the student's `metrics.json`.
    """
    teacher = metrics["teacher"]
    splits = list_scored_splits(teacher)
    rows = [["", *(f"{split} F1" for split in splits), "tokens/s"]]
    for name, values in (("teacher", teacher), ("student", metrics)):
        scores = [f"{100 * values[split]['f1']:.2f}" for split in splits]
        rows.append([name, *scores, f"{values['tokens_per_second']:,.0f}"])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.rjust, row, widths)) for row in rows]
    return "\n".join([f"teacher: {teacher['name']}", *lines])
