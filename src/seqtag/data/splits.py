"""Finding the source of each split: train, dev and any number of test sets."""

import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document, flatten_sentences
from seqtag.data.annotations import InMemoryRecords, Source, detect_directory_format, read_annotations
from seqtag.data.config import DataConfig
from seqtag.data.formats.brat import find_annotation_files, read_brat_files
from seqtag.data.formats.hub_datasets import SPLITS_FILE, load_splits
from seqtag.data.formats.parallel import is_companion_file
from seqtag.data.formats.protocol import Annotations, ReadRequest
from seqtag.text.alignment import fit_tokenizer_to_spans
from seqtag.text.conventions import fit_word_tokenizer
from seqtag.text.word_tokenizer import WordTokenizer

log = logging.getLogger(__name__)

# Matches at the end of a word in a file name, so that `wnut17train.conll` matches and `trainer.py` does not.
_SPLIT_NAME = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el|elopment)?|valid(?:ation)?|(?<![a-z])e?val|testa)"
    r"|(?P<test>(?<!la)test(?:b|ing)?))(?:set|data)?(?![a-z])"
)
_TED_TESTS = ("test_ref", "test_asr")


@dataclass(frozen=True)
class BratFiles:
    """The `.ann` files of one split, in a directory that holds other splits too."""

    paths: tuple[Path, ...]


@dataclass(frozen=True)
class FileList:
    """The files or directories of one split, each in its own format."""

    paths: tuple[Path, ...]


SplitSource = Source | BratFiles | FileList


def read_split(source: SplitSource, request: ReadRequest) -> Annotations:
    """Read a source that `find_splits` returned.

    Args:
        source: A path, records in memory, or several files.
        request: The task, the column config and the word tokenizer.
    """
    if isinstance(source, FileList):
        return _read_file_list(source.paths, request)
    if not isinstance(source, BratFiles):
        return read_annotations(source, request)
    return read_brat_files(source.paths, str(source.paths[0].parent), request)


def fit_tokenizer(documents: Sequence[Document]) -> WordTokenizer:
    """Return a word tokenizer for the raw texts or for the pre-tokenized sentences, whichever have more tokens.

    Args:
        documents: Documents of either kind.
    """
    texts = [document.original_text for document in documents if document.original_text]
    tokenized = flatten_sentences(document for document in documents if not document.original_text)
    total_count = sum(len(sentence.tokens) for sentence in flatten_sentences(documents))
    if 2 * sum(len(sentence.tokens) for sentence in tokenized) > total_count:
        return fit_word_tokenizer([sentence.tokens for sentence in tokenized])
    return fit_tokenizer_to_spans(texts)


def _read_file_list(paths: Sequence[Path], request: ReadRequest) -> Annotations:
    """Read each file, and split the raw text of all of them with one word tokenizer."""
    parts = []
    for path in paths:
        parts.append(read_annotations(path, request))
        labels = {mention.label for item in flatten_sentences(parts[-1].documents) for mention in item.mentions}
        request = replace(request, labels=sorted({*request.labels, *labels}))
    documents = [document for part in parts for document in part.documents]
    word_tokenizer = request.word_tokenizer
    if word_tokenizer is None and any(part.word_tokenizer for part in parts):
        word_tokenizer = fit_tokenizer(documents)
        for index, part in enumerate(parts):
            if part.word_tokenizer not in (None, word_tokenizer):
                log.info("Reading %s again, with the tokenization of all training files.", part.source)
                parts[index] = read_annotations(paths[index], replace(request, word_tokenizer=word_tokenizer))
        documents = [document for part in parts for document in part.documents]
    source = ", ".join(part.source for part in parts)
    return replace(parts[0], source=source, documents=documents, word_tokenizer=word_tokenizer)


def find_splits(data_config: DataConfig, dataset: Mapping[str, Any] | None = None) -> dict[str, SplitSource]:
    """Return the source of each split: its configured path, or else the match by name in `data.dir` or `data.dataset`.

    Args:
        data_config: The `data` group. Its `train` may be the directory of a saved `DatasetDict`.
        dataset: A `DatasetDict` that was passed as `train`.
    """
    directory = None if data_config.dir is None else Path(data_config.dir).expanduser()
    sources_by_split: dict[str, list[SplitSource]] = {}
    train_path = data_config.train
    if dataset is None and isinstance(train_path, str) and _is_saved_dataset_dict(Path(train_path).expanduser()):
        dataset = load_splits(train_path)
        train_path = None
    if dataset is not None and (directory is not None or data_config.dataset is not None):
        raise SeqtagError("train is a DatasetDict, which gives all splits. Remove data.dir and data.dataset.")
    if data_config.dataset is not None or _is_saved_dataset_dict(directory):
        dataset = load_splits(data_config.dataset or str(directory), data_config.subset)
    if dataset is not None:
        for name, rows in dataset.items():
            if split := _detect_split_name(str(name)):
                sources_by_split.setdefault(split, []).append(InMemoryRecords(str(name), rows, "dataset"))
            else:
                log.warning("The dataset's split %r is not used, because it is not named train, dev or test.", name)
    elif directory is not None:
        sources_by_split = _find_directory_splits(directory)
    for split, configured_paths in (("train", train_path), ("dev", data_config.dev), ("test", data_config.test)):
        if configured_paths is not None:
            names = [configured_paths] if isinstance(configured_paths, str) else list(configured_paths)
            paths = tuple(Path(name).expanduser() for name in names)
            sources_by_split[split] = [FileList(paths)] if split == "train" and len(paths) > 1 else list(paths)
    sources: dict[str, SplitSource] = {}
    for split in ("train", "dev", "test"):
        candidates = sources_by_split.get(split, [])
        names = _build_test_names(candidates) if split == "test" else [split] * len(candidates)
        if len(set(names)) < len(names):
            file_names = ", ".join(map(_get_source_name, candidates))
            hint = " To train on several, list them: 'data.train=[FILE,FILE]'." if split == "train" else ""
            raise SeqtagError(f"There are several {split} files ({file_names}). Name one: data.{split}=FILE.{hint}")
        sources.update(zip(names, candidates, strict=True))
    return sources


def _is_saved_dataset_dict(directory: Path | None) -> bool:
    return directory is not None and (directory / SPLITS_FILE).is_file()


def _find_directory_splits(directory: Path) -> dict[str, list[SplitSource]]:
    if not directory.is_dir():
        hint = " For a file, use data.train=FILE." if directory.exists() else ""
        raise SeqtagError(f"data.dir: {directory} is not a directory.{hint}")
    sources_by_split = _find_brat_splits(directory)
    is_train_split = not sources_by_split and detect_directory_format(directory) is not None
    if is_train_split:
        sources_by_split = {"train": [directory]}
    for path in sorted(directory.iterdir()):
        if path.is_dir():
            is_data = detect_directory_format(path) is not None
        else:
            is_brat = bool(find_annotation_files(path))
            is_data = not (is_train_split or is_brat or is_companion_file(path) or path.name.endswith(("~", ".conf")))
        if is_data and not path.name.startswith(".") and (split := _detect_split_name(path.name)):
            sources_by_split.setdefault(split, []).append(path)
    return sources_by_split


def _find_brat_splits(directory: Path) -> dict[str, list[SplitSource]]:
    """Group brat files by the split in their names. Return nothing if they are documents, such as `blood_test`."""
    files: dict[str | None, list[Path]] = {}
    for path in find_annotation_files(directory):
        files.setdefault(_detect_split_name(path.stem), []).append(path)
    unnamed = files.pop(None, [])
    if unnamed:
        exact_names = [
            path.name
            for split, paths in files.items()
            for path in paths
            if split != "train" and _SPLIT_NAME.fullmatch(path.stem.lower())
        ]
        if exact_names:
            raise SeqtagError(
                f"{directory} has {exact_names[0]}, which names a split, and {unnamed[0].name}, which does not. "
                f"Move each split into its own directory, or set data.train={directory} to train on all of them."
            )
        return {}
    return {str(split): [BratFiles(tuple(paths)) if paths[1:] else paths[0]] for split, paths in files.items()}


def _detect_split_name(name: str) -> str | None:
    matches = list(_SPLIT_NAME.finditer(name.lower()))
    return matches[-1].lastgroup if matches else None


def _build_test_names(sources: list[SplitSource]) -> list[str]:
    """Return `test` for a single test set, and names derived from the file names for several."""
    stems = [re.sub(r"\W+", "_", _get_source_name(source).lower().partition(".")[0]) for source in sources]
    if len(stems) == 1 and stems[0] not in _TED_TESTS:
        return ["test"]
    return [stem if stem.startswith("test") else f"test_{stem}" for stem in stems]


def _get_source_name(source: SplitSource) -> str:
    if isinstance(source, BratFiles | FileList):
        return source.paths[0].name
    return source.name if isinstance(source, InMemoryRecords) else Path(source).name
