"""`seqtag save`"""

import logging
from argparse import Namespace

from seqtag.commands.model_options import load_tagger

log = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Write a copy of a model directory that has the given rules, thresholds and decoder as its defaults.

    Args:
        arguments: The parsed command line.
    """
    load_tagger(arguments).save_model(arguments.out)
    log.info("The model is in %s", arguments.out)
