"""Parallel files: one sentence per line in `seq.in`, its tags in `seq.out` and its intent in `label`."""

from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from seqtag.core.errors import SeqtagError
from seqtag.core.schemes import OUTSIDE
from seqtag.data.formats.columns import SentenceBlock, Table, split_row
from seqtag.data.formats.intent_fields import attach_intents, parse_intent
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.tables import build_table_annotations
from seqtag.data.lines import read_bounded_lines

WORDS_FILE = "seq.in"
TAGS_FILE = "seq.out"
INTENTS_FILE = "label"


def find_words_file(path: Path) -> Path | None:
    """Return the `seq.in` file of a parallel corpus, or None if the path is not such a corpus.

    Args:
        path: A directory, or either file of the pair.
    """
    if path.is_dir():
        return next((file for name in (WORDS_FILE, f"{WORDS_FILE}.gz") if (file := path / name).is_file()), None)
    is_parallel_file = path.name.removesuffix(".gz").endswith((WORDS_FILE, TAGS_FILE))
    return path.with_name(path.name.replace(TAGS_FILE, WORDS_FILE)) if is_parallel_file else None


def is_companion_file(path: Path) -> bool:
    """Return whether a file holds the tags or the intents of a `seq.in`, and so is not a split by itself.

    Args:
        path: A file.
    """
    prefix, separator, suffix = path.name.rpartition(INTENTS_FILE)
    has_words_file = bool(separator) and path.with_name(prefix + WORDS_FILE + suffix).is_file()
    return has_words_file or path.name.removesuffix(".gz").endswith(TAGS_FILE)


def read_parallel(path: Path, request: ReadRequest) -> Annotations:
    """Read parallel files. With intents, the file of tags is optional.

    Args:
        path: A directory, its `seq.in` or its `seq.out`.
        request: The task and the column config.
    """
    if (words_path := find_words_file(path)) is None:
        raise SeqtagError(f"{path} is not a {WORDS_FILE}, or a directory that holds one beside its {TAGS_FILE}.")
    encoding = request.column_config.encoding
    tags_path = words_path.with_name(words_path.name.replace(WORDS_FILE, TAGS_FILE))
    intents_path = words_path.with_name(words_path.name.replace(WORDS_FILE, INTENTS_FILE))
    has_intents = request.reads_intents and intents_path.is_file()
    has_slots = tags_path.exists() or not has_intents
    table = _read_table(words_path, tags_path if has_slots else None, encoding)
    annotations = build_table_annotations(table, "parallel", request)
    if has_intents:
        return attach_intents(annotations, _read_intents(intents_path, table, encoding), has_slots=has_slots)
    return replace(annotations, unread=[f"the file {intents_path.name}"]) if intents_path.is_file() else annotations


def _read_table(words_path: Path, tags_path: Path | None, encoding: str | None) -> Table:
    blocks = []
    tag_lines = () if tags_path is None else read_bounded_lines(tags_path, encoding)
    for pair in zip_longest(read_bounded_lines(words_path, encoding), tag_lines, fillvalue=(0, "")):
        line_number = max(line_number for line_number, _ in pair)
        tokens, tags = (split_row(line.replace("\t", " ")) for _, line in pair)
        if tags_path is None:
            tags = [OUTSIDE] * len(tokens)
        elif len(tokens) != len(tags):
            raise SeqtagError(
                f"{words_path}:{line_number} has {len(tokens)} token(s), but {tags_path.name} has {len(tags)} tag(s)."
            )
        if tokens:
            blocks.append(SentenceBlock.from_rows(list(zip(tokens, tags, strict=True)), line_number, 0, [line_number]))
    return Table(str(words_path), blocks)


def _read_intents(path: Path, table: Table, encoding: str | None) -> list[str | None]:
    """Return the intent of each sentence of `table`. An extra or a missing line would shift all later intents."""
    lines = dict(read_bounded_lines(path, encoding))
    advice = "Give each utterance one line, and leave it blank if the intent is unknown."
    intents = []
    for block in table.blocks:
        if block.line not in lines:
            raise SeqtagError(f"{path} has no line for the utterance at {table.source}:{block.line}. {advice}")
        intents.append(parse_intent(lines.pop(block.line), f"{path}:{block.line}"))
    for line_number, line in lines.items():
        if line.strip():
            raise SeqtagError(
                f"{path}:{line_number} has an intent, but {table.source} has no utterance there. {advice}"
            )
    return intents
