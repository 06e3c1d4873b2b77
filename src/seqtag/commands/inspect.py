"""`seqtag inspect`"""

import json
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from seqtag.core.errors import SeqtagError
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.data.config import DataConfig
from seqtag.data.formats.protocol import ReadRequest
from seqtag.data.inspection import format_inspection, inspect_splits
from seqtag.data.splits import SplitSource, find_splits, read_split
from seqtag.tasks.read_options import build_column_config, check_options_used, load_task


def run_command(arguments: Namespace) -> None:
    """Print the statistics and the likely annotation errors of a file, or of a directory of splits.

    Args:
        arguments: The parsed command line.
    """
    sources: dict[str, SplitSource] = {Path(arguments.path).name: arguments.path}
    if Path(arguments.path).expanduser().is_dir() and not (sources := find_splits(DataConfig(dir=arguments.path))):
        raise SeqtagError(f"No file in {arguments.path} has train, dev or test in its name. Name one of its files.")
    request = ReadRequest(load_task(arguments.task), build_column_config(vars(arguments)))
    splits = {}
    with pause_garbage_collector():
        for name, source in sources.items():
            splits[name] = read_split(source, request)
            request = replace(request, word_tokenizer=request.word_tokenizer or splits[name].word_tokenizer)
        check_options_used(vars(arguments), list(splits.values()))
        inspection = inspect_splits(splits)
    print(json.dumps(inspection, indent=2, ensure_ascii=False) if arguments.json else format_inspection(inspection))
