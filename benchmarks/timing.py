"""Timing and table printing for the benchmarks."""

import statistics
import time


def measure_median_seconds(function, budget_seconds=0.3):
    """Return the median duration of `function`, called repeatedly for `budget_seconds` and at least once."""
    durations = []
    deadline = time.perf_counter() + budget_seconds
    while not durations or time.perf_counter() < deadline:
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return statistics.median(durations)


def print_header(*names):
    """Print the header of a Markdown table with the column names `names`."""
    print_row(*names)
    print_row(*["---"] * len(names))


def print_row(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
