"""The config search path: the user's directories, then the bundled one."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hydra import initialize_config_dir
from hydra.core.global_hydra import GlobalHydra

from seqtag.core.config_directory import CONFIG_DIRECTORY
from seqtag.core.errors import SeqtagError, suggest_choice


@dataclass(frozen=True)
class ConfigSource:
    """The values of `--config-dir`, `--config-path` and `--config-name`. Paths are relative to the working directory.

    Attributes:
        config_dir: A directory of the user's config groups.
        config_path: The directory of the primary config file. It is searched for config groups too.
        config_name: The name of the primary config file. With `config_path`, the default is `config`.
    """

    config_dir: str | None = None
    config_path: str | None = None
    config_name: str | None = None

    def list_directories(self) -> list[Path]:
        """Return the absolute search path, in order of precedence."""
        directories = []
        for option, value in (("--config-path", self.config_path), ("--config-dir", self.config_dir)):
            if value is not None:
                directory = Path(value).expanduser().absolute()
                if not directory.is_dir():
                    raise SeqtagError(f"{option} {value} is not a directory.")
                directories.append(directory)
        return [*directories, CONFIG_DIRECTORY]

    def list_files(self, group: str) -> dict[str, Path]:
        """Return the file of each choice in a config group.

        Args:
            group: The group's subdirectory, or "" for the top level.
        """
        return {
            path.relative_to(directory / group).with_suffix("").as_posix(): path
            for directory in reversed(self.list_directories())
            for path in sorted((directory / group).glob("*.yaml"))
        }

    def find_file(self, name: str) -> Path | None:
        """Return the first file with this name in the search path, or None.

        Args:
            name: A path relative to a config directory, with or without `.yaml`.
        """
        paths = (directory / f"{name.removesuffix('.yaml')}.yaml" for directory in self.list_directories())
        return next((path for path in paths if path.is_file()), None)

    def find_primary_file(self) -> Path | None:
        """Return the user's primary config file, or None if the bundled one is used."""
        if self.config_name is None and self.config_path is None:
            return None
        name = self.config_name or "config"
        path = self.find_file(name)
        if path is not None and path.parent != CONFIG_DIRECTORY:
            return path
        if name.removesuffix(".yaml") == "config" and self.config_path is None:
            return None
        choices = [choice for choice, file in self.list_files("").items() if file.parent != CONFIG_DIRECTORY]
        hint = suggest_choice(name, choices) if choices else "Give the directory that contains it as --config-path."
        raise SeqtagError(f"--config-name: {name.removesuffix('.yaml')}.yaml was not found. {hint}")


BUNDLED_SOURCE = ConfigSource()


@contextmanager
def initialize_hydra(directory: Path) -> Iterator[None]:
    """Initialize Hydra, and restore the previous instance afterwards, so that this works inside any Hydra program.

    Args:
        directory: The absolute path of the primary config directory.
    """
    outer_hydra = GlobalHydra.instance().hydra
    GlobalHydra.instance().clear()
    try:
        with initialize_config_dir(str(directory), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = outer_hydra
