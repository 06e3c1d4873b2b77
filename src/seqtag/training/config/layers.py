"""Hydra's composition of the default layers: the base config, task, model, decoder, embedder, recipe and logger."""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Any

import yaml
from hydra import compose
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.models.registry import is_built_in, list_components
from seqtag.training.config.recipes import RELATIVE_SECTIONS, compute_recipe_values
from seqtag.training.config.source import BUNDLED_SOURCE, ConfigSource, initialize_hydra

LAYER_GROUPS = ("task", "model", "decoder", "embedder", "recipe", "logger")
COMPONENT_KINDS = ("embedder", "encoder", "head", "decoder")
GROUPS = (*LAYER_GROUPS, "encoder", "head")
NAME_KEYS = {group: f"{group}.{'kind' if group == 'embedder' else 'name'}" for group in GROUPS if group != "logger"}
"""The key that records the choice of each group in a resolved config."""

# A user's directory takes precedence in the search path, and can have a `config.yaml` of its own.
_BASE_CONFIG_NAME = "seqtag_base_config"
ConfigStore.instance().store(_BASE_CONFIG_NAME, OmegaConf.load(CONFIG_DIRECTORY / "config.yaml"))


def list_choices(group: str, source: ConfigSource) -> list[str]:
    """Return the names that `group=` accepts: its files, and registered components.

    Args:
        group: A config group.
        source: The config search path.
    """
    choices = set(source.list_files(group))
    if group in COMPONENT_KINDS:
        choices.update(list_components(group))
    return sorted(choices)


def check_choice(group: str, choice: str, source: ConfigSource) -> None:
    """Reject a choice that is neither a file nor a registered component.

    Args:
        group: A config group.
        choice: The selected name.
        source: The config search path.
    """
    if source.find_file(f"{group}/{choice}") is None and choice not in (choices := list_choices(group, source)):
        raise SeqtagError(f"There is no {group}={choice}. {suggest_choice(choice, choices)}")


def compose_layers(choices: Mapping[str, str], source: ConfigSource) -> DictConfig:
    """Return the unresolved default config for a selection of groups, scaled by its recipe.

    Args:
        choices: The selected name for some of `GROUPS`.
        source: The config search path.
    """
    for group, choice in choices.items():
        check_choice(group, choice, source)
    file_choices = {
        group: choice
        for group, choice in choices.items()
        if group in LAYER_GROUPS and source.find_file(f"{group}/{choice}") is not None
    }
    registered_choices = {group: choice for group, choice in choices.items() if group not in file_choices}
    if "embedder" in registered_choices:
        file_choices["embedder"] = "auto"  # This file sets no other value.
    user_directories = source.list_directories()[:-1]
    if any(any(path.glob(f"{group}/**/*.yaml")) for path in user_directories for group in (*LAYER_GROUPS, "tuning")):
        config = _compose_files(file_choices, source)
    else:
        config = deepcopy(_compose_bundled_files(frozenset(file_choices.items())))
    OmegaConf.set_struct(config, False)
    for group, choice in registered_choices.items():
        _select_component(config, group, choice)
    try:
        for key, value in compute_recipe_values(config).items():
            OmegaConf.update(config, key, value)
    except (OmegaConfBaseException, AttributeError, TypeError) as error:
        raise SeqtagError(f"recipe={config.recipe.name} is invalid: {str(error).splitlines()[0]}") from None
    for name in RELATIVE_SECTIONS:
        config.recipe.pop(name, None)
    return config


def flatten_config(config: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and the value of each setting. A setting's own value can be a dictionary.

    Args:
        config: Nested dictionaries.
        prefix: The dotted key of `config`, with a trailing dot.
    """
    for name, value in config.items():
        key = f"{prefix}{name}"
        is_section = "." not in key or key.startswith("hydra.") or key.rpartition(".")[0] == "callbacks"
        if isinstance(value, dict) and is_section:
            yield from flatten_config(value, f"{key}.")
        else:
            yield key, value


def _select_component(config: DictConfig, kind: str, name: str) -> None:
    if kind == "head" and is_built_in(kind, name):
        if name != config.model.head:
            model_name = {"crf": "blstm_cnn_crf", "span": "span_standard"}.get(name, name)
            raise SeqtagError(f"The built-in head={name} is selected by its model. Write model={model_name} instead.")
        config.head = None
    elif OmegaConf.select(config, NAME_KEYS[kind]) != name:
        config[kind] = {"threshold": config.decoder.threshold} if kind == "decoder" else {}
        OmegaConf.update(config, NAME_KEYS[kind], name)


@cache
def _compose_bundled_files(choices: frozenset[tuple[str, str]]) -> DictConfig:
    """Cache Hydra's composition, which is slow and which a sweep repeats for every point. User files can change."""
    return _compose_files(dict(choices), BUNDLED_SOURCE)


def _compose_files(choices: Mapping[str, str], source: ConfigSource) -> DictConfig:
    first_directory, *other_directories = source.list_directories()
    arguments = [f"{group}={QuotedString(choice, Quote.single).with_quotes()}" for group, choice in choices.items()]
    search_path = [QuotedString(f"file://{path}", Quote.single).with_quotes() for path in other_directories]
    arguments.append(f"hydra.searchpath=[{','.join(search_path)}]")
    try:
        with initialize_hydra(first_directory):
            config = compose(_BASE_CONFIG_NAME, arguments)
            for group, key in NAME_KEYS.items():
                if group in LAYER_GROUPS and OmegaConf.select(config, key) is None:
                    raise SeqtagError(
                        f"The selected config files do not set {key}. "
                        "Extend a bundled file in yours, as in `defaults: [bilstm_crf, _self_]` for a model."
                    )
            # These files depend on two choices, which the task can make, so no defaults list can name them.
            recipe_group = f"recipe/{config.recipe.name}"
            candidates = {
                f"{recipe_group}/embedder": config.embedder.kind,
                recipe_group: config.model.name,
            }
            if config.recipe.name != "original":
                candidates[f"tuning/{config.embedder.kind}"] = config.task.name
            recipe_arguments = [
                f"+{group}={name}" for group, name in candidates.items() if source.find_file(f"{group}/{name}")
            ]
            return compose(_BASE_CONFIG_NAME, [*arguments, *recipe_arguments]) if recipe_arguments else config
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, OSError, UnicodeError) as error:
        cause = " ".join(str(error).partition("\n\n")[0].split()) or repr(error.__cause__)
        raise SeqtagError(f"Cannot compose the config: {cause}") from None
