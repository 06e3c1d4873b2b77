"""Copying a model directory with other defaults, without reading its weights."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from seqtag.core.errors import SeqtagError
from seqtag.core.files import compute_checksum, replace_atomically
from seqtag.inference.model_card import CARD_FILE
from seqtag.inference.model_directory import (
    GRAPH_FILE,
    MODEL_FILE,
    RULES_FILE,
    WEIGHTS_FILE,
    check_model_output,
    complete_model_directory,
    read_model_config,
)
from seqtag.inference.rule_files import Rule
from seqtag.models.config import ModelConfig


@dataclass(frozen=True)
class ModelSource:
    """The directory that a tagger was loaded from, and the checksum that its network's file had then."""

    network_path: Path
    checksum: str

    @classmethod
    def from_directory(cls, directory: Path) -> "ModelSource":
        """Record the current state of a model directory.

        Args:
            directory: A model directory that has been loaded.
        """
        path = directory.absolute() / (GRAPH_FILE if (directory / GRAPH_FILE).is_file() else WEIGHTS_FILE)
        return cls(path, compute_checksum(path))

    def find_rules_file(self) -> Path | None:
        """Return the file of the rules that were saved with the model, if there is one."""
        path = self.network_path.with_name(RULES_FILE)
        return path if path.is_file() else None

    def copy_model(self, directory: Path, model_config: ModelConfig, rules: Sequence[Rule]) -> None:
        """Write a copy of the model directory atomically.

        Args:
            directory: A new or empty directory, or a model directory to replace.
            model_config: The config of the copy.
            rules: All rules of the copy.
        """
        source = self.network_path.parent
        if not self.network_path.is_file() or compute_checksum(self.network_path) != self.checksum:
            raise SeqtagError(f"The model in {source} has changed since it was loaded. Load it again, then save it.")
        read_model_config(source)  # A damaged file must not get a new checksum.
        # Formats 1 and 2 list no files.
        listed_names = msgspec.json.decode((source / MODEL_FILE).read_bytes()).get("checksums")
        try:
            check_model_output(directory)
            with replace_atomically(directory) as temporary_directory:
                temporary_directory.mkdir()
                for path in filter(Path.is_file, source.iterdir()):
                    if listed_names is None or path.name in (*listed_names, CARD_FILE):
                        shutil.copyfile(path, temporary_directory / path.name)
                if rules:
                    (temporary_directory / RULES_FILE).write_bytes(msgspec.json.Encoder().encode_lines(rules))
                complete_model_directory(temporary_directory, model_config)
        except OSError as error:
            raise SeqtagError(f"Cannot write the model to {directory}: {error.strerror}.") from None
