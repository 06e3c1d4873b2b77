"""`seqtag convert`"""

import logging
from argparse import Namespace

from seqtag.core import schemes
from seqtag.core.errors import SeqtagError
from seqtag.core.records import flatten_sentences, has_overlap
from seqtag.data.annotations import read_annotations
from seqtag.data.config import DEFAULT_UNKNOWN_TAG
from seqtag.data.conversion import check_target, convert_annotations
from seqtag.data.formats.lossy_conversion import RAW_TEXT_FORMATS
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.tasks.read_options import build_column_config, check_options_used, load_task

log = logging.getLogger(__name__)


def run_command(arguments: Namespace) -> None:
    """Write annotations in another format, and warn about any content that was not read.

    Args:
        arguments: The parsed command line.
    """
    check_target(arguments.out, arguments.to)
    request = ReadRequest(
        load_task(arguments.task), build_column_config(vars(arguments)), split_at_span_boundaries=True, role="any"
    )
    annotations = read_annotations(arguments.file, request)
    check_options_used(vars(arguments), [annotations])
    _check_output_options(arguments, annotations)
    scheme = getattr(schemes, arguments.scheme or "BIO")
    unknown_tag = arguments.unknown_tag or DEFAULT_UNKNOWN_TAG
    convert_annotations(
        annotations, arguments.out, arguments.to, scheme, unknown_tag, drop_overlaps=arguments.drop_overlaps
    )
    if annotations.unread:
        log.warning("Not read from %s, so not written: %s.", annotations.source, "; ".join(annotations.unread))


def _check_output_options(arguments: Namespace, annotations: Annotations) -> None:
    target = arguments.to
    keeps_overlaps = target in (*RAW_TEXT_FORMATS, "jsonl", "dataset")
    if arguments.drop_overlaps and keeps_overlaps:
        raise SeqtagError(
            f"--drop-overlaps has no effect with --to {target}, which keeps overlapping spans. Remove it."
        )
    if arguments.scheme is None:
        return
    has_overlaps = any(has_overlap(sentence.mentions) for sentence in flatten_sentences(annotations.documents))
    if target in RAW_TEXT_FORMATS or (keeps_overlaps and has_overlaps):
        raise SeqtagError(f"--scheme has no effect: --to {target} writes spans here, not tags. Remove it.")
    if annotations.scheme == schemes.PER_TOKEN.name:
        raise SeqtagError(f"--scheme has no effect: {annotations.source} has one label per token. Remove it.")
