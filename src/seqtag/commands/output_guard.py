"""The check, shared by all commands, that an output does not overwrite an input or other data."""

import os
import stat
import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

from seqtag.core.errors import SeqtagError
from seqtag.data.lines import STDIN

_INPUT_ARGUMENTS = ("file", "gold", "predicted", "data", "path")
_MODEL_ARGUMENTS = ("model", "old_model", "new_model")
_MODEL_SUFFIXES = (".json", ".jsonl", ".md", ".safetensors", ".onnx")
_HTML_SUFFIXES = (".html", ".htm")
_HTML_START = b"<!doctype html"


def check_outputs(arguments: Namespace) -> None:
    """Reject an output that is also an input, or that contains data which the command would replace.

    Args:
        arguments: The parsed command line.
    """
    if sys.stdout is None:
        raise SeqtagError(f"Standard output is closed. Redirect it to a file, or to {os.devnull}.")
    output_statuses = {"Standard output": _get_stream_status(sys.stdout)}
    if (report := getattr(arguments, "report", None)) is not None:
        output_statuses[f"--report {report}"] = _get_file_status(report)
    for input_name, input_status in _list_inputs(arguments):
        for output_name, output_status in output_statuses.items():
            if input_status is not None and output_status is not None and os.path.samestat(input_status, output_status):
                raise SeqtagError(f"{output_name} is the same file as {input_name}. Choose another output.")
    if report is not None:
        _check_report_path(Path(report).expanduser())
    if getattr(arguments, "out", "-") != "-" and _has_content(output_path := Path(arguments.out).expanduser()):
        raise SeqtagError(f"{output_path} already exists and is not empty. Choose another name, or remove it.")


def _list_inputs(arguments: Namespace) -> Iterator[tuple[str, os.stat_result | None]]:
    paths = [path for name in _INPUT_ARGUMENTS if (path := getattr(arguments, name, None)) is not None]
    paths += getattr(arguments, "exclude", [])
    for override in getattr(arguments, "overrides", []):
        paths += override.partition("=")[2].strip("[]").split(",")
    if STDIN in paths or (arguments.command == "predict" and not paths and arguments.text is None):
        if sys.stdin is None:
            raise SeqtagError("Standard input is closed. Give a file.")
        yield "standard input", _get_stream_status(sys.stdin)
    paths += getattr(arguments, "rules", None) or []
    for model in filter(None, (getattr(arguments, name, None) for name in _MODEL_ARGUMENTS)):
        for directory in (Path(model).expanduser(), Path(model, "model").expanduser()):
            if (directory / "model.json").is_file():
                paths += [path for path in directory.iterdir() if path.suffix in _MODEL_SUFFIXES]
    for path in paths:
        yield f"the input {path}", _get_file_status(path)


def _get_file_status(path: str | Path) -> os.stat_result | None:
    try:
        status = Path(path).expanduser().stat()
    except (OSError, RuntimeError):  # The reader reports a missing input.
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _get_stream_status(stream: TextIO) -> os.stat_result | None:
    """A terminal or a socket can be both the input and the output, so only regular files count."""
    try:
        status = os.fstat(stream.fileno())
    except OSError:  # The stream is in memory.
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _check_report_path(path: Path) -> None:
    if path.is_dir():
        raise SeqtagError(f"--report {path} is a directory. Give a file name, such as {path / 'report.html'}.")
    if _has_content(path) and path.resolve().suffix.lower() not in _HTML_SUFFIXES:
        with path.open("rb") as file:
            if file.read(len(_HTML_START)).lower() != _HTML_START:
                raise SeqtagError(f"--report {path} already exists and is not an HTML page. Choose another name.")


def _has_content(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.is_file() and path.stat().st_size > 0
