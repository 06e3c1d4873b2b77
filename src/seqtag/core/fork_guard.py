"""Delaying `os.fork` until no other thread is inside a model.

A forked child has only the forking thread. Any lock that another thread held, in seqtag, numba, oneDNN or ONNX
Runtime, would stay locked in it, and a cache in mid-update would stay inconsistent.
"""

# Fork hooks run in reverse order of registration. These two modules' hooks take locks that a guarded block may need,
# so they must be registered first.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _ForkGuard:
    """A readers-writer lock: guarded blocks share it, and a fork takes it exclusively and with priority."""

    def __init__(self) -> None:
        self.condition = threading.Condition()
        self.active_threads: set[int] = set()
        self.pending_fork_count = 0

    def acquire_exclusive_lock(self) -> None:
        self.condition.acquire()
        self.pending_fork_count += 1
        self.condition.wait_for(lambda: self.active_threads <= {threading.get_ident()})

    def release_exclusive_lock(self) -> None:
        self.pending_fork_count -= 1
        self.condition.notify_all()
        self.condition.release()

    def reset_in_child(self) -> None:
        self.condition = threading.Condition()
        self.pending_fork_count = 0


_guard = _ForkGuard()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_guard.acquire_exclusive_lock,
        after_in_parent=_guard.release_exclusive_lock,
        after_in_child=_guard.reset_in_child,
    )


@contextmanager
def defer_fork() -> Iterator[None]:
    """Make a fork in another thread wait until this block ends. Blocks may nest, and run in several threads at once."""
    thread_id = threading.get_ident()
    if thread_id in _guard.active_threads:
        yield
        return
    try:
        with _guard.condition:
            while _guard.pending_fork_count:
                _guard.condition.wait()
            _guard.active_threads.add(thread_id)
        yield
    finally:
        with _guard.condition:
            _guard.active_threads.discard(thread_id)
            if _guard.pending_fork_count:
                _guard.condition.notify_all()
