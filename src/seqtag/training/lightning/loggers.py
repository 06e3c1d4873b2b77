"""A run's Lightning loggers: the CSV file that every run has, and the one that the config selects."""

import csv
import inspect
import io
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from pytorch_lightning import loggers
from pytorch_lightning.utilities import rank_zero_only
from typing_extensions import override

from seqtag.core.errors import SeqtagError, import_extra, suggest_choice
from seqtag.core.files import write_file_atomically
from seqtag.reports.learning_curves import CURVES_FILE


class ResumableCSVLogger(loggers.CSVLogger):
    """`CSVLogger` that replaces its file atomically, from `rows` that a checkpoint can restore.

    Lightning's writer appends, and deletes the file of a resumed run.

    Args:
        run_directory: Receives `logs/metrics.csv`.
    """

    def __init__(self, run_directory: Path) -> None:
        self.path = run_directory / CURVES_FILE
        super().__init__(run_directory, name=self.path.parent.name, version="")
        self.rows: list[dict[str, float | None]] = []

    @override
    def log_hyperparams(self, params: Any = None) -> None:
        """Write nothing, because `config.yaml` has the hyperparameters."""

    @override
    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        values = {name: float(value) for name, value in metrics.items() if name != "epoch"}
        self.rows.append({"epoch": metrics.get("epoch"), "step": step, **values})
        table = io.StringIO()
        writer = csv.DictWriter(table, list({name: None for row in self.rows for name in row}))
        writer.writeheader()
        writer.writerows(self.rows)
        write_file_atomically(self.path, table.getvalue())

    @override
    def save(self) -> None:
        """Write nothing, because `log_metrics` has written every row."""


def get_logger_class(config: Mapping[str, Any]) -> type[loggers.Logger] | None:
    """Return the class that `logger.kind` names, after checking that the other keys are its parameters.

    Args:
        config: The `logger` section of a run's config.
    """
    name = config["kind"]
    options = _get_logger_options(config)
    if name is None:
        if options:
            raise SeqtagError(f"logger.{next(iter(options))} needs a logger. Add logger=tensorboard or logger.kind=.")
        return None
    try:
        logger_class: object = resolve_name(name) if "." in str(name) else getattr(loggers, str(name))
    except (ImportError, AttributeError, ValueError):
        logger_class = None
    # A run's config.yaml can name any object, so only a logger class is ever called.
    if not (isinstance(logger_class, type) and issubclass(logger_class, loggers.Logger)):
        raise SeqtagError(
            f"logger.kind: {name} is not a Lightning logger. {suggest_choice(str(name), loggers.__all__)}"
        )
    if logger_class is loggers.TensorBoardLogger:
        import_extra("tensorboard", "tensorboard")
    try:
        inspect.signature(logger_class).bind_partial(**options)
    except TypeError as error:
        raise SeqtagError(f"logger: {name} {error}.") from None
    return logger_class


def build_logger(config: Mapping[str, Any], run_directory: Path) -> loggers.Logger | None:
    """Return the configured logger, or None if there is none.

    Args:
        config: The `logger` section of a run's config.
        run_directory: The default `save_dir`.
    """
    if (logger_class := get_logger_class(config)) is None:
        return None
    defaults = {"save_dir": str(run_directory)} if "save_dir" in inspect.signature(logger_class).parameters else {}
    try:
        return logger_class(**defaults | _get_logger_options(config))
    except (ImportError, TypeError, ValueError) as error:
        raise SeqtagError(f"logger: cannot start {logger_class.__name__}: {error}") from None


def _get_logger_options(config: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if key != "kind"}
