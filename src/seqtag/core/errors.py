"""The exception for user errors, and helpers that build its messages."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib import import_module
from typing import Any


class SeqtagError(ValueError):
    """An error in the input or the configuration. The message states the cause and how to fix it."""


def suggest_choice(value: str, choices: Iterable[str]) -> str:
    """Return a sentence that suggests the closest valid choice, or lists all choices if none is close.

    Args:
        value: The invalid value.
        choices: The valid values.
    """
    sorted_choices = sorted(choices)
    close_matches = get_close_matches(value, sorted_choices, n=1)
    return f"Did you mean {close_matches[0]}?" if close_matches else f"Choose from: {', '.join(sorted_choices)}."


def import_extra(module: str, extra: str) -> Any:
    """Import and return an optional dependency, or raise a `SeqtagError` that says how to install it.

    Args:
        module: The name of the module.
        extra: The name of the seqtag extra that installs it.
    """
    try:
        return import_module(module)
    except ImportError as error:
        raise SeqtagError(
            f'This needs {error.name or module}, an extra. In a checkout of seqtag, run: pip install ".[{extra}]"'
        ) from None
