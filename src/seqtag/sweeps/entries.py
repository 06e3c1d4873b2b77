"""The identity of a sweep's points: their entries, their run numbers, and the detection of changed inputs."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock
from msgspec.structs import replace

from seqtag.core.errors import SeqtagError
from seqtag.data.corpus import Corpus
from seqtag.features.hub import get_model_file
from seqtag.models.config import DEFAULT_ENCODER
from seqtag.models.embedders.config import EmbedderConfig, get_embedder_traits
from seqtag.sweeps.points import Point
from seqtag.sweeps.sweep_directory import Entry, read_entries, write_entries
from seqtag.training.config.schema import RunConfig
from seqtag.training.fingerprints import (
    LOCATION_KEYS,
    compute_fingerprints,
    describe_inputs,
    find_changed_inputs,
    get_input_name,
)
from seqtag.training.model_factory import resolve_embedder_config
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.resuming import PLACEMENT_KEYS
from seqtag.training.transfer.distillation import check_teacher

# A digest omits these sections at their defaults, so that it also identifies a config that does not have them.
_OPTIONAL_SECTIONS = {"encoder": {"name": DEFAULT_ENCODER.name}, "head": None, "callbacks": {}}


def build_entry(point: Point, cache: ResourceCache) -> Entry:
    """Return the entry that identifies a point. This reads, and therefore validates, its data and vectors.

    Args:
        point: A composed point.
        cache: Caches the corpus and the vectors for the jobs.
    """
    run_config = point.run_config
    corpus = cache.get_corpus(run_config)
    check_teacher(run_config, corpus)
    embedder = resolve_embedder_config(run_config, corpus)
    if run_config.init_from is None:
        cache.get_vectors(embedder)
        traits = get_embedder_traits(embedder)
        if "embedder.name" in traits.input_paths and not traits.has_pretrained_vectors:
            get_model_file(traits.input_paths["embedder.name"], "config.json", getattr(embedder, "revision", None))
    identity = {
        key: copy(value)
        for key, value in point.config.items()
        if _is_identifying(point, key) and (key, value) not in _OPTIONAL_SECTIONS.items()
    }
    identity["trainer"] = {
        key: value for key, value in identity["trainer"].items() if _is_identifying(point, f"trainer.{key}")
    }
    if run_config.data.fold is None:  # A digest then also identifies a config that does not have these keys.
        identity["data"] = {key: value for key, value in identity["data"].items() if key not in ("fold", "fold_count")}
    locations = {}
    for key in chain.from_iterable(LOCATION_KEYS.values()):
        section, _, name = key.rpartition(".")
        if (location := (identity[section] if section else identity).pop(name, None)) is not None:
            locations[key] = location
    fingerprints = compute_fingerprints(run_config, cache)
    data_digest, held_out_digest = _compute_data_digests(run_config, corpus, fingerprints)
    return Entry(
        overrides={key: value for key, value in point.overrides.items() if _is_identifying(point, key)},
        settings=compute_digest(identity),
        training=compute_digest([identity | {"decoder": None}, fingerprints]),
        data=data_digest,
        held_out=held_out_digest,
        locations=locations,
        fingerprints=fingerprints,
        sources={key: _compute_source_digest(point, key, embedder, locations) for key in fingerprints},
        fold=run_config.data.fold,
    )


def _compute_data_digests(config: RunConfig, corpus: Corpus, fingerprints: Mapping[str, str]) -> tuple[str, str]:
    """Return `Entry.data` and `Entry.held_out`."""
    data = config.data
    if data.fold is not None:
        held_out = [config.task.name, corpus.unsplit_fingerprint, data.fold_count, data.holdout]
        return compute_digest([held_out, fingerprints.get("data.unlabelled")]), compute_digest(held_out)
    held_out = [config.task.name, corpus.held_out_fingerprint]
    # In these cases dev is empty until the run has held it out, so its source identifies it.
    if corpus.dev_name == "agreement":
        held_out += [fingerprints["teacher"], fingerprints["data.unlabelled"], data.holdout]
    elif corpus.dev_name == "train":
        held_out.append(fingerprints["data.train"])
    return compute_digest(corpus.split_fingerprints), compute_digest(held_out)


def compute_digest(value: Mapping[str, Any] | Sequence[Any]) -> str:
    """Return a short hash that does not depend on the order of keys.

    Args:
        value: A JSON-serializable value.
    """
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]


def register_points(sweep_directory: Path, points: Iterable[tuple[Point, Entry]]) -> list[int]:
    """Return the number of each point in a sweep. A new point takes the next number.

    Args:
        sweep_directory: The sweep's directory.
        points: Each point with its entry.

    Raises:
        SeqtagError: An input of a point has changed since a previous point read it.
    """
    with FileLock(sweep_directory / ".lock-points"):
        entries = read_entries(sweep_directory)
        points = list(points)
        check_points(entries, points, sweep_directory)
        previous_entries = list(
            {compute_digest([entry.locations, entry.fingerprints]): entry for entry in entries}.values()
        )
        numbers = {compute_digest([entry.settings, entry.locations]): number for number, entry in enumerate(entries)}
        point_numbers = []
        for point, entry in points:
            entry = _restore_locations(entry, previous_entries, point.swept_keys)
            number = numbers.setdefault(compute_digest([entry.settings, entry.locations]), len(entries))
            if number == len(entries):
                entries.append(entry)
            check_point_inputs(sweep_directory, point, entries[number].fingerprints, entry.fingerprints)
            point_numbers.append(number)
        write_entries(sweep_directory, entries)
    return point_numbers


def check_points(entries: Sequence[Entry], points: Iterable[tuple[Point, Entry]], sweep_directory: Path) -> None:
    """Reject points that would read different content than previous points did from the same source.

    Args:
        entries: The entries that the sweep has.
        points: Each point to add, with its entry.
        sweep_directory: The sweep's directory.
    """
    if not all(entry.fingerprints for entry in entries):
        raise SeqtagError(f"The sweep in {sweep_directory} has no fingerprints of its inputs. Choose another run_dir.")
    recorded = {(key, source): entry.fingerprints[key] for entry in entries for key, source in entry.sources.items()}
    for point, entry in points:
        expected = {key: recorded.get((key, entry.sources[key]), value) for key, value in entry.fingerprints.items()}
        check_point_inputs(sweep_directory, point, expected, entry.fingerprints)


def check_point_inputs(
    sweep_directory: Path, point: Point, expected: Mapping[str, str], actual: Mapping[str, str]
) -> None:
    """Reject a point whose inputs have changed.

    Args:
        sweep_directory: The sweep's directory.
        point: The point to add or to run.
        expected: The fingerprints that the sweep recorded.
        actual: The current fingerprints.
    """
    if changed_keys := find_changed_inputs(expected, actual):
        subject = "The data" if all(get_input_name(key) == "data" for key in changed_keys) else "An input"
        raise SeqtagError(
            f"{subject} has changed since the sweep in {sweep_directory} began: "
            f"{describe_inputs(changed_keys, point.run_config)}. Restore it, or choose another run_dir."
        )


def _restore_locations(entry: Entry, previous_entries: Sequence[Entry], swept_keys: set[str]) -> Entry:
    """Give each moved but equal input the location that the sweep recorded, so that its points keep their rows."""
    for name, keys in LOCATION_KEYS.items():
        fingerprints = _select_fingerprints(entry, name)
        matches = [other for other in previous_entries if _select_fingerprints(other, name) == fingerprints]
        is_known = any(all(other.locations.get(key) == entry.locations.get(key) for key in keys) for other in matches)
        if matches and not is_known and swept_keys.isdisjoint(keys):
            entry = replace(
                entry,
                locations=_replace_keys(entry.locations, matches[0].locations, keys),
                overrides=_replace_keys(entry.overrides, matches[0].overrides, keys),
            )
    return entry


def _select_fingerprints(entry: Entry, input_name: str) -> dict[str, str]:
    return {key: value for key, value in entry.fingerprints.items() if get_input_name(key) == input_name}


def _replace_keys(target: Mapping[str, Any], source: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    other_values = {key: value for key, value in target.items() if key not in keys}
    return other_values | {key: source[key] for key in keys if key in source}


def _compute_source_digest(point: Point, key: str, embedder: EmbedderConfig, locations: Mapping[str, Any]) -> str:
    """Return a digest of the settings that read the input `key`. Equal digests require equal fingerprints."""
    if key == "embedder.name":
        return compute_digest([getattr(embedder, "name", None), locations.get("embedder.revision")])
    if get_input_name(key) != "data":
        return compute_digest([locations[key]])
    unrelated_splits = {"test", "unlabelled"} - {key.removeprefix("data.")}
    data = {name: value for name, value in point.config["data"].items() if name not in unrelated_splits}
    return compute_digest([point.config["task"], data, point.config["init_from"]])


def _is_identifying(point: Point, key: str) -> bool:
    """Return whether a key identifies a point. A finished point is reused with other devices or another logger."""
    return key in point.swept_keys or (key not in PLACEMENT_KEYS and key.partition(".")[0] != "logger")
