"""The config that a run directory records, and resuming from it."""

import copy
import shutil
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Override

from seqtag.core.errors import SeqtagError
from seqtag.core.files import write_file_atomically
from seqtag.training.config.composition import BUNDLED_SOURCE, GROUPS, ConfigSource, compose_config, expand_overrides
from seqtag.training.config.overrides import PATH_KEYS
from seqtag.training.fingerprints import LOCATION_KEYS
from seqtag.training.run_directory import CONFIG_FILE, check_directory_unused, lock_directory

PLACEMENT_KEYS = {
    "run_dir",
    "trainer.accelerator",
    "trainer.checkpoint_seconds",
    "trainer.cuda_graphs",
    "trainer.devices",
    "trainer.enable_progress_bar",
}
"""The keys that determine where and how a run executes, but not what it learns."""

# An input may have moved, because it is verified by its content.
_CHANGEABLE_KEYS = {*PLACEMENT_KEYS, "trainer.precision", *chain.from_iterable(LOCATION_KEYS.values())}


def write_config(config: dict[str, Any], run_directory: Path) -> None:
    """Write `config.yaml` with absolute paths, so that the run can be resumed from any working directory.

    Args:
        config: The composed config, in plain types. It is not changed.
        run_directory: Receives the file.
    """
    saved_config = copy.deepcopy(config) | {"run_dir": str(run_directory)}
    for key in PATH_KEYS:
        section, name = _locate_key(saved_config, key)
        if value := section.get(name):
            section[name] = _resolve_paths(value)
    write_file_atomically(
        run_directory / CONFIG_FILE, yaml.safe_dump(saved_config, allow_unicode=True, sort_keys=False)
    )


def resolve_run_config(
    overrides: Sequence[Override], *, has_lists: bool = False, source: ConfigSource = BUNDLED_SOURCE
) -> tuple[dict[str, Any], Path | None]:
    """Return the config in plain types, and the directory of the run that it resumes, if any.

    Args:
        overrides: The parsed command line, which may include `resume`.
        has_lists: Whether data is passed from Python.
        source: The user's config directories and primary config file.
    """
    overrides = expand_overrides(overrides, source)
    values = {override.key_or_group: override.value() for override in overrides}
    config_overrides = [override for override in overrides if override.key_or_group != "resume"]
    if values.get("resume") is None:
        return compose_config(config_overrides, has_lists=has_lists, source=source), None
    resume_path = Path(str(values["resume"])).expanduser()
    run_directory = resume_path.absolute().parent.parent if resume_path.suffix == ".ckpt" else resume_path
    if not (run_directory / CONFIG_FILE).is_file():
        if values.get("run_dir") == values["resume"]:  # One command then both starts the run and resumes it.
            return compose_config(config_overrides, has_lists=has_lists, source=source), None
        raise SeqtagError(
            f"resume: {run_directory} has no {CONFIG_FILE}, so no run began there. Give a run directory; "
            "for a sweep, rerun its command."
        )
    config = _read_saved_config(run_directory) | {"run_dir": str(run_directory)}
    for key, saved_value, new_value in _iterate_changes(config, config_overrides, source):
        # An input can move, but it cannot be added or removed. For the data, the fingerprints check each split.
        is_added_or_removed = key in LOCATION_KEYS and None in (saved_value, new_value)
        if is_added_or_removed or (key not in _CHANGEABLE_KEYS and not key.startswith("logger.")):
            raise SeqtagError(
                f"resume keeps {key}={saved_value} of the run in {run_directory}. Remove {key}={new_value}, "
                "or start a new run from its model with init_from."
            )
        section, name = _locate_key(config, key)
        section[name] = new_value
    return config, run_directory


def copy_run(source_directory: Path, target_directory: Path) -> None:
    """Copy a run directory, unless both paths name the same one.

    Args:
        source_directory: The run, which no process may be training.
        target_directory: Must be absent or empty.
    """
    if source_directory.resolve() != target_directory.resolve():
        check_directory_unused(target_directory)
        with lock_directory(source_directory):
            shutil.copytree(source_directory, target_directory, dirs_exist_ok=True)


def _read_saved_config(run_directory: Path) -> dict[str, Any]:
    path = run_directory / CONFIG_FILE
    try:
        return dict(yaml.safe_load(path.read_text(encoding="utf-8")))
    except (OSError, yaml.YAMLError, TypeError, ValueError) as error:
        raise SeqtagError(f"resume: {path} is not readable: {str(error).splitlines()[0]}") from None


def _iterate_changes(
    config: dict[str, Any], overrides: Sequence[Override], source: ConfigSource
) -> Iterator[tuple[str, Any, Any]]:
    """Yield the key, the saved value and the new value of each override that changes `config`."""
    for override in overrides:
        key = override.key_or_group
        new_value = override.value()
        if key == "logger":
            logger_config = compose_config([override], source=source)["logger"]
            yield from ((f"logger.{name}", None, value) for name, value in logger_config.items())
            continue
        section, name = _locate_key(
            config, f"{key}.{'kind' if key == 'embedder' else 'name'}" if key in GROUPS else key
        )
        saved_value = section.get(name)
        is_same_path = key in PATH_KEYS and _resolve_paths(new_value) == saved_value
        is_implied = (key, new_value) in (("embedder", "auto"), ("head", config.get("model", {}).get("head")))
        if new_value != saved_value and not is_same_path and not is_implied:
            yield key, saved_value, new_value


def _locate_key(config: dict[str, Any], key: str) -> tuple[dict[str, Any], str]:
    """Return the section that holds a dotted key, or an empty one, and the key's last component."""
    *section_names, name = key.split(".")
    section: Any = config
    for section_name in section_names:
        section = section.get(section_name) if isinstance(section, dict) else None
    return section if isinstance(section, dict) else {}, name


def _resolve_paths(value: object) -> str | list[Any]:
    """Return a path, or a list of paths, in absolute form. A hub name is not changed."""
    if isinstance(value, list):
        return list(map(_resolve_paths, value))
    path = Path(str(value)).expanduser()
    return str(path.absolute() if path.exists() else value)
