"""`seqtag report`"""

from argparse import Namespace
from pathlib import Path

from seqtag.sweeps.comparison import compare_runs
from seqtag.sweeps.table import TABLE_FORMATS


def run_command(arguments: Namespace) -> None:
    """Print the table of a sweep.

    Args:
        arguments: The parsed command line.
    """
    _, format_table = TABLE_FORMATS[arguments.format]
    print(format_table(compare_runs(Path(arguments.sweep_directory).expanduser())), end="")
