"""`seqtag evaluate`"""

from argparse import Namespace
from pathlib import Path

from seqtag.commands.model_options import load_tagger
from seqtag.commands.score import print_scores
from seqtag.core.errors import SeqtagError
from seqtag.core.files import write_file_atomically
from seqtag.inference.model_directory import find_model_directory
from seqtag.inference.model_evaluation import evaluate_source
from seqtag.reports.page import render_report


def run_command(arguments: Namespace) -> None:
    """Print a model's scores on an annotated file, and write the HTML report if `--report` is set.

    Args:
        arguments: The parsed command line.
    """
    tagger = load_tagger(arguments)
    evaluation = evaluate_source(tagger, arguments.file, vars(arguments), with_candidates=arguments.report is not None)
    print_scores(evaluation.counts.compute_split_scores(), as_json=arguments.json)
    if arguments.report is not None:
        run_directory = find_model_directory(arguments.model).absolute().parent
        page = render_report(tagger, {Path(arguments.file).name: evaluation}, run_directory)
        try:
            write_file_atomically(Path(arguments.report).expanduser(), page)
        except OSError as error:
            raise SeqtagError(f"Cannot write {arguments.report}: {error.strerror}.") from None
