"""A fingerprint of each input of a run, so that results from different inputs are never mixed."""

import json
import logging
from collections.abc import Collection, Mapping
from pathlib import Path

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.core.files import compute_checksum, write_file_atomically
from seqtag.features.hub import get_model_fingerprint
from seqtag.features.saved_files import read_json, report_read_errors
from seqtag.inference.model_directory import find_model_directory
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning.checkpoints import LAST_FILE
from seqtag.training.model_factory import resolve_embedder_config
from seqtag.training.resource_cache import ResourceCache
from seqtag.training.run_directory import METRICS_FILE, hash_model_directory
from seqtag.training.transfer.teachers import open_teacher

log = logging.getLogger(__name__)

INPUTS_FILE = "inputs.json"

LOCATION_KEYS = {
    "data": ("data.dir", "data.dataset", "data.train", "data.dev", "data.test", "data.unlabelled"),
    "embedder.path": ("embedder.path",),
    "embedder.name": ("embedder.name", "embedder.revision"),
    "model.char_vectors": ("model.char_vectors",),
    "teacher": ("teacher",),
    "init_from": ("init_from",),
}
"""The config keys that locate each input. They may change, because an input is identified by its content."""


class _InputRecord(msgspec.Struct):
    """The content of `inputs.json`. `has_lists` says that data came from Python."""

    fingerprints: dict[str, str]
    has_lists: bool


def get_input_name(key: str) -> str:
    """Return the key in `LOCATION_KEYS` to which a fingerprint belongs.

    Args:
        key: A key of `compute_fingerprints`. The data has one per split.
    """
    return "data" if key.startswith("data.") else key


def compute_fingerprints(
    config: RunConfig, resources: ResourceCache, skipped_inputs: Collection[str] = ()
) -> dict[str, str]:
    """Return the fingerprint of each input, by the config key.

    Args:
        config: The run's config.
        resources: Caches the corpus.
        skipped_inputs: Keys of `LOCATION_KEYS` that are not read.
    """
    fingerprints: dict[str, str] = {}
    if "data" not in skipped_inputs:
        splits = resources.get_corpus(config).split_fingerprints
        fingerprints |= {f"data.{split}": digest for split, digest in splits.items()}
    for key, path in _get_input_paths(config).items():
        if key in skipped_inputs:
            continue
        if key == "embedder.name":
            # Only a finished run skips the data, and its config has the resolved name and revision.
            embedder = (
                config.embedder
                if "data" in skipped_inputs
                else resolve_embedder_config(config, resources.get_corpus(config))
            )
            name = get_embedder_traits(embedder).input_paths[key]
            fingerprints[key] = get_model_fingerprint(name, msgspec.structs.asdict(embedder)["revision"])
        elif key == "teacher":
            fingerprints[key] = open_teacher(config).compute_fingerprint()
        elif key == "init_from":
            fingerprints[key] = hash_model_directory(find_model_directory(path))
        else:
            fingerprints[key] = _hash_file(Path(path).expanduser())
    return fingerprints


def write_fingerprints(run_directory: Path, config: RunConfig, resources: ResourceCache) -> None:
    """Record the fingerprints of a run's inputs.

    Args:
        run_directory: Receives `inputs.json`.
        config: The run's config.
        resources: Caches the corpus.
    """
    record = _InputRecord(compute_fingerprints(config, resources), bool(resources.records_by_split))
    write_file_atomically(run_directory / INPUTS_FILE, json.dumps(msgspec.to_builtins(record), indent=2) + "\n")


def check_fingerprints(run_directory: Path, config: RunConfig, resources: ResourceCache) -> None:
    """Raise if an input has changed, so that a run is neither resumed nor reported on other inputs.

    Args:
        run_directory: The run. With no checkpoint and no scores, it does not depend on its inputs yet.
        config: The run's config, with the current locations of its inputs.
        resources: Caches the corpus.
    """
    is_finished = (run_directory / METRICS_FILE).is_file()
    if not is_finished and not (run_directory / LAST_FILE).is_file():
        return
    if not (run_directory / INPUTS_FILE).is_file():
        raise SeqtagError(
            f"The run in {run_directory} has no {INPUTS_FILE}, so its inputs cannot be verified. "
            "Start a new run in another run_dir; any scores of this one are in its report.txt."
        )
    record = read_json(run_directory / INPUTS_FILE, _InputRecord)
    skipped_inputs = _find_missing_inputs(config) if is_finished else set()
    if is_finished and record.has_lists and not resources.records_by_split:
        skipped_inputs.add("data")
    if skipped_inputs:
        log.warning(
            "These inputs of the finished run are absent, and not verified: %s.", ", ".join(sorted(skipped_inputs))
        )
    expected = {key: value for key, value in record.fingerprints.items() if get_input_name(key) not in skipped_inputs}
    if changed_keys := find_changed_inputs(expected, compute_fingerprints(config, resources, skipped_inputs)):
        kind = "data" if all(get_input_name(key) == "data" for key in changed_keys) else "inputs"
        raise SeqtagError(
            f"The run in {run_directory} began on other {kind}: {describe_inputs(changed_keys, config)} changed. "
            "Pass the same files or Python lists, or start a new run in another run_dir."
        )


def find_changed_inputs(expected: Mapping[str, str], actual: Mapping[str, str]) -> list[str]:
    """Return the keys whose fingerprints differ, or that only one side has.

    Args:
        expected: The recorded fingerprints.
        actual: The current fingerprints.
    """
    return [key for key in {**expected, **actual} if expected.get(key) != actual.get(key)]


def describe_inputs(keys: Collection[str], config: RunConfig) -> str:
    """List inputs for an error message, with their locations.

    Args:
        keys: Keys of `compute_fingerprints`.
        config: The run's config.
    """
    locations = _get_input_paths(config)
    for split in ("train", "dev", "test", "unlabelled"):
        locations[f"data.{split}"] = getattr(config.data, split) or config.data.dir or ""
    return ", ".join(f"{key} ({locations[key]})" if locations.get(key) else key for key in keys)


def _get_input_paths(config: RunConfig) -> dict[str, str]:
    """Return the location of each input other than the data. An `init_from` model holds its own vectors."""
    paths = {"teacher": config.teacher, "init_from": config.init_from}
    if config.init_from is None:
        paths["model.char_vectors"] = config.model.char_vectors
        paths |= get_embedder_traits(config.embedder).input_paths
    return {key: path for key, path in paths.items() if path is not None}


def _find_missing_inputs(config: RunConfig) -> set[str]:
    """Return the inputs that were deleted. `config.yaml` has absolute paths, unlike names on a hub."""
    locations = list(_get_input_paths(config).items())
    for key in LOCATION_KEYS["data"]:
        value = getattr(config.data, key.removeprefix("data.")) or ()
        locations += [("data", path) for path in ([value] if isinstance(value, str) else value)]
    missing = {name for name, path in locations if Path(path).is_absolute() and not Path(path).exists()}
    if "init_from" in missing or ("teacher" in missing and config.data.has_only_text):
        missing.add("data")  # That model's tokenizer reads it.
    return missing


def _hash_file(path: Path) -> str:
    with report_read_errors(path):
        return compute_checksum(path)
