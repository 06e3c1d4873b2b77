"""Instantiation of the Lightning callbacks in the `callbacks` section."""

import inspect
from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from lightning_fabric.utilities.exceptions import MisconfigurationException
from pytorch_lightning import Callback, callbacks

from seqtag.core.errors import SeqtagError, suggest_choice
from seqtag.training.config.schema import RunConfig

_TARGET_KEY = "_target_"


def instantiate_callbacks(run_config: RunConfig) -> list[Callback]:
    """Return a new instance of each configured callback.

    A config file can name any `_target_`, so only subclasses of `Callback` are called, and nested targets are not.

    Args:
        run_config: The config whose `callbacks` section is instantiated.

    Raises:
        SeqtagError: A target is not a callback class, or its constructor rejects the arguments.
    """
    return [_instantiate_callback(f"callbacks.{name}", section) for name, section in run_config.callbacks.items()]


def _instantiate_callback(key: str, section: Mapping[str, Any]) -> Callback:
    arguments = dict(section)
    if _TARGET_KEY not in arguments:
        raise SeqtagError(f"{key} has no {_TARGET_KEY}. Add +{key}.{_TARGET_KEY}=CLASS, or select it with callbacks=.")
    callback_class = _import_callback_class(key, str(arguments.pop(_TARGET_KEY)))
    parameters = inspect.signature(callback_class).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        for name in sorted(arguments.keys() - parameters.keys()):
            suggestion = suggest_choice(name, parameters) if parameters else "It has no parameters."
            raise SeqtagError(f"{key}.{name} is not a parameter of {callback_class.__name__}. {suggestion}")
    try:
        return callback_class(**arguments)
    except (ImportError, MisconfigurationException, TypeError, ValueError) as error:
        raise SeqtagError(f"{key}: cannot instantiate {callback_class.__name__}: {error}") from None


def _import_callback_class(key: str, target: str) -> type[Callback]:
    try:
        callback_class: object = resolve_name(target)
    except (ImportError, AttributeError, ValueError) as error:
        suggestion = suggest_choice(target, [f"{callbacks.__name__}.{name}" for name in callbacks.__all__])
        raise SeqtagError(f"{key}.{_TARGET_KEY}: cannot import {target}: {error}. {suggestion}") from None
    if not (isinstance(callback_class, type) and issubclass(callback_class, Callback)):
        raise SeqtagError(f"{key}.{_TARGET_KEY}: {target} is not a subclass of pytorch_lightning.Callback.")
    return callback_class
