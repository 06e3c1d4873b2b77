"""Parsing of overrides by Hydra's parser, after quoting the paths and names that its grammar would reject."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, OverrideType, Quote, QuotedString, ValueType
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from seqtag.core.errors import SeqtagError

PATH_KEYS = {
    "run_dir",
    "data.dir",
    "data.train",
    "data.dev",
    "data.test",
    "data.unlabelled",
    "embedder.path",
    "embedder.name",
    "data.dataset",
    "init_from",
    "teacher",
    "resume",
    "model.char_vectors",
}
_STRING_KEYS = {*PATH_KEYS, "data.unknown_tag", "data.subset", "data.tag_names", "embedder.revision"}
_COLUMN_KEYS = {"data.token_column", "data.tag_column", "data.feature_columns"}
_LIST_ONLY_KEYS = {"data.tag_names", "data.feature_columns"}
_LIST_KEYS = {*_LIST_ONLY_KEYS, "data.train", "data.test", "data.unlabelled"}
_UNSWEPT_KEYS = {"run_dir", "resume"}

_SWEEP_CALL = re.compile(r"(choice|glob|int|interval|range|shuffle|sort|tag)\((.*)\)", re.DOTALL)
_QUOTED_STRING = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
# A comma inside quotes, brackets, braces or parentheses does not separate items.
_ITEM = re.compile(rf"(?:^|,)(\s*(?:{_QUOTED_STRING})\s*(?=,|$)|(?:\[[^\]]*\]|\{{[^}}]*\}}|\([^)]*\)|[^,])*)")


@dataclass
class ExpandedOverride(Override):
    """An override in a list that already includes the values of all config files."""


@dataclass
class FileOverride(ExpandedOverride):
    """An override that a config file supplies.

    Attributes:
        file_name: The path of that file, for error messages.
        is_snapshot: Whether the file is a complete resolved config, such as the `config.yaml` of a run.
    """

    file_name: str = ""
    is_snapshot: bool = False


def parse_override(text: str, *, sweep: bool = False) -> Override:
    """Parse one override.

    Args:
        text: `KEY=VALUE`, `+KEY=VALUE`, `++KEY=VALUE` or `~KEY`. A path needs no quotes.
        sweep: Whether several values are allowed, as with `-m`.
    """
    prefixed_key, separator, value = text.partition("=")
    key = prefixed_key.lstrip("+~")
    if not separator and not text.startswith("~"):
        raise SeqtagError(f"{text!r} is not a setting. Write key=value, as in task=ner or data.dir=DIRECTORY.")
    if separator and key in PATH_KEYS and not value:
        raise SeqtagError(f"{prefixed_key} is empty. Give it a path, or remove it.")
    try:
        quoted_text = f"{prefixed_key}={_quote_value(key, value, sweep)}" if separator else text
        override = OverridesParser.create().parse_override(quoted_text)
    except HydraException as error:
        raise SeqtagError(f"Cannot parse {text!r}: {str(error).splitlines()[0]}. Quote the value.") from None
    if override.package is not None:
        raise SeqtagError(f"{text!r} changes the package of a config group, which is fixed. Remove the @ part.")
    if override.is_sweep_override():
        if not sweep:
            raise SeqtagError(f"{text!r} lists several values. Add -m to the command to sweep over them.")
    elif key in PATH_KEYS and not override.is_delete():
        return create_override(key, override.value())
    return override


def create_override(key: str, value: Any) -> Override:
    """Return the override that assigns a Python value.

    Args:
        key: The dotted key or the config group.
        value: A scalar, list or dictionary. In a path, interpolations that refer to no other key are resolved.
    """
    if key in PATH_KEYS:
        with suppress(SeqtagError):  # Composition resolves the others, or reports them.
            value = resolve_value(key, value, {})
    override = Override(OverrideType.CHANGE, key, ValueType.ELEMENT, value)
    override.input_line = f"{key}={override.get_value_element_as_str()}"
    return override


def resolve_value(key: str, value: Any, context: Mapping[str, Any]) -> Any:
    """Return a value with its interpolations resolved.

    Args:
        key: The key of the value.
        value: A scalar or a list.
        context: The nested config that interpolations can refer to.
    """
    if "${" not in str(value):
        return value
    try:
        config = OmegaConf.create(dict(context))
        OmegaConf.update(config, key, escape_existing_paths(value))
        resolved = OmegaConf.select(config, key, throw_on_missing=True)
        return OmegaConf.to_container(resolved, resolve=True) if OmegaConf.is_config(resolved) else resolved
    except OmegaConfBaseException as error:
        raise SeqtagError(describe_omegaconf_error(error, key)) from None


def describe_omegaconf_error(error: OmegaConfBaseException, key: str) -> str:
    """Return a one-line message for a missing value or a failed interpolation.

    Args:
        error: The exception that OmegaConf raised.
        key: The key that was being resolved.
    """
    if isinstance(error, MissingMandatoryValue):
        return f"{key} is needed. Add {key}=..."
    if match := re.search(r"Environment variable '(.*?)' not found", str(error)):
        return f"{key} needs the environment variable {match[1]}. Set it, or add {key}=..."
    return f"{key}: {str(error).splitlines()[0]}"


def escape_existing_paths(value: Any) -> Any:
    """Escape `${` in the name of an existing file, which OmegaConf would read as an interpolation.

    Args:
        value: A scalar or a list.
    """
    if isinstance(value, list):
        return [escape_existing_paths(item) for item in value]
    if isinstance(value, str) and "${" in value and _is_existing_path(value):
        return value.replace("${", r"\${")
    return value


def _quote_value(key: str, value: str, sweep: bool) -> str:
    """Quote each literal in `value`, and keep the list and sweep syntax around the literals."""
    is_string = key in _STRING_KEYS
    if not is_string and key not in _COLUMN_KEYS and (value.isascii() or value.startswith("{")):
        return value
    if key in PATH_KEYS and _is_existing_path(value) and value != "null":
        return _quote_string(value)
    call = _SWEEP_CALL.fullmatch(value)
    if key in _LIST_ONLY_KEYS and not call and not value.startswith("["):
        return _quote_item(key, value if value == "null" or _is_quoted(value) else f"[{value}]")
    if is_string and (not sweep or key in _UNSWEPT_KEYS):
        return _quote_item(key, value)
    if call is None:
        return ",".join(_quote_item(key, item) for item in _split_items(value))
    if call[1] == "choice":
        return f"choice({','.join(_quote_item(key, item.strip()) for item in _split_items(call[2]))})"
    return value


def _quote_item(key: str, item: str) -> str:
    accepts_list = key in _LIST_KEYS or key not in _STRING_KEYS
    if accepts_list and item.startswith("[") and item.endswith("]") and not _is_existing_path(item):
        elements = [element.strip() for element in _split_items(item[1:-1])]
        return f"[{','.join(_quote_scalar(key, element) for element in elements if element)}]"
    return _quote_scalar(key, item)


def _quote_scalar(key: str, text: str) -> str:
    is_integer = key not in _STRING_KEYS and re.fullmatch(r"-?[0-9]+", text.strip())
    return text if text == "null" or is_integer or _is_quoted(text) else _quote_string(text)


def _split_items(text: str) -> list[str]:
    return _ITEM.findall(text)


def _is_quoted(text: str) -> bool:
    return bool(re.fullmatch(_QUOTED_STRING, text)) and not _is_existing_path(text)


def _is_existing_path(text: str) -> bool:
    # Unlike pathlib, these functions do not raise for an unknown user or an overlong name.
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111


def _quote_string(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()
