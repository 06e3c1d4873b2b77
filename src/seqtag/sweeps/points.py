"""The points of a sweep: their expansion from overrides, composition and validation."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, product
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, QuotedString

from seqtag.core.errors import SeqtagError
from seqtag.sweeps.sweep_directory import format_overrides
from seqtag.training.config.composition import MismatchError, compose_config, expand_overrides
from seqtag.training.config.overrides import create_override
from seqtag.training.config.schema import RunConfig
from seqtag.training.config.source import ConfigSource
from seqtag.training.run import check_run

log = logging.getLogger(__name__)

_MAX_POINT_COUNT = 10_000


@dataclass(frozen=True)
class Point:
    """One combination of a sweep's values.

    Attributes:
        overrides: The command line's value for each key, as text.
        config: The resolved config in plain types.
        run_config: The same config as typed objects.
        swept_keys: The keys that have several values in the sweep.
        applied_keys: The keys of the command line and of config files that are applied to this point.
        omitted_keys: The error message for each key that does not apply to this point's model or embedder.
    """

    overrides: dict[str, str]
    config: dict[str, Any]
    run_config: RunConfig
    swept_keys: set[str]
    applied_keys: set[str]
    omitted_keys: dict[str, str]


def compose_point(overrides: Sequence[Override], swept_keys: set[str], source: ConfigSource) -> Point:
    """Compose and validate one point, without the keys that apply only to other points.

    Args:
        overrides: One value per key.
        swept_keys: The keys that have several values in the sweep.
        source: The user's config directories and primary config file.
    """
    applied_overrides = {one.key_or_group: one for one in expand_overrides(overrides, source)}
    for key in filter(is_sweep_setting, list(applied_overrides)):
        if applied_overrides.pop(key).value() is None:
            continue
        shared_overrides = expand_overrides(get_fixed_overrides(overrides, swept_keys), source)
        if key not in {one.key_or_group for one in shared_overrides}:
            raise SeqtagError(f"{key} applies to the whole sweep, so a swept config file cannot set it.")
    omitted_keys: dict[str, str] = {}
    while True:
        try:
            config = compose_config(list(applied_overrides.values()), source=source)
            break
        except MismatchError as error:
            if error.inapplicable_key is None:
                raise
            del applied_overrides[error.inapplicable_key]
            omitted_keys[error.inapplicable_key] = str(error)
    typed_values = {
        one.key_or_group: _format_override_value(one)
        for one in overrides
        if one.key_or_group not in omitted_keys.keys() & swept_keys
    }
    return Point(typed_values, config, check_run(config), swept_keys, set(applied_overrides), omitted_keys)


def is_sweep_setting(key: str) -> bool:
    """Return whether a key configures the whole sweep instead of a point.

    Args:
        key: A dotted key or a config group.
    """
    return key in ("run_dir", "resume") or key.startswith(("hydra.", "hydra/"))


def get_swept_keys(overrides: Iterable[Override]) -> set[str]:
    """Return the keys that have several values.

    Args:
        overrides: The sweep's overrides.
    """
    return {override.key_or_group for override in overrides if override.is_sweep_override()}


def expand_points(overrides: Sequence[Override], source: ConfigSource) -> list[Point]:
    """Return a point for each compatible combination of values. An interval contributes its two bounds.

    Args:
        overrides: The sweep's overrides.
        source: The user's config directories and primary config file.
    """
    value_lists = [_expand_sweep(override) for override in overrides]
    point_count = 1
    for values in value_lists:
        point_count *= len(values)
        if point_count > _MAX_POINT_COUNT:
            raise SeqtagError(f"The sweep has over {_MAX_POINT_COUNT:,} points. Give fewer values.")
    swept_keys = get_swept_keys(overrides)
    points = []
    skipped = []
    for combination in product(*value_lists):
        try:
            points.append(compose_point(combination, swept_keys, source))
        except MismatchError as error:
            varied = [one for one in combination if one.key_or_group in swept_keys - {"seed"}]
            name = format_overrides({one.key_or_group: _format_override_value(one) for one in varied})
            skipped.append((name, str(error)))
    if not points:
        raise SeqtagError(skipped[0][1] if skipped else "The sweep has no points: a range is empty.")
    applied_keys = {key for point in points for key in point.applied_keys}
    for point in points:
        for key, message in point.omitted_keys.items():
            if key not in applied_keys:  # A key that applies to no point is rejected, as in a single run.
                raise SeqtagError(message)
    for name, cause in dict.fromkeys(skipped):
        log.warning("Skipping %s. %s", name, cause)
    return points


def get_fixed_overrides(overrides: Sequence[Override], swept_keys: set[str]) -> list[Override]:
    """Return the assignments that all points share.

    Args:
        overrides: The overrides of the sweep or of one point.
        swept_keys: The keys that have several values in the sweep.
    """
    return [one for one in overrides if one.key_or_group not in swept_keys and not one.is_delete()]


def _format_override_value(override: Override) -> str:
    if override.is_delete():
        return "(removed)"
    value = override.value()
    return value if isinstance(value, str) else override.get_value_string()


def _expand_sweep(override: Override) -> list[Override]:
    if not override.is_sweep_override():
        return [override]
    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        values: Iterable[Any] = (sweep.start, sweep.end)
    else:
        values = islice(override.sweep_iterator(), _MAX_POINT_COUNT + 1)
    return [create_override(override.key_or_group, _unquote_strings(value)) for value in values]


def _unquote_strings(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquote_strings(item) for item in value]
    return value.text if isinstance(value, QuotedString) else value
