"""Records that are Python objects: the caller's own, or the rows of a dataset."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.data.formats.dataframes import is_dataframe, read_dataframe
from seqtag.data.formats.hub_datasets import decode_class_labels, is_dataset_dict, is_dataset_object, load_splits
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.data.formats.records import build_record_annotations, enumerate_python_records
from seqtag.data.formats.transcript_files import read_transcript_records


def read_python_records(items: Iterable[Any], name: str, format_name: str, request: ReadRequest) -> Annotations:
    """Read records in memory.

    Args:
        items: An iterable of records, a pandas DataFrame or one split of a Hugging Face dataset.
        name: The name of the input, for messages.
        format_name: The format name to report.
        request: The task and the column config.
    """
    if is_dataframe(items):
        return read_dataframe(items, name, request)
    if is_dataset_dict(items):
        raise SeqtagError(f"{name} has the splits {', '.join(items)}, and one is needed, as in dataset['test'].")
    records = enumerate_python_records(decode_class_labels(items) if is_dataset_object(items) else items, name)
    if request.task is not None and request.task.is_stream:
        return read_transcript_records(records, name, format_name, request)
    return build_record_annotations(records, name, request, format_name)


def read_dataset(path: Path, request: ReadRequest) -> Annotations:
    """Read one dataset split.

    Args:
        path: A Parquet file, or the directory of a saved dataset that has one split.
        request: The task and the column config.
    """
    splits = load_splits(str(path.absolute()))
    if len(splits) != 1:
        raise SeqtagError(f"{path} has the splits {', '.join(splits)}, and one is needed. Give its subdirectory.")
    annotations = read_python_records(next(iter(splits.values())), str(path), "dataset", request)
    return replace(annotations, ignored_options=annotations.ignored_options | {"encoding"})
