"""Atomic writes and checksums. After a kill or a full disk, an output is either the old one or the complete new one."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO
from zlib import crc32

TEMPORARY_PREFIX = ".saving-"


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path at which to create a file or a directory. It replaces `path` when the block ends.

    An existing output keeps its permissions, and a symbolic link keeps its target. A pipe or a device is yielded
    itself, because it must not be replaced.

    Args:
        path: The output. Missing parent directories are created.
    """
    if path.exists() and not path.is_file() and not path.is_dir():
        yield path
        return
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f"{TEMPORARY_PREFIX}{crc32(os.fsencode(path.name)):08x}-"
    for abandoned_directory in path.parent.glob(f"{prefix}*"):  # A killed process left these.
        shutil.rmtree(abandoned_directory, ignore_errors=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=prefix) as temporary_directory:
        temporary_path = Path(temporary_directory, path.name)
        yield temporary_path
        for file in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with file.open("rb+") as written_file:
                os.fsync(written_file.fileno())
        if path.exists():
            _copy_permissions(path, temporary_path)
        if path.is_dir() and temporary_path.is_dir() and any(path.iterdir()):
            path.replace(temporary_path.with_name(f"{TEMPORARY_PREFIX}previous"))
        temporary_path.replace(path)


def _copy_permissions(source: Path, target: Path) -> None:
    if hasattr(os, "chown"):
        with suppress(PermissionError):
            os.chown(target, -1, source.stat().st_gid)
            os.chown(target, source.stat().st_uid, -1)
    shutil.copymode(source, target)


@contextmanager
def open_file_atomically(path: Path) -> Iterator[BinaryIO]:
    """Yield a binary file that replaces `path` when the block ends without an error.

    Args:
        path: The output file.
    """
    with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
        yield file


def write_file_atomically(path: Path, text: str) -> None:
    """Replace a file with UTF-8 text in one step.

    Args:
        path: The output file.
        text: Its content. A character that cannot be encoded becomes `?`.
    """
    with open_file_atomically(path) as file:
        file.write(text.encode(errors="replace"))


def compute_checksum(path: Path) -> str:
    """Return the SHA-256 of a file. An unchanged file is read once per process.

    Args:
        path: The file.
    """
    status = path.stat()
    return _hash_file(path, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


@lru_cache(maxsize=256)
def _hash_file(path: Path, file_version: tuple[int, ...]) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
