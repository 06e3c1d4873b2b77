"""A sweep directory: the list of its points, each of which is a run in a numbered subdirectory."""

from pathlib import Path
from typing import Any

import msgspec

from seqtag.core.files import write_file_atomically
from seqtag.features.saved_files import read_json

POINTS_FILE = "sweep.json"
ERROR_FILE = "error.txt"


class Entry(msgspec.Struct, frozen=True):
    """The record of one point in `sweep.json`.

    Attributes:
        overrides: The point's overrides, as they were typed.
        settings: A digest of the config, without the locations of inputs.
        training: A digest that is equal for points that differ only in the decoder.
        data: A digest of all data splits. It is equal for the folds of a cross-validation, and so is `held_out`.
        held_out: A digest of the task and its held-out splits. Points that share it can be compared.
        locations: The settings that locate the inputs.
        fingerprints: A digest of the content of each input.
        sources: For each input, a digest of the settings that locate and read it.
        fold: The value of `data.fold`.
    """

    overrides: dict[str, str]
    settings: str
    training: str
    data: str
    held_out: str
    locations: dict[str, Any] = {}
    fingerprints: dict[str, str] = {}
    sources: dict[str, str] = {}
    fold: int | None = None


def read_entries(sweep_directory: Path) -> list[Entry]:
    """Return the entry of each point. The index of an entry is the name of its run directory.

    Args:
        sweep_directory: A sweep directory. It has no entries if `sweep.json` does not exist.
    """
    return read_json(sweep_directory / POINTS_FILE, list[Entry]) if (sweep_directory / POINTS_FILE).is_file() else []


def write_entries(sweep_directory: Path, entries: list[Entry]) -> None:
    """Replace `sweep.json` atomically.

    Args:
        sweep_directory: The sweep directory.
        entries: The entry of every point, in order.
    """
    write_file_atomically(sweep_directory / POINTS_FILE, msgspec.json.format(msgspec.json.encode(entries)).decode())


def format_overrides(overrides: dict[str, str]) -> str:
    """Return overrides as they are written on a command line.

    Args:
        overrides: The value of each key.
    """
    return " ".join(f"{key}={value}" for key, value in overrides.items())
