"""The reader options of a command or a Python call, which select the columns, format and encoding of annotations."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import yaml

from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.data.config import ColumnConfig, TaskConfig
from seqtag.data.formats.protocol import Annotations
from seqtag.tasks.task import Task, get_task


def load_task(name: str | None) -> Task | None:
    """Return the bundled task with this name, or None if `name` is None.

    Args:
        name: The value of `--task`.
    """
    if name is None:
        return None
    paths = {path.stem: path for path in (CONFIG_DIRECTORY / "task").glob("*.yaml")}
    if name not in paths:
        raise SeqtagError(f"There is no task {name!r}. {suggest_choice(name, paths)}")
    return get_task(msgspec.convert(yaml.safe_load(paths[name].read_bytes())["task"], TaskConfig))


def format_flag(name: str) -> str:
    """Return the command-line spelling of an option, such as `--tag-column`.

    Args:
        name: The option's Python name, such as `tag_column`.
    """
    return f"--{name.replace('_', '-')}"


def build_column_config(options: Mapping[str, Any], trained_config: ColumnConfig | None = None) -> ColumnConfig:
    """Return the column config that the reader options describe.

    Args:
        options: Values by `ColumnConfig` field name. None means unset, and keys that are not fields are skipped.
        trained_config: The config of a model's training data, which supplies the unset values. Its format and
            encoding are not inherited, because they belong to the training file.
    """
    defaults = msgspec.structs.asdict(trained_config or ColumnConfig()) | {"encoding": None, "format": None}
    try:
        return msgspec.convert(defaults | _select_reader_options(options), ColumnConfig)
    except msgspec.ValidationError as error:
        raise SeqtagError(f"A reader option has the wrong type: {str(error).replace('$.', '')}.") from None


def check_options_used(
    options: Mapping[str, Any], sources: Sequence[Annotations], format_option: Callable[[str], str] = format_flag
) -> None:
    """Raise `SeqtagError` for a reader option that had no effect on any of `sources`.

    Args:
        options: Values by `ColumnConfig` field name, as for `build_column_config`.
        sources: Everything that was read with those options.
        format_option: Maps a field name to the spelling that the error message uses.
    """
    for name, value in _select_reader_options(options).items():
        if all(name in source.ignored_options for source in sources):
            source = sources[0]
            advice = "Give the name of a key." if isinstance(value, int) and source.format != "brat" else "Remove it."
            raise SeqtagError(
                f"{format_option(name)} has no effect on {source.source} ({source.format}, {source.scheme}). {advice}"
            )


def _select_reader_options(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: options[name] for name in ColumnConfig.__struct_fields__ if options.get(name) is not None}
