"""Writing annotations in another format."""

import gzip
import logging
import sys
from pathlib import Path

from seqtag.core.errors import SeqtagError, import_extra
from seqtag.core.files import replace_atomically
from seqtag.core.schemes import PER_TOKEN, Scheme
from seqtag.data.formats.hub_datasets import hide_progress_bars
from seqtag.data.formats.lossy_conversion import check_target_format, list_dropped_content
from seqtag.data.formats.protocol import Annotations
from seqtag.data.formats.writers import WRITERS, WriteRequest, build_token_records

log = logging.getLogger(__name__)

_DIRECTORY_FORMATS = ("parallel", "brat", "dataset")


def check_target(output_path: str, target: str) -> None:
    """Raise a `SeqtagError` if a directory format would be written to standard output.

    Args:
        output_path: The output path, or `-` for standard output.
        target: The name of the output format.
    """
    if output_path == "-" and target in _DIRECTORY_FORMATS:
        raise SeqtagError(f"{target} is a directory of files, so it cannot go to standard output.")


def convert_annotations(
    annotations: Annotations,
    output_path: str,
    target: str,
    scheme: Scheme,
    unknown_tag: str,
    *,
    drop_overlaps: bool = False,
) -> None:
    """Write annotations atomically in another format, and log the content that the format cannot store.

    Args:
        annotations: The input.
        output_path: The output path, or `-` for standard output.
        target: The name of the output format.
        scheme: The tagging scheme for span tags.
        unknown_tag: The tag to write for an unannotated token.
        drop_overlaps: Whether a format with one tag per token may omit overlapping spans.
    """
    output = WriteRequest(
        annotations.documents, PER_TOKEN if annotations.scheme == PER_TOKEN.name else scheme, unknown_tag
    )
    check_target_format(output, target, drop_overlaps=drop_overlaps)
    dropped_content = list(list_dropped_content(output, target))
    if annotations.unread_columns:
        dropped_content.append(f"{annotations.unread_columns} other column(s)")
    if dropped_content:
        log.warning("Not written to %s: %s.", target, "; ".join(dropped_content))
    if output_path == "-":
        sys.stdout.write(WRITERS[target](output)[""])
        return
    path = Path(output_path).expanduser()
    try:
        with replace_atomically(path) as temporary_path:
            _write_output(output, target, temporary_path)
    except OSError as error:
        raise SeqtagError(f"Cannot write {path}: {error.strerror}.") from None


def _write_output(output: WriteRequest, target: str, path: Path) -> None:
    if target == "dataset":
        library = import_extra("datasets", "datasets")
        with hide_progress_bars():
            library.Dataset.from_list(list(build_token_records(output))).save_to_disk(str(path))
        return
    if target in _DIRECTORY_FORMATS:
        path.mkdir()
    for name, text in WRITERS[target](output).items():
        file = path / name
        file.write_bytes(gzip.compress(text.encode()) if file.suffix == ".gz" else text.encode())
