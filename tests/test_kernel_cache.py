"""A damaged or stale numba cache is a cache miss."""

import numba
import pytest

from seqtag.kernels import kernel_cache
from seqtag.kernels.jit import compile_kernel


def add_one(value):
    return value + 1


def flip_middle_byte(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


def count_compilations():
    """Call `add_one` through a new dispatcher, which has only the disk cache, and return its cache miss count."""
    dispatcher = compile_kernel(add_one)
    assert dispatcher(1) == 2
    return dispatcher.stats.cache_misses.total()


@pytest.fixture(autouse=True)
def _fill_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    assert count_compilations() == 1


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda content: b"", lambda content: content[:-20], lambda content: bytes(len(content)), flip_middle_byte],
    ids=["empty", "truncated", "zeroed", "flipped_byte"],
)
def test_damaged_file_is_compiled_again_and_replaced(tmp_path, pattern, damage):
    [path] = tmp_path.rglob(pattern)
    path.write_bytes(damage(path.read_bytes()))
    assert [count_compilations(), count_compilations()] == [1, 0]


def test_changed_callee_source_invalidates_the_cache(monkeypatch):
    monkeypatch.setattr(kernel_cache, "_hash_callee_sources", lambda _: b"another version")
    assert [count_compilations(), count_compilations()] == [1, 0]


@pytest.mark.parametrize("callee_name", ["structs/chain/callee.py", "kernels/simd.py"])
def test_source_hash_covers_subpackages_and_shared_modules(callee_name, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "__file__", str(tmp_path / "kernels" / "kernel_cache.py"))
    callee_path = tmp_path / callee_name
    callee_path.parent.mkdir(parents=True)
    callee_path.write_text("value = 1")
    original_hash = kernel_cache._hash_callee_sources.__wrapped__("structs")
    callee_path.write_text("value = 2")
    assert kernel_cache._hash_callee_sources.__wrapped__("structs") != original_hash
