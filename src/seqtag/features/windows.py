"""Overlapping windows over a sequence that is too long to read at once."""

from collections.abc import Iterator

MAX_WINDOW_SIZE = 512
WINDOW_MARGIN = 64


def iterate_windows(length: int, size: int, margin: int) -> Iterator[tuple[slice, slice]]:
    """Yield each window as a slice of the sequence, with the slice of that window whose results are kept.

    The kept slices partition the sequence.

    Args:
        length: The length of the sequence.
        size: The maximum length of a window.
        margin: The minimum context on each side of a kept slice, except at the ends of the sequence.
    """
    covered_end = 0
    while covered_end < length:
        start = max(min(covered_end - margin, length - size), 0)
        end = min(start + size, length)
        kept_end = end if end == length else end - margin
        yield slice(start, end), slice(covered_end - start, kept_end - start)
        covered_end = kept_end
