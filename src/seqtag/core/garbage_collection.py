"""Keeping the cyclic garbage collector from scanning objects that are not garbage."""

import atexit
import gc
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_pausing_threads: list[int] = []


@contextmanager
def pause_garbage_collector() -> Iterator[None]:
    """Disable the garbage collector inside the block.

    This speeds up code that allocates many tuples and no cycles, which the collector would traverse repeatedly.

    Only a block that is entered with the collector enabled disables it, and that block enables it again on exit. Blocks
    that overlap in several threads therefore cannot leave it disabled.
    """
    if not gc.isenabled():
        yield
        return
    thread_id = threading.get_ident()
    _pausing_threads.append(thread_id)
    try:
        gc.disable()
        yield
    finally:
        gc.enable()
        _pausing_threads.remove(thread_id)


def freeze_live_objects() -> None:
    """Exclude all current objects from garbage collection, until the process exits."""
    gc.freeze()
    atexit.register(gc.unfreeze)  # Triton's extension module reports each object that the last collection leaves.


def _end_orphaned_pauses() -> None:
    """Enable the collector in a forked child, where the other threads that disabled it do not exist."""
    own_pauses = [thread_id for thread_id in _pausing_threads if thread_id == threading.get_ident()]
    if _pausing_threads and not own_pauses:
        gc.enable()
    _pausing_threads[:] = own_pauses


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_end_orphaned_pauses)
