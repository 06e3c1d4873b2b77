"""The directory of the Hydra configs: inside the installed package, or at the root of a checkout."""

from pathlib import Path

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
CONFIG_DIRECTORY = (
    _PACKAGE_DIRECTORY / "conf" if (_PACKAGE_DIRECTORY / "conf").is_dir() else _PACKAGE_DIRECTORY.parents[1] / "conf"
)
