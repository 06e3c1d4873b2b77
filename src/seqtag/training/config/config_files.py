"""Expansion of experiment files, callback files and a user's primary config file into overrides.

Hydra would merge these files with the defaults. As overrides, their values are validated like the command line's,
and no recipe scales them.
"""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Override
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.core.errors import SeqtagError
from seqtag.training.config.layers import COMPONENT_KINDS, GROUPS, LAYER_GROUPS, check_choice, flatten_config
from seqtag.training.config.overrides import ExpandedOverride, FileOverride, create_override, resolve_value
from seqtag.training.config.snapshots import is_snapshot, reduce_snapshot
from seqtag.training.config.source import BUNDLED_SOURCE, ConfigSource

_PACKAGE_HEADER = re.compile(r"\A(?:\s*#.*\n)*?\s*#\s*@package\s+(\S+)")
_DEFAULTS_KEY = re.compile(r"(?:(override|optional)\s+)*([^@\s]+)(?:@(\S+))?")
_INTERNAL_GROUPS = ("sweep", "tuning")


def expand_overrides(overrides: Sequence[Override], source: ConfigSource = BUNDLED_SOURCE) -> list[Override]:
    """Return one override per key, with experiment, callback and primary config files replaced by their values.

    The command line takes precedence over files. A list that is already expanded is returned unchanged.

    Args:
        overrides: The parsed command line, without sweeps.
        source: The config search path and the primary config file.
    """
    if overrides and all(isinstance(override, ExpandedOverride) for override in overrides):
        return list(overrides)
    selections: dict[str, Any] = {}
    assignments: list[Override] = []
    for override in overrides:
        key = override.key_or_group
        value = override.value()
        if isinstance(value, dict) and not override.is_delete():
            assignments += [create_override(*item) for item in flatten_config({key: value})]
        elif _is_file_group(key, value, source):
            selections[key] = None if override.is_delete() else value
        else:
            assignments.append(override)
    expander = _FileExpander(source, dict(selections))
    if (primary_path := source.find_primary_file()) is not None:
        expander.add_file(primary_path, group="", package="")
    # An experiment's values take precedence over those of the other groups, as in a Hydra defaults list.
    for group in sorted(selections, key=lambda group: group == "experiment"):
        expander.add_selection(group, selections[group])
    merged: dict[str, Override] = {}
    for override in [*expander.overrides, *assignments]:
        if not override.is_delete():
            _merge_override(merged, override)
    for override in assignments:
        if override.is_delete():
            _delete_override(merged, override)
    _resolve_input_paths(merged)
    if not merged:  # The result must not be empty, or a second call could not tell that it is expanded.
        merged["run_dir"] = create_override("run_dir", None)
    return [one if isinstance(one, ExpandedOverride) else ExpandedOverride(**vars(one)) for one in merged.values()]


@dataclass
class _FileExpander:
    """Collects the overrides of config files, in the order of their defaults lists.

    Attributes:
        selections: The choices of file groups, which replace those of any defaults list that is read later.
    """

    source: ConfigSource
    selections: dict[str, Any]
    overrides: list[Override] = field(default_factory=list)
    expanded_groups: set[str] = field(default_factory=set)
    open_paths: list[Path] = field(default_factory=list)

    def add_selection(self, group: str, selection: Any, package: str | None = None) -> None:
        """Add the files that are selected from a group, unless the group is already expanded."""
        if group in self.expanded_groups:
            return
        self.expanded_groups.add(group)
        selection = self.selections.get(group, selection)
        for choice in selection if isinstance(selection, list) else [selection]:
            if choice is not None:
                check_choice(group, str(choice), self.source)
                if (path := self.source.find_file(f"{group}/{choice}")) is not None:
                    self.add_file(path, group, package)

    def add_file(self, path: Path, group: str, package: str | None) -> None:
        """Add the defaults list and the values of a file. With no `package`, its header or its group decides."""
        if path in self.open_paths:
            raise SeqtagError(f"{path} includes itself through its defaults list.")
        header, content = _read_file(path)
        if package is None:
            package = header or group.replace("/", ".")
        package = package.removeprefix("_global_").strip(".")
        if package == "experiment":
            raise SeqtagError(f"{path} must start with the line `# @package _global_`.")
        if not package and is_snapshot(content):
            values = reduce_snapshot(content, path, self.source)
            self.overrides += [_create_file_override(*item, path, from_snapshot=True) for item in values.items()]
            return
        defaults = content.pop("defaults", [])
        if not isinstance(defaults, list):
            raise SeqtagError(f"{path}: defaults must be a list.")
        self.open_paths.append(path)
        entries = list(_parse_defaults(defaults, group, path, self.source))
        for entry_group, selection, _ in entries:
            if entry_group is not None and selection is not None:
                self.selections.setdefault(entry_group, selection)
        for entry_group, selection, entry_package in entries:
            if entry_group == "_self_":
                self._add_values({package: content} if package else content, path)
            elif entry_group is None:
                self._add_included_file(selection, entry_package, path)
            elif entry_group.startswith("hydra/") or (
                entry_group in GROUPS and not _is_file_group(entry_group, selection, self.source)
            ):
                self.overrides.append(_create_file_override(entry_group, selection, path))
            elif selection is not None:
                self.add_selection(entry_group, selection, entry_package)
        self.open_paths.pop()

    def _add_values(self, content: Mapping[str, Any], path: Path) -> None:
        for key, value in flatten_config(content):
            if _is_file_group(key, value, self.source) and key not in GROUPS:
                self.add_selection(key, value)
            else:
                key = key.removesuffix(".name") if key in ("encoder.name", "head.name") else key
                self.overrides.append(_create_file_override(key, value, path))

    def _add_included_file(self, name: str, package: str | None, parent_path: Path) -> None:
        group, _, choice = name.rpartition("/")
        if (path := self.source.find_file(name)) is None:
            raise SeqtagError(f"{parent_path}: {name}.yaml in its defaults list was not found.")
        if group in LAYER_GROUPS:
            self.overrides.append(_create_file_override(group, choice, parent_path))
        elif path != CONFIG_DIRECTORY / "config.yaml":  # The base config is always composed.
            self.add_file(path, group, package)


def _is_file_group(key: str, value: Any, source: ConfigSource) -> bool:
    """Return whether `key=value` selects files whose values become overrides."""
    if key in ("encoder", "head"):
        return source.find_file(f"{key}/{value}") is not None
    if key in GROUPS or key in _INTERNAL_GROUPS or "." in key or key.startswith("hydra"):
        return False
    # A directory next to a run's config.yaml is not a group if it has the name of a setting.
    return key not in ("seed", "run_dir", "init_from", "teacher", "resume") and bool(source.list_files(key))


def _read_file(path: Path) -> tuple[str | None, dict[str, Any]]:
    """Return the package that a file's header names, and the file's unresolved content."""
    try:
        header = _PACKAGE_HEADER.match(path.read_text(encoding="utf-8-sig"))
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
    except (OSError, UnicodeError, yaml.YAMLError, OmegaConfBaseException) as error:
        raise SeqtagError(f"Cannot read {path}: {' '.join(str(error).split())}") from None
    if not isinstance(content, dict):
        raise SeqtagError(f"{path} must contain a mapping of keys to values.")
    return (header[1] if header else None), content


def _parse_defaults(
    defaults: list[Any], group: str, path: Path, source: ConfigSource
) -> Iterator[tuple[str | None, Any, str | None]]:
    """Yield the absolute group, the selection and the package of each entry. An included file has no group."""
    for entry in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        key, selection = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, None)
        if not isinstance(key, str) or not (match := _DEFAULTS_KEY.fullmatch(key)):
            raise SeqtagError(f"{path}: {entry!r} is not a valid entry of a defaults list.")
        name = posixpath.join(group, match[2]).lstrip("/")
        if entry == "_self_":
            yield "_self_", None, None
        elif isinstance(entry, str):
            yield None, name, match[3]
        elif match[1] != "optional" or source.find_file(f"{name}/{selection}"):
            yield name, selection, match[3]


def _create_file_override(key: str, value: Any, path: Path, *, from_snapshot: bool = False) -> Override:
    return FileOverride(**vars(create_override(key, value)), file_name=str(path), is_snapshot=from_snapshot)


def _merge_override(merged: dict[str, Override], override: Override) -> None:
    """Add an override. Selecting another component discards the options that files gave the previous one."""
    key = override.key_or_group
    if key in COMPONENT_KINDS and key in merged and merged[key].value() != override.value():
        for option_key, option in list(merged.items()):
            is_file_option = isinstance(option, FileOverride) and option_key.startswith(f"{key}.")
            if is_file_option and option_key != "decoder.threshold":
                del merged[option_key]
    merged[key] = override


def _delete_override(merged: dict[str, Override], deletion: Override) -> None:
    key = deletion.key_or_group
    matching_keys = [other for other in merged if other == key or other.startswith(f"{key}.")]
    if not matching_keys:
        raise SeqtagError(
            f"~{key} would remove a setting that no experiment, config file or callback sets. Give it a value instead."
        )
    if deletion.value() is not None and (key not in merged or merged[key].value() != deletion.value()):
        raise SeqtagError(f"{deletion.input_line} does not match the value of {key}. Write ~{key} instead.")
    for matching_key in matching_keys:
        del merged[matching_key]


def _resolve_input_paths(merged: dict[str, Override]) -> None:
    """Resolve the paths that are read before composition. They can refer to the other overrides."""
    for key in merged.keys() & {"init_from", "resume"}:
        context: dict[str, Any] = {}
        for other_key, override in merged.items():
            section, _, name = other_key.partition(".")
            if not name and section not in GROUPS:
                context.setdefault(section, override.value())
            elif name and isinstance(context.setdefault(section, {}), dict):
                context[section][name] = override.value()
        merged[key] = create_override(key, resolve_value(key, merged[key].value(), context))
