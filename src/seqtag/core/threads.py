"""Running jobs on several threads. No thread outlives a call, because a persistent pool deadlocks in a forked child."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

_Result = TypeVar("_Result")
_thread_state = threading.local()


def get_thread_count() -> int:
    """Return torch's thread count if torch is loaded, else OMP_NUM_THREADS, else the cores that the process may use.

    Jobs that run at once divide that count between them.
    """
    if job_thread_count := getattr(_thread_state, "thread_count", 0):
        return int(job_thread_count)
    if (get_torch_threads := getattr(sys.modules.get("torch"), "get_num_threads", None)) is not None:
        return int(get_torch_threads())
    configured_count = os.environ.get("OMP_NUM_THREADS", "")
    if configured_count.isdecimal() and int(configured_count):
        return int(configured_count)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def run_jobs(jobs: Sequence[Callable[[], _Result]], *, use_threads: bool = True) -> list[_Result]:
    """Call each job, and return the results in order.

    Args:
        jobs: Functions with no arguments.
        use_threads: Whether to run up to `get_thread_count()` of them at once.
    """
    thread_count = min(len(jobs), get_thread_count()) if use_threads else 1
    if thread_count <= 1:
        return [job() for job in jobs]
    if thread_count < len(jobs):
        return run_jobs_in_pool(jobs, thread_count)
    run_job = partial(_run_parallel_job, get_thread_count() // thread_count)
    with ThreadPoolExecutor(thread_count - 1) as pool:
        futures = [pool.submit(run_job, job) for job in jobs[1:]]
        return [run_job(jobs[0]), *(future.result() for future in futures)]


def run_jobs_in_pool(jobs: Iterable[Callable[[], _Result]], thread_count: int) -> list[_Result]:
    """Start each job as soon as `jobs` yields it, and return the results in order.

    Args:
        jobs: Functions with no arguments. The calling thread iterates over them.
        thread_count: The maximum number of jobs that run at once.
    """
    with ThreadPoolExecutor(thread_count) as pool:
        return list(pool.map(partial(_run_parallel_job, max(get_thread_count() // thread_count, 1)), jobs))


@contextmanager
def override_thread_count(thread_count: int) -> Iterator[None]:
    """Make `get_thread_count` return `thread_count` on the calling thread, inside the block.

    Args:
        thread_count: A positive number.
    """
    previous_count = getattr(_thread_state, "thread_count", 0)
    _thread_state.thread_count = thread_count
    try:
        yield
    finally:
        _thread_state.thread_count = previous_count


def _run_parallel_job(thread_count: int, job: Callable[[], _Result]) -> _Result:
    with override_thread_count(thread_count):
        return job()
