"""Conversion of a resolved config to a `RunConfig`, and the checks that involve several settings."""

import re
from collections.abc import Mapping
from typing import Any

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.features.windows import MAX_WINDOW_SIZE
from seqtag.models.config import check_decoder
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.registry import check_component_options, get_component_options, is_built_in
from seqtag.tasks.task import get_task
from seqtag.training.config.applicability import has_word_vectors
from seqtag.training.config.callbacks import instantiate_callbacks
from seqtag.training.config.layers import COMPONENT_KINDS, NAME_KEYS
from seqtag.training.config.schema import RunConfig, TrainerConfig


class MismatchError(SeqtagError):
    """Settings that are individually valid, but incompatible. A sweep skips such a point, or omits the key.

    Args:
        message: The error message.
        inapplicable_key: The key whose removal resolves the conflict, if there is one.
    """

    def __init__(self, message: str, inapplicable_key: str | None = None) -> None:
        super().__init__(message)
        self.inapplicable_key = inapplicable_key


def check_config(config: dict[str, Any]) -> RunConfig:
    """Return the typed config, after the checks that need no data.

    Args:
        config: A resolved config, from `compose_config` or a run's `config.yaml`.
    """
    run_config = convert_config(config)
    model = run_config.model
    task = get_task(run_config.task)
    embedder_traits = get_embedder_traits(run_config.embedder)
    try:
        check_decoder(model, run_config.decoder.name)
    except SeqtagError as error:
        raise MismatchError(str(error)) from None
    if run_config.head is not None and model.head_traits.structure != "chain":
        raise MismatchError(f"head={run_config.head.name} scores tags, so it needs a token model, not {model.name}.")
    if task.is_numeric != embedder_traits.is_numeric:
        raise MismatchError("task=cumsum reads numbers, so it needs embedder=numbers, which no other task can use.")
    if task.is_stream and not task.per_token:
        raise SeqtagError(f"task={task.name} has one label per word, so task.per_token must be true.")
    if model.window > MAX_WINDOW_SIZE and not task.is_numeric:
        raise SeqtagError(f"model.window={model.window} is over the limit of {MAX_WINDOW_SIZE} for a task on text.")
    is_word_embedder = embedder_traits.reads_words and get_user_component(config, "embedder") is None
    if is_word_embedder and not has_word_vectors(run_config) and not model.shapes:
        raise MismatchError("With embedder=scratch and model.shapes=false, model.word_dim must be above 0.")
    data = run_config.data
    if data.unlabelled and run_config.teacher is None and run_config.init_from is not None:
        raise MismatchError("With init_from, data.unlabelled needs a model to label it. Add teacher=MODEL.")
    if data.fold is not None and data.fold >= data.fold_count:
        raise SeqtagError(
            f"data.fold={data.fold} is not below data.fold_count={data.fold_count}. Folds are numbered from 0."
        )
    instantiate_callbacks(run_config)
    return run_config


def convert_config(config: Mapping[str, Any]) -> RunConfig:
    """Convert a resolved config to typed objects, and validate each value separately.

    Args:
        config: A resolved config. The options of a registered component are keys of its section.
    """
    trainer_values = dict(config["trainer"])
    own_values = {key: trainer_values.pop(key) for key in TrainerConfig.__struct_fields__ if key in trainer_values}
    sections = {**config, "trainer": {**own_values, "lightning": trainer_values}}
    for kind in COMPONENT_KINDS:
        if (component := get_user_component(config, kind)) is not None:
            sections[kind] = _nest_component_options(kind, component[0], config[kind])
    try:
        return msgspec.convert(sections, RunConfig)
    except msgspec.ValidationError as error:
        raise SeqtagError(re.sub(r"(.*) - at `\$\.(.*)`", r"\2 has a wrong value. \1.", str(error))) from None


def get_user_component(config: Mapping[str, Any], kind: str) -> tuple[str, list[str]] | None:
    """Return the name and the option names of the selected component, or None if it is built in.

    Args:
        config: A config in plain types.
        kind: The name of a section.
    """
    if kind not in COMPONENT_KINDS or not isinstance(config.get(kind), dict):
        return None
    name = config[kind].get(NAME_KEYS[kind].partition(".")[2])
    if name is None or is_built_in(kind, name):
        return None
    return name, list(get_component_options(kind, name))


def _nest_component_options(kind: str, name: str, section: Mapping[str, Any]) -> dict[str, Any]:
    options = {key: value for key, value in section.items() if f"{kind}.{key}" != NAME_KEYS[kind]}
    nested_section: dict[str, Any] = {"name": name, "options": options}
    if kind == "embedder":
        nested_section["kind"] = "custom"
    elif kind == "decoder":
        nested_section["threshold"] = options.pop("threshold", None)
    check_component_options(kind, name, options)
    return nested_section
