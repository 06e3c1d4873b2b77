"""Choosing, checking and locking output directories. An earlier run or sweep is never overwritten."""

import hashlib
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from seqtag.core.errors import SeqtagError
from seqtag.core.files import TEMPORARY_PREFIX, compute_checksum
from seqtag.features.saved_files import report_read_errors
from seqtag.reports.learning_curves import METRICS_FILE as METRICS_FILE

CONFIG_FILE = "config.yaml"
_LOCK_FILE = ".lock"


def check_directory_unused(directory: Path) -> None:
    """Raise unless `directory` is absent or empty, apart from a lock and temporary files.

    Args:
        directory: The `run_dir` of a new run or sweep.
    """
    if not directory.exists():
        return
    ignored_prefixes = (_LOCK_FILE, TEMPORARY_PREFIX)
    if directory.is_file() or any(not path.name.startswith(ignored_prefixes) for path in directory.iterdir()):
        advice = "Choose another, or remove it."
        if (directory / CONFIG_FILE).is_file() and not (directory / METRICS_FILE).exists():
            advice = f"Continue with resume={directory}, or choose another."
        raise SeqtagError(f"run_dir: {directory} already exists and is not empty. {advice}")


def hash_model_directory(directory: Path) -> str:
    """Return a digest of a model's config and weights.

    Args:
        directory: The directory that holds `model.json`.
    """
    paths = sorted(path for path in directory.glob("[!.]*") if path.suffix in (".json", ".safetensors"))
    with report_read_errors(directory):
        return hashlib.sha256(ascii([(path.name, compute_checksum(path)) for path in paths]).encode()).hexdigest()


def create_run_directory(name: str) -> Path:
    """Create and return a new directory under `runs/`.

    Args:
        name: Follows the date and time in the directory's name.
    """
    stem = f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{name}"
    candidates = (Path("runs", stem if number == 1 else f"{stem}_{number}") for number in count(1))
    with _report_creation_errors():
        Path("runs").mkdir(exist_ok=True)
        return next(filter(_try_create_directory, candidates))


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create a directory if necessary, and exclude other processes. The lock is released however the process ends.

    Args:
        directory: The directory of a run or sweep.
    """
    with ExitStack() as stack:
        with _report_creation_errors():
            directory.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(FileLock(directory / _LOCK_FILE, timeout=0))
            except Timeout:
                raise SeqtagError(f"Another process is training in {directory}. Wait for it, or stop it.") from None
        for temporary_directory in directory.glob(TEMPORARY_PREFIX + "*/"):
            shutil.rmtree(temporary_directory)
        yield


@contextmanager
def _report_creation_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SeqtagError(f"Cannot create {error.filename}: {error.strerror}. Choose another run_dir.") from None


def _try_create_directory(directory: Path) -> bool:
    try:
        directory.mkdir()
    except FileExistsError:
        return False
    return True
