"""Loading the model of a command that takes `--decoder`, `--threshold` and `--rules`."""

from argparse import Namespace

from seqtag.inference.loading import load
from seqtag.inference.tagger import Tagger


def load_tagger(arguments: Namespace) -> Tagger:
    """Return the tagger that the command line describes.

    Args:
        arguments: The parsed command line. Without `--device`, the model is on the CPU.
    """
    return load(
        arguments.model,
        decoder=arguments.decoder,
        threshold=arguments.threshold,
        rules=arguments.rules,
        device=getattr(arguments, "device", "cpu"),
    )
