"""A cache of the corpora and vectors that runs read. The jobs of a sweep share one."""

import pickle
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar, cast

from seqtag.data.corpus import Corpus, RecordsBySplit, load_corpus
from seqtag.features.static_vectors import StaticVectors
from seqtag.inference.model_directory import read_model_config
from seqtag.models.embedders.config import EmbedderConfig
from seqtag.models.embedders.vector_sources import load_static_vectors
from seqtag.tasks.task import get_task
from seqtag.training.config.schema import RunConfig
from seqtag.training.transfer.distillation import add_soft_labels
from seqtag.training.transfer.teachers import open_teacher

_Resource = TypeVar("_Resource")


@dataclass
class ResourceCache:
    """Loads each resource once.

    Attributes:
        records_by_split: The records that were passed from Python, by split.
        files: The pickle file of each resource that another process loaded.
        loaded: The resources in memory.
        feature_directory: Where the jobs of a sweep share a frozen encoder's states, or "" within one process.
    """

    records_by_split: RecordsBySplit | None = None
    files: dict[Hashable, Path] = field(default_factory=dict)
    loaded: dict[Hashable, Any] = field(default_factory=dict)
    feature_directory: str = ""

    @classmethod
    def from_records(cls, **records_by_split: Iterable[Any] | None) -> "ResourceCache":
        """Return a cache whose corpus takes some splits from Python.

        Args:
            records_by_split: The records of each split, or None to read it from the configured file.
        """
        return cls({split: records for split, records in records_by_split.items() if records is not None})

    def get_corpus(self, config: RunConfig) -> Corpus:
        """Return the annotated data of a run.

        Args:
            config: The run's config.
        """

        def read_corpus() -> Corpus:
            word_tokenizer = None if config.init_from is None else read_model_config(config.init_from)[1].word_tokenizer
            labels = None
            if self._get_sole_teacher(config) is not None:
                teacher = open_teacher(config)
                word_tokenizer = word_tokenizer or teacher.word_tokenizer
                labels = teacher.labels
            return load_corpus(get_task(config.task), config.data, self.records_by_split, word_tokenizer, labels)

        return self.get_or_load(self._get_corpus_key(config), read_corpus)

    def get_distilled_corpus(self, config: RunConfig, cache_directory: Path | None = None) -> Corpus:
        """Return the data of a run, with the soft labels of its teacher if it has one.

        Args:
            config: The run's config.
            cache_directory: Keeps the teacher's predictions for a resumed run. None keeps nothing.
        """
        corpus = self.get_corpus(config)
        if config.teacher is None:
            return corpus
        key = self._get_corpus_key(config), config.teacher
        return self.get_or_load(key, lambda: add_soft_labels(corpus, config, cache_directory, None))

    def copy_with_corpus(self, config: RunConfig, corpus: Corpus) -> "ResourceCache":
        """Return a new cache that holds only a corpus, so that an iterator or a pipe is not read again.

        Args:
            config: The config of the run that uses the new cache.
            corpus: That run's data.
        """
        return ResourceCache(self.records_by_split, loaded={self._get_corpus_key(config): corpus})

    def get_vectors(self, embedder: EmbedderConfig) -> StaticVectors | None:
        """Return the frozen vectors of an embedder, or None if it has none.

        Args:
            embedder: The resolved embedder config.
        """
        return self.get_or_load(embedder, lambda: load_static_vectors(embedder))

    def share_through_files(self, directory: Path) -> "ResourceCache":
        """Move the resources to files, and return a cache for other processes, which load only what they need.

        Args:
            directory: Receives the files, and must outlive those processes.
        """
        files = {key: directory / str(index) for index, key in enumerate(self.loaded)}
        for key, path in files.items():
            with path.open("wb") as file:
                pickle.dump(self.loaded.pop(key), file, protocol=5)
        return ResourceCache(files=files)

    def get_or_load(self, key: Hashable, load_resource: Callable[[], _Resource]) -> _Resource:
        """Return a cached resource, after loading it if necessary.

        Args:
            key: Identifies the resource in all processes.
            load_resource: Returns the resource, which must be picklable.
        """
        if key not in self.loaded and key in self.files:
            with self.files[key].open("rb") as file:
                self.loaded[key] = pickle.load(file)
        elif key not in self.loaded:
            self.loaded[key] = load_resource()
        return cast(_Resource, self.loaded[key])

    def _get_corpus_key(self, config: RunConfig) -> Hashable:
        return config.task, config.data, config.init_from, self._get_sole_teacher(config)

    def _get_sole_teacher(self, config: RunConfig) -> str | None:
        """Return `teacher` if the run has no annotated training data, so that all labels come from that model."""
        has_records = "train" in (self.records_by_split or {})
        return config.teacher if config.data.has_only_text and not has_records else None
