"""`seqtag score`"""

import json
from argparse import Namespace
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.protocol import ReadRequest
from seqtag.metrics.conlleval import format_conlleval
from seqtag.metrics.score_files import count_matches, read_gold_and_predicted
from seqtag.metrics.scores import format_scores
from seqtag.tasks.read_options import build_column_config, check_options_used, load_task


def run_command(arguments: Namespace) -> None:
    """Print the scores of predictions that are already in a file.

    Args:
        arguments: The parsed command line.
    """
    is_conlleval = arguments.output_format == "conlleval"
    if is_conlleval and arguments.json:
        raise SeqtagError("--output-format conlleval has no effect with --json. Remove one of them.")
    request = ReadRequest(load_task(arguments.task), build_column_config(vars(arguments)))
    gold, predicted = read_gold_and_predicted(arguments.gold, arguments.predicted, request, arguments.predicted_column)
    check_options_used(vars(arguments), [gold, predicted])
    counts = count_matches(gold, predicted, strict=arguments.strict)
    if is_conlleval:
        print(format_conlleval(counts))
    else:
        print_scores(counts.compute_split_scores(), as_json=arguments.json)


def print_scores(scores: dict[str, Any], *, as_json: bool) -> None:
    """Print scores as JSON or as a table.

    Args:
        scores: The scores of one split.
        as_json: Whether to print JSON.
    """
    print(json.dumps(scores, indent=2) if as_json else format_scores(scores))
