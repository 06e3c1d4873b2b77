"""The parsers of option values."""

import re
from argparse import Action, ArgumentError, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from typing import Any


def parse_column(text: str) -> int | str:
    """Return a column's index if `text` is an integer, and otherwise its name.

    Args:
        text: The value of the option.
    """
    return int(text) if text.removeprefix("-").isdecimal() else text


def build_list_parser(convert: Callable[[str], object]) -> Callable[[str], tuple[object, ...]]:
    """Return the parser of a comma-separated list, which may be in brackets.

    Args:
        convert: Parses one item.
    """
    return lambda text: tuple(convert(item.strip()) for item in text.strip("[]").split(","))


def parse_positive_integer(text: str) -> int:
    """Return the value of `text`, or raise `ArgumentTypeError` if it is not an integer of at least 1.

    Args:
        text: The value of the option.
    """
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text!r} is not a positive integer")
    return int(text)


class ThresholdAction(Action):
    """Collects `P` and `LABEL=P` items, comma-separated or repeated, as the `threshold` of `seqtag.load`."""

    def __call__(self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: Any = None) -> None:
        previous = namespace.threshold
        thresholds = {"*": previous} if isinstance(previous, float) else previous or {}
        for item in re.split(r"(?<=\d),", values):  # A comma is also a part-of-speech label.
            label, _, value = item.rpartition("=")
            label = label.strip() or "*"
            if label in thresholds:
                raise ArgumentError(self, f"{values!r} sets a threshold twice; write it as 0.5 or PER=0.9,LOC=0.5")
            try:
                thresholds[label] = float(value)
            except ValueError:
                raise ArgumentError(self, f"{item!r} is not a number such as 0.5, or a pair such as PER=0.9") from None
        namespace.threshold = thresholds["*"] if list(thresholds) == ["*"] else thresholds
