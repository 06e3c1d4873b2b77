"""Composition of overrides and config files into one resolved, validated config."""

import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pytorch_lightning import Trainer

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.data.config import TaskConfig
from seqtag.tasks.task import get_task
from seqtag.training.config.applicability import NEUTRAL_VALUES, find_inapplicable_keys, has_dev_split
from seqtag.training.config.config_files import expand_overrides
from seqtag.training.config.inheritance import get_inherited_settings
from seqtag.training.config.layers import COMPONENT_KINDS, GROUPS, NAME_KEYS, compose_layers, flatten_config
from seqtag.training.config.overrides import FileOverride, describe_omegaconf_error, escape_existing_paths
from seqtag.training.config.source import BUNDLED_SOURCE, ConfigSource
from seqtag.training.config.validation import MismatchError, check_config, convert_config, get_user_component

__all__ = [
    "BUNDLED_SOURCE",
    "GROUPS",
    "ConfigSource",
    "MismatchError",
    "check_config",
    "compose_config",
    "expand_overrides",
]

_DATA_KEYS = ("data.dir", "data.train", "data.dev", "data.test", "data.dataset")
# With one of these, embedder=auto selects subword, because it has no effect on contextual.
_SUBWORD_KEYS = {"embedder.dim", "embedder.frozen", "model.word_dropout", "trainer.word_prediction"}
_GROUP_DETERMINED_KEYS = {*NAME_KEYS.values(), "model.head", "task.kind", "task.sample"}
_RESERVED_TRAINER_ARGUMENTS = {
    "logger",
    "limit_val_batches",
    "barebones",
    "callbacks",
    "default_root_dir",
    "enable_checkpointing",
    "strategy",
    "num_nodes",
    "plugins",
    "fast_dev_run",
    "overfit_batches",
    "use_distributed_sampler",
}
_LIGHTNING_KEYS = {
    f"trainer.{name}" for name in inspect.signature(Trainer).parameters.keys() - _RESERVED_TRAINER_ARGUMENTS
}


def compose_config(
    overrides: Sequence[Override], *, has_lists: bool = False, source: ConfigSource = BUNDLED_SOURCE
) -> dict[str, Any]:
    """Return the resolved config in plain types, as `--cfg job` prints it. `check_config` converts it to objects.

    Args:
        overrides: The parsed command line, without sweeps.
        has_lists: Whether data is passed from Python, which `embedder=auto` treats like a data path.
        source: The user's config directories and primary config file.

    Raises:
        SeqtagError: A key is unknown, or its value is invalid or would have no effect.
    """
    overrides = expand_overrides(overrides, source)
    choices = {one.key_or_group: str(one.value()) for one in overrides if one.key_or_group in GROUPS}
    if choices.get("head") == "None":
        del choices["head"]  # head=null selects the model's built-in head.
    value_overrides = {one.key_or_group: one for one in overrides if one.key_or_group not in GROUPS}
    user_values = {key: override.value() for key, override in value_overrides.items()}
    inherited_values: dict[str, Any] = {}
    absent_groups: list[str] = []
    if user_values.get("init_from") is not None:
        choices, inherited_values = get_inherited_settings(str(user_values["init_from"]), choices, user_values)
        # A model trained from a user's group files is fully described by its inherited values.
        absent_groups = [group for group in ("task", "model") if not source.find_file(f"{group}/{choices[group]}")]
        choices = {group: choice for group, choice in choices.items() if group not in absent_groups}
    config = compose_layers(choices, source)
    if config.embedder.kind == "auto":
        embedder_name = _choose_embedder(config, user_values, has_lists)
        config = compose_layers({**choices, "embedder": embedder_name}, source)
    unresolved_config: Any = OmegaConf.to_container(config)
    for override in value_overrides.values():
        _check_key(override, unresolved_config, source)
    default_values = {key: OmegaConf.select(config, key, throw_on_resolution_failure=False) for key in user_values}
    if "embedder.path" in inherited_values:
        config.embedder.path = ""  # The model directory contains the vectors.
    resolved_config = _resolve_config(config, user_values)
    for key, value in inherited_values.items():
        section, name = key.split(".")
        if key not in user_values and (
            name in resolved_config[section] or section != "model" or section in absent_groups
        ):
            resolved_config[section][name] = value
    _check_effects(resolved_config, value_overrides, default_values | inherited_values)
    return resolved_config


def _choose_embedder(config: DictConfig, user_values: Mapping[str, Any], has_lists: bool) -> str:
    """Return the embedder that `embedder=auto` selects."""
    unresolved_config: Any = OmegaConf.to_container(config)
    try:
        task = get_task(msgspec.convert(unresolved_config["task"], TaskConfig))
    except msgspec.ValidationError as error:
        raise SeqtagError(f"task has a wrong value. {error}.") from None
    if task.is_numeric:
        return "numbers"
    values = {**dict(flatten_config(unresolved_config)), **user_values}
    has_text = bool(values["teacher"] and values["data.unlabelled"])
    has_data = has_lists or has_text or any(values[key] is not None for key in _DATA_KEYS)
    if config.recipe.embedder or not has_data:
        return str(config.recipe.embedder or "scratch")
    return "subword" if _SUBWORD_KEYS.intersection(user_values) else str(config.recipe.pretrained_embedder)


def _resolve_config(config: DictConfig, user_values: Mapping[str, Any]) -> dict[str, Any]:
    try:
        for key, value in user_values.items():
            OmegaConf.update(config, key, escape_existing_paths(value), merge=False)
        resolved_config: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except OmegaConfBaseException as error:
        raise SeqtagError(describe_omegaconf_error(error, str(error.full_key))) from None
    return dict(resolved_config)


def _check_effects(config: dict[str, Any], overrides: Mapping[str, Override], defaults: Mapping[str, Any]) -> None:
    """Reject a user's value that would be ignored, and disable each default switch that cannot apply."""
    run_config = convert_config(config)
    inapplicable_keys = find_inapplicable_keys(run_config)
    is_model_labelled = run_config.teacher is not None and run_config.data.has_only_text
    if "data.holdout" in overrides and not is_model_labelled and has_dev_split(run_config.data):
        inapplicable_keys["data.holdout"] = "training data with no dev split"
    for key, condition in inapplicable_keys.items():
        section, name = key.split(".")
        value = overrides[key].value() if key in overrides else None
        is_disabled = not value or value == "none"
        if not is_disabled and (key in NEUTRAL_VALUES or value != defaults[key]):
            value = "true" if value is True else value
            message = f"{key}={value} has no effect here: it needs {condition}. {_describe_removal(overrides[key])}"
            raise MismatchError(message, key)
        if key in NEUTRAL_VALUES:
            config[section][name] = NEUTRAL_VALUES[key]


def _check_key(override: Override, config: Mapping[str, Any], source: ConfigSource) -> None:
    """Reject a key that the composed config does not have, with or without `+`."""
    key = override.key_or_group
    group, _, name = key.partition(".")
    config_keys = {*dict(flatten_config(config)), "resume", "experiment", "callbacks", *GROUPS, *_LIGHTNING_KEYS}
    known_keys = {other for other in config_keys - _GROUP_DETERMINED_KEYS if not other.startswith("recipe.")}
    if key in known_keys or group == "logger" or (group == "callbacks" and "." in name):
        return
    is_snapshot = isinstance(override, FileOverride) and override.is_snapshot
    location = f" in {override.file_name}" if isinstance(override, FileOverride) else ""
    if re.match(r"hydra[./]", key):
        raise SeqtagError(
            f"{key}{location} is a setting of a whole sweep. Add -m to the command; run_dir names a run's directory."
        )
    if key in _GROUP_DETERMINED_KEYS or group == "recipe":
        if is_snapshot:
            return
        raise SeqtagError(f"{key}{location} is determined by the choice of {group}. Write {group}=NAME instead.")
    if (component := get_user_component(config, group)) is not None:
        component_name, option_names = component
        if name.partition(".")[0] in option_names:
            return
        hint = suggest_choice(key, [f"{group}.{option}" for option in option_names]) if option_names else "It has none."
        raise MismatchError(f"{key}{location} is not an option of {group}={component_name}. {hint}", key)
    if owners := _find_key_owners(key, source):
        if is_snapshot and group == "model":
            return  # The model's file may be outside the search path.
        raise MismatchError(f"{key} is a setting of {' or '.join(owners)}. {_describe_removal(override)}", key)
    if group in COMPONENT_KINDS and not any(other.startswith(f"{group}.") for other in known_keys):
        raise MismatchError(
            f"{key}{location} needs a registered {group}, selected with {group}=NAME. "
            f"The built-in {group} is configured under model, as in model.hidden_size.",
            key,
        )
    same_name_keys = [other for other in known_keys if other.endswith("." + key.rpartition(".")[2])]
    same_group_keys = [other for other in known_keys if other.startswith(group + ".")]
    message = (
        f"There is no setting {key}{location}. {suggest_choice(key, same_name_keys or same_group_keys or known_keys)}"
    )
    # In a sweep, the key can be an option of another point's registered component.
    raise MismatchError(message, key) if group in COMPONENT_KINDS else SeqtagError(message)


def _find_key_owners(key: str, source: ConfigSource) -> list[str]:
    """Return each choice of the key's group, as `group=name`, whose file defines the key."""
    group = key.partition(".")[0]
    owners = []
    for choice, path in source.list_files(group).items() if group in GROUPS else ():
        content: Any = OmegaConf.to_container(OmegaConf.load(path))
        if key in dict(flatten_config(content)):
            owners.append(f"{group}={choice}")
    return owners


def _describe_removal(override: Override) -> str:
    if isinstance(override, FileOverride):
        return f"Remove it from {override.file_name}, or add '~{override.key_or_group}'."
    return "Remove it."
