"""numba's disk cache, in which a damaged or stale file is a cache miss."""

import hashlib
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime.nrt import rtsys


class KernelCache(FunctionCache):
    """The cache of one kernel. Raises `RuntimeError` if no cache directory is writable.

    Args:
        function: The Python function that the kernel is compiled from.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        package_name = function.__module__.removeprefix("seqtag.").partition(".")[0]
        source_stamp = (self._impl.locator.get_source_stamp(), _hash_callee_sources(package_name))
        self._cache_file = _CheckedCacheFile(self.cache_path, self._impl.filename_base, source_stamp)

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        """Return the cached kernel or None. numba's method first imports its whole compiler, and SciPy if installed."""
        rtsys.initialize(target_context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, target_context)
        return None


class _CheckedCacheFile(IndexDataCacheFile):
    """Stores the index and each entry with a checksum, because damaged machine code would crash the process."""

    def save(self, key: Any, data: Any) -> None:
        with suppress(OSError):  # On a full disk the kernel still runs.
            super().save(key, self._serialize_payload((key, self._source_stamp, data)))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # Unpickling damaged bytes can raise any exception.
            saved_key, source_stamp, data = _deserialize_payload(*super().load(key))
            # Two processes can give one file name to different signatures, and a stale file can outlive its index.
            if saved_key == key and source_stamp == self._source_stamp:
                return data
        return None

    def _save_index(self, overloads: Any) -> None:
        super()._save_index(self._serialize_payload(overloads))

    def _load_index(self) -> Any:
        with suppress(Exception):
            return _deserialize_payload(*super()._load_index())
        return {}

    def _serialize_payload(self, value: Any) -> tuple[bytes, bytes]:
        payload = self._dump(value)
        return payload, hashlib.sha256(payload).digest()


def _deserialize_payload(payload: bytes, checksum: bytes) -> Any:
    if hashlib.sha256(payload).digest() != checksum:
        raise ValueError("The payload of a cache file does not match its checksum.")
    return pickle.loads(payload)


@cache
def _hash_callee_sources(package_name: str) -> bytes:
    """Hash a subpackage and the modules that all subpackages use. A kernel contains its callees, unknown to numba."""
    directory = Path(__file__).parent
    shared_paths = [path for name in ("jit.py", "simd.py", "hashing.py") for path in directory.glob(name)]
    paths = [*shared_paths, *(directory.parent / package_name).rglob("*.py")]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sorted(paths))).digest()
