"""The settings that a run inherits from the model in `init_from`."""

from collections.abc import Mapping
from typing import Any

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.inference.model_directory import read_model_config

INHERITED_SECTIONS = ("task", "model", "embedder", "encoder", "head")
CHANGEABLE_KEYS = {
    "model.dropout",
    "model.input_dropout",
    "model.recurrent_dropout",
    "model.word_dropout",
    "model.null_weight",
    "model.window",
    "embedder.dropout",
    "embedder.lr",
}
"""The inherited keys that do not determine the shape of any weight, so that a run can change them."""

_LEARNING_RATE = 0.002  # A higher rate causes more forgetting.
_FROZEN_ENCODER_LEARNING_RATE = 0.0005


def get_inherited_settings(
    path: str, user_choices: Mapping[str, str], user_values: Mapping[str, Any]
) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the choice for each group, and the inherited value of each key.

    Args:
        path: The run or model directory in `init_from`.
        user_choices: The groups that the user selected.
        user_values: The user's other overrides, by dotted key.

    Raises:
        SeqtagError: The user's choice or value differs from the model's, and is not in `CHANGEABLE_KEYS`.
    """
    model_config = read_model_config(path)[1]
    saved = msgspec.to_builtins(model_config)
    choices = {
        "task": model_config.task.name,
        "model": model_config.model.name,
        "embedder": model_config.embedder.component_name,
        "encoder": model_config.encoder.name,
        "head": model_config.model.head if model_config.head is None else model_config.head.name,
    }
    values: dict[str, Any] = {}
    for section in INHERITED_SECTIONS:
        section_values = saved[section] or {}
        values |= {f"{section}.{key}": value for key, value in section_values.get("options", section_values).items()}
    values["task.marks"] = list(model_config.task.marks)
    values["data.feature_columns"] = list(model_config.column_config.feature_columns)
    requested = {**user_choices, **user_values}
    for key, value in {**choices, **values}.items():
        if key not in CHANGEABLE_KEYS and requested.get(key, value) != value:
            raise SeqtagError(
                f"init_from keeps {key}={value} of the model in {path}. Leave out {key}={requested[key]}."
            )
    if model_config.head is None:
        del choices["head"]
    if user_choices.get("decoder", model_config.decoder) == model_config.decoder:
        values |= {f"decoder.{key}": value for key, value in model_config.decoder_options.items()}
    learning_rate = _FROZEN_ENCODER_LEARNING_RATE if model_config.embedder.traits.has_frozen_encoder else _LEARNING_RATE
    return {"decoder": model_config.decoder, **user_choices, **choices}, {**values, "optimizer.lr": learning_rate}
