"""Reduction of a complete resolved config, such as a run's `config.yaml`, to the overrides that reproduce it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from seqtag.training.config.inheritance import CHANGEABLE_KEYS, INHERITED_SECTIONS
from seqtag.training.config.layers import NAME_KEYS, compose_layers, flatten_config, list_choices
from seqtag.training.config.source import ConfigSource

_MISSING = object()


def is_snapshot(content: Mapping[str, Any]) -> bool:
    """Return whether a config file is a complete resolved config.

    Args:
        content: The file's content.
    """
    keys = dict(flatten_config(content)).keys()
    return "defaults" not in content and keys >= {"task.name", "model.name", "embedder.kind", "recipe.name"}


def reduce_snapshot(content: Mapping[str, Any], path: Path, source: ConfigSource) -> dict[str, Any]:
    """Return the snapshot's choice for each group, then each value that differs from the defaults of those choices.

    A further override, such as `model=gss`, then has the effect that it would have had on the original command.

    Args:
        content: The snapshot.
        path: Its file. A `run_dir` that is this file's directory is omitted, since a rerun needs a new one.
        source: The config search path. Where it has no file for a choice, the values replace that file.
    """
    values = dict(flatten_config(content))
    if values.get("init_from") is not None:
        # The model in `init_from` supplies the other keys of these sections.
        values = {
            key: value
            for key, value in values.items()
            if key.partition(".")[0] not in INHERITED_SECTIONS or key in CHANGEABLE_KEYS
        }
    choices = {group: values[key] for group, key in NAME_KEYS.items() if values.get(key) in list_choices(group, source)}
    layers: Any = OmegaConf.to_container(compose_layers(choices, source))
    defaults = dict(flatten_config(layers))
    if values.get("init_from") is not None:
        defaults = {key: value for key, value in defaults.items() if key not in {*CHANGEABLE_KEYS, "optimizer.lr"}}
        defaults.pop("decoder.threshold")
    elif defaults.get("embedder.lr") == "${recipe.transformer_lr}":
        defaults["embedder.lr"] = defaults["recipe.transformer_lr"]
    if (run_directory := values.get("run_dir")) and Path(str(run_directory)).resolve() == path.parent.resolve():
        del values["run_dir"]
    return choices | {key: value for key, value in values.items() if value != defaults.get(key, _MISSING)}
