"""The states of the passages that training reads many times, in an SQLite database on disk."""

import os
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from seqtag.core.errors import SeqtagError

DIRECTORY_VARIABLE = "SEQTAG_FEATURE_CACHE"
_LOCK_TIMEOUT_SECONDS = 600
_SETUP = """
    PRAGMA page_size = 65536;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA cache_size = -131072;
    CREATE TABLE IF NOT EXISTS states (key BLOB PRIMARY KEY, value BLOB);
"""


class FeatureCache:
    """Maps keys to bytes, with at most 128 MB in memory. Threads and processes can share it.

    Args:
        directory: Where the database is kept. If empty, it is a private temporary file that has no name, and so
            disappears even if the process is killed.
    """

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._lock = threading.Lock()
        with self._report_errors():
            path = Path(directory).expanduser() / "features.sqlite"
            if directory:
                path.parent.mkdir(parents=True, exist_ok=True)
                path.touch(mode=0o600)  # The text can be reconstructed from its states.
            self._database = sqlite3.connect(path if directory else "", _LOCK_TIMEOUT_SECONDS, check_same_thread=False)
            self._database.executescript(_SETUP)

    def read_values(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the value of each key that has one.

        Args:
            keys: The keys to look up.
        """
        query = "SELECT key, value FROM states WHERE key = ?"
        with self._report_errors():
            return dict(row for key in keys for row in self._database.execute(query, (key,)))

    def write_values(self, values: Mapping[bytes, bytes]) -> None:
        """Store values in one transaction.

        Args:
            values: The value of each key.
        """
        with self._report_errors(), self._database:
            self._database.executemany("INSERT OR IGNORE INTO states VALUES (?, ?)", values.items())

    @contextmanager
    def _report_errors(self) -> Iterator[None]:
        try:
            with self._lock:
                yield
        except (OSError, sqlite3.Error) as error:
            raise SeqtagError(
                f"Cannot use the feature cache in {self.directory or 'the temporary directory'}: {error}. "
                f"Set {DIRECTORY_VARIABLE} to an empty directory with 2 kB of free space per word of the corpus."
            ) from None


def get_feature_cache(default_directory: str) -> FeatureCache:
    """Return this process's cache, which all its runs share.

    Args:
        default_directory: Applies unless SEQTAG_FEATURE_CACHE is set. If empty, the cache is private and temporary.
    """
    return _open_cache(os.environ.get(DIRECTORY_VARIABLE) or default_directory, os.getpid())


@cache
def _open_cache(directory: str, process_id: int) -> FeatureCache:
    """`process_id` is part of the key, because a connection must not cross a fork."""
    return FeatureCache(directory)
