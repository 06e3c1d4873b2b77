"""The command line. Each command is imported only when it runs, so help and `score` start quickly."""

import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module

from seqtag.commands.arguments import parse_arguments
from seqtag.commands.output_guard import check_outputs
from seqtag.core.errors import SeqtagError
from seqtag.core.garbage_collection import freeze_live_objects, pause_garbage_collector
from seqtag.core.openmp import limit_spin_wait

# An environment built from an export's requirements.txt has none of these.
_TRAINING_MODULES = ("hydra", "omegaconf", "pytorch_lightning", "torch", "torchmetrics")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status.

    Args:
        argv: The arguments after the program name. None uses `sys.argv`.
    """
    log = logging.getLogger("seqtag")
    log_handler = logging.StreamHandler()
    log.addHandler(log_handler)
    log.setLevel(logging.INFO)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")
    try:
        return _run_command(sys.argv[1:] if argv is None else argv, owns_process=argv is None)
    except SeqtagError as error:
        print(f"seqtag: error: {error}", file=sys.stderr)
        return 2
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in _TRAINING_MODULES:
            raise
        advice = "Without it, seqtag runs only a directory from seqtag export. Install seqtag with its dependencies."
        print(f"seqtag: error: This needs {package}, which is not installed. {advice}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:  # The reader, such as `head`, needs no more output.
        _discard_buffered_output()
        return 141
    except OSError as error:
        # Each reader and writer of a file reports its own errors, which leaves those of standard output.
        subject = error.filename or "Cannot write the output"
        print(f"seqtag: error: {subject}: {error.strerror or error}.", file=sys.stderr)
        _discard_buffered_output()
        return 2
    finally:
        log.removeHandler(log_handler)


def _run_command(argv: Sequence[str], *, owns_process: bool) -> int:
    try:
        try:
            arguments = parse_arguments(argv)
        except SystemExit as exit_request:
            if exit_request.code:
                raise
            return 0  # argparse has printed the help or the version.
        check_outputs(arguments)
        with limit_spin_wait():
            # Importing torch and Lightning creates half a million permanent objects, which each collection would scan.
            with pause_garbage_collector():
                module = import_module(f"seqtag.commands.{arguments.command}")
                if owns_process:
                    freeze_live_objects()
            return module.run_command(arguments) or 0
    finally:
        if sys.stdout is not None:
            sys.stdout.flush()


def _discard_buffered_output() -> None:
    """Discard unwritable output, which Python would otherwise flush again at exit and report as an error."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
