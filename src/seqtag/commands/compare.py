"""`seqtag compare`"""

import json
from argparse import Namespace
from collections.abc import Iterator
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.annotations import buffer_pipe
from seqtag.inference.loading import load
from seqtag.inference.model_evaluation import evaluate_source
from seqtag.reports.model_comparison import compare_evaluations

_DEFAULT_COUNT = 10
_VERDICTS = {
    "better": "the new model is significantly better",
    "worse": "the new model is significantly worse",
    "inconclusive": "the difference is not significant",
}


def run_command(arguments: Namespace) -> int:
    """Print the comparison of two models, and return 1 if the new one is significantly worse, or else 0.

    Args:
        arguments: The parsed command line.
    """
    if arguments.json and arguments.count is not None:
        raise SeqtagError("--count has no effect with --json, which lists every changed span. Remove it.")
    old, new = (load(path, device=arguments.device) for path in (arguments.old_model, arguments.new_model))
    if not old.task.has_same_targets(new.task):
        raise SeqtagError(
            f"{arguments.old_model} has task={old.task.name} and {arguments.new_model} has task={new.task.name}, "
            "so their scores are not comparable. Give two models of one task."
        )
    source = buffer_pipe(arguments.file, arguments.encoding)
    comparison = compare_evaluations(*(evaluate_source(tagger, source, vars(arguments)) for tagger in (old, new)))
    if arguments.json:
        print(json.dumps(comparison, indent=2, ensure_ascii=False))
    else:
        print(*_format_changes(comparison, arguments.count or _DEFAULT_COUNT), *_format_table(comparison), sep="\n")
    return int(any(row and row["verdict"] == "worse" for row in (comparison, comparison["intents"])))


def _format_table(comparison: dict[str, Any]) -> Iterator[str]:
    rows = [*comparison["types"].items(), ("overall", comparison)]
    width = max(len(name) for name, _ in rows)
    yield f"{'':{width}}  old F1  new F1  difference        95% interval  support  fixed  broken"
    for name, row in rows:
        interval = _format_interval(row)
        verdict = "" if row["verdict"] == "inconclusive" else f"  {row['verdict']}"
        yield (
            f"{name:{width}}  {100 * row['old_f1']:6.2f}  {100 * row['new_f1']:6.2f}  {100 * row['difference']:+10.2f}"
            f"  {interval:>18}  {row['support']:7d}  {row['fixed_count']:5d}  {row['broken_count']:6d}{verdict}"
        )
    yield f"F1: {_format_verdict(comparison)}"
    if row := comparison["intents"]:
        accuracies = f"{100 * row['old_accuracy']:.2f} -> {100 * row['new_accuracy']:.2f}"
        yield f"intent accuracy {accuracies} ({_format_interval(row)}): {_format_verdict(row)}"


def _format_interval(row: dict[str, Any]) -> str:
    return " to ".join(f"{100 * bound:+.2f}" for bound in row["interval"])


def _format_verdict(row: dict[str, Any]) -> str:
    return f"{_VERDICTS[row['verdict']]} (paired bootstrap, p = {row['p_value']:.3f})"


def _format_changes(comparison: dict[str, Any], max_count: int) -> Iterator[str]:
    for name, model_name in (("fixed", "old"), ("broken", "new")):
        if not (errors := comparison[name]):
            continue
        yield f"{name}: {min(max_count, len(errors)):,} of {len(errors):,} spans"
        for error in errors[:max_count]:
            gold, predicted = (
                "none" if span is None else f"[{span['text']} {span['label']}]"
                for span in (error["gold"], error["predicted"])
            )
            yield f"  {error['location']}: gold {gold}, {model_name} {predicted}, in: {error['context']}"
        yield ""
