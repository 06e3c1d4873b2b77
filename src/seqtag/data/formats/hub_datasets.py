"""Hugging Face datasets, by name or from a directory, and Parquet files."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqtag.core.errors import SeqtagError, import_extra
from seqtag.data.lines import check_decompressed_size

SPLITS_FILE = "dataset_dict.json"
ONE_SPLIT_FILE = "state.json"


def is_dataset(path: Path) -> bool:
    """Return whether a path is a Parquet file, or the directory of a saved dataset.

    Args:
        path: A file or a directory.
    """
    return path.suffix == ".parquet" or (path / ONE_SPLIT_FILE).is_file() or (path / SPLITS_FILE).is_file()


def is_dataset_object(value: object) -> bool:
    """Return whether `value` is one split of a dataset, which can exist only if the caller has imported `datasets`.

    Args:
        value: Any object.
    """
    return _is_instance(value, "Dataset", "IterableDataset")


def is_dataset_dict(value: object) -> bool:
    """Return whether `value` maps the names of splits to datasets.

    Args:
        value: Any object.
    """
    return _is_instance(value, "DatasetDict", "IterableDatasetDict")


def _is_instance(value: object, *class_names: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get("datasets"), name, ())) for name in class_names)


@contextmanager
def hide_progress_bars() -> Iterator[None]:
    """Disable the progress bars of `datasets`, a process-wide setting, and restore it on exit."""
    library = import_extra("datasets", "datasets")
    if library.are_progress_bars_disabled():
        yield
        return
    library.disable_progress_bars()
    try:
        yield
    finally:
        library.enable_progress_bars()


def load_splits(name: str, subset: str | None = None) -> dict[str, Any]:
    """Return the rows of each split of a dataset. Code that the dataset includes is never run.

    Args:
        name: A hub name, a directory or a Parquet file.
        subset: The name of the dataset's configuration, if it has several.
    """
    library = import_extra("datasets", "datasets")
    path = Path(name).expanduser()
    if name.startswith((".", "/", "~")) and not path.exists():
        raise SeqtagError(f"The dataset {path} was not found.")
    try:
        with hide_progress_bars():
            if (path / SPLITS_FILE).is_file() or (path / ONE_SPLIT_FILE).is_file():
                dataset = library.load_from_disk(str(path))
            elif path.is_file():
                dataset = library.Dataset(_read_parquet(path))
            else:
                dataset = library.load_dataset(str(path) if path.is_dir() else name, subset)
    except SeqtagError:
        raise
    except Exception as error:  # The library raises its own errors, and those of Arrow and of the hub.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise SeqtagError(f"Cannot load the dataset {name}: {cause}") from None
    return dict(dataset) if isinstance(dataset, dict) else {"train": dataset}


def _read_parquet(path: Path) -> Any:
    parquet = import_extra("pyarrow.parquet", "datasets")
    metadata = parquet.read_metadata(path)
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    # Run-length encoding stores repeated values in a few bytes, so each value counts as at least one byte.
    value_counts = (sum(group.column(index).num_values for index in range(group.num_columns)) for group in groups)
    check_decompressed_size(path, map(max, (group.total_byte_size for group in groups), value_counts))
    return parquet.read_table(path)


def decode_class_labels(dataset: Any) -> Iterator[dict[str, Any]]:
    """Yield the rows with class names in place of class ids, at any depth. A negative id becomes None.

    Args:
        dataset: A `datasets.Dataset` or `datasets.IterableDataset`.
    """
    features = {key: feature for key, feature in (dataset.features or {}).items() if _has_class_labels(feature)}
    for row in dataset.with_format(None):
        yield _decode_value(row, features)


def _has_class_labels(feature: Any) -> bool:
    if isinstance(feature, Mapping):
        return any(map(_has_class_labels, feature.values()))
    return hasattr(feature, "names") or (hasattr(feature, "feature") and _has_class_labels(feature.feature))


def _decode_value(value: Any, feature: Any) -> Any:
    if isinstance(value, dict) and isinstance(feature, Mapping):
        return {key: _decode_value(item, feature.get(key)) for key, item in value.items()}
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_decode_value(item, feature.feature) for item in value]
    if isinstance(value, int) and hasattr(feature, "names"):
        return feature.names[value] if value >= 0 else None
    return value
