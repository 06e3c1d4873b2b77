"""Separation of a sweep's overrides into those of its points and those of the whole sweep."""

from collections.abc import Sequence
from typing import NamedTuple

from hydra.core.override_parser.types import Glob, Override

from seqtag.core.errors import SeqtagError
from seqtag.sweeps.points import get_fixed_overrides, get_swept_keys, is_sweep_setting
from seqtag.training.config.config_files import expand_overrides
from seqtag.training.config.layers import list_choices
from seqtag.training.config.overrides import FileOverride, parse_override
from seqtag.training.config.source import ConfigSource

_PARAMS_PREFIX = "hydra.sweeper.params."


class SweepOverrides(NamedTuple):
    """The overrides that define the points, the overrides under `hydra`, and the unresolved `run_dir`."""

    point_overrides: list[Override]
    hydra_overrides: list[Override]
    run_dir: str | None


def parse_sweep_overrides(arguments: Sequence[str], source: ConfigSource) -> SweepOverrides:
    """Parse the command line of a sweep. Config files that all points share can set `run_dir` and `hydra` too.

    Args:
        arguments: The overrides of the command line. A later one replaces an earlier one with the same key.
        source: The user's config directories and primary config file.
    """
    parsed_overrides = [_expand_glob(parse_override(argument, sweep=True), source) for argument in arguments]
    overrides = {override.key_or_group: override for override in parsed_overrides}
    fixed_overrides = get_fixed_overrides(list(overrides.values()), get_swept_keys(overrides.values()))
    for override in expand_overrides(fixed_overrides, source):
        key = override.key_or_group
        if key.startswith(_PARAMS_PREFIX):
            overrides.pop(key, None)
            sweep = parse_override(f"{key.removeprefix(_PARAMS_PREFIX)}={override.value()}", sweep=True)
            overrides.setdefault(sweep.key_or_group, _expand_glob(sweep, source))
        elif is_sweep_setting(key) and isinstance(override, FileOverride):
            overrides.setdefault(key, override)
    if "resume" in overrides:
        raise SeqtagError("A sweep needs no resume=. Run its command again: it trains only the unfinished points.")
    run_dir = overrides.pop("run_dir").value() if "run_dir" in overrides else None
    return SweepOverrides(
        point_overrides=[override for key, override in overrides.items() if not is_sweep_setting(key)],
        hydra_overrides=[override for key, override in overrides.items() if is_sweep_setting(key)],
        run_dir=None if run_dir is None else str(run_dir),
    )


def _expand_glob(override: Override, source: ConfigSource) -> Override:
    """Replace `glob(...)` by the matching choices, which include registered components."""
    pattern: object = override.value()
    if not isinstance(pattern, Glob):
        return override
    group = override.key_or_group
    choices = [choice for choice in pattern.filter(list_choices(group, source)) if choice != "auto"]
    if not choices:
        raise SeqtagError(f"{override.input_line} matches no choice of the config group {group}.")
    return parse_override(f"{group}=choice({','.join(map(repr, choices))})", sweep=True)
