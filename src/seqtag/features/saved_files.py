"""Reading the files of a model directory, with errors that name the file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

import msgspec
from safetensors import SafetensorError
from safetensors.numpy import load_file

from seqtag.core.errors import SeqtagError
from seqtag.features.batches import Arrays

_Content = TypeVar("_Content")


@contextmanager
def report_read_errors(path: Path) -> Iterator[None]:
    """Convert I/O and decoding errors inside the `with` block to a SeqtagError.

    Args:
        path: The file that the block reads, for the message.
    """
    try:
        yield
    except FileNotFoundError:
        raise SeqtagError(f"{path} is missing.") from None
    except (OSError, UnicodeError, msgspec.MsgspecError, SafetensorError) as error:
        raise SeqtagError(f"{path} is not readable: {error}.") from None


def read_json(path: Path, content_type: type[_Content]) -> _Content:
    """Return the content of a JSON file, validated as `content_type`.

    Args:
        path: The file.
        content_type: Any type that msgspec can decode.
    """
    with report_read_errors(path):
        return msgspec.json.decode(path.read_bytes(), type=content_type)


def read_arrays(path: Path) -> Arrays:
    """Return the arrays of a safetensors file, by name.

    Args:
        path: The file.
    """
    with report_read_errors(path):
        return load_file(path)
