"""`seqtag train`"""

import logging
from argparse import Namespace

import yaml

from seqtag.core.errors import SeqtagError
from seqtag.sweeps.points import expand_points
from seqtag.sweeps.runner import run_sweep
from seqtag.sweeps.sweep_overrides import parse_sweep_overrides
from seqtag.sweeps.table import format_text_table
from seqtag.training.config.overrides import parse_override
from seqtag.training.config.source import ConfigSource
from seqtag.training.resuming import resolve_run_config
from seqtag.training.run import train

log = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Train one model or a sweep, or print the resolved config.

    Args:
        arguments: The parsed command line.
    """
    source = ConfigSource(arguments.config_dir, arguments.config_path, arguments.config_name)
    if arguments.cfg:
        _print_configs(arguments, source)
    elif arguments.resolve:
        raise SeqtagError("--resolve needs --cfg job.")
    elif arguments.multirun:
        comparison, failure_message = run_sweep(arguments.overrides, source)
        print(format_text_table(comparison), end="", flush=True)
        if failure_message is not None:
            raise SeqtagError(failure_message)
    elif (finished_run := train(*arguments.overrides, source=source)).metrics:
        print(finished_run.report, flush=True)
        log.info("The model is in %s", finished_run.model_dir)


def _print_configs(arguments: Namespace, source: ConfigSource) -> None:
    """Print the resolved config as YAML. A sweep has one document per point."""
    if arguments.multirun:
        overrides = parse_sweep_overrides(arguments.overrides, source).point_overrides
        configs = [point.config for point in expand_points(overrides, source)]
    else:
        configs = [resolve_run_config([parse_override(text) for text in arguments.overrides], source=source)[0]]
    print(yaml.safe_dump_all(configs, allow_unicode=True, sort_keys=False), end="")
