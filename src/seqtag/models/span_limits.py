"""Which mentions a model can learn and return."""

import logging
from collections.abc import Sequence

from seqtag.core.records import Document, Mention, flatten_sentences
from seqtag.models.config import MAX_SPAN_WIDTH, ArchitectureConfig
from seqtag.models.registry import is_built_in

log = logging.getLogger(__name__)

_MIN_WIDTH_CUTOFF = 16


def choose_max_width(documents: Sequence[Document]) -> int:
    """Return the width of the widest mention. Above 16 tokens the widest 1% are excluded, as cost grows with width.

    Args:
        documents: The training documents.
    """
    widths = sorted(end - start for sentence in flatten_sentences(documents) for start, end, _ in sentence.mentions)
    cutoff = max(widths[len(widths) * 99 // 100], _MIN_WIDTH_CUTOFF)
    return min(max(width for width in widths if width <= cutoff), MAX_SPAN_WIDTH)


def select_learnable_mentions(mentions: Sequence[Mention], model: ArchitectureConfig) -> tuple[Mention, ...]:
    """Return the mentions that a model can train on. If it learns no overlaps, the first and outermost are kept.

    Args:
        mentions: One sentence's mentions, in text order, outer ones first.
        model: The `model` section.
    """
    learns_overlaps = model.head_traits.learns_overlaps
    return _remove_overlaps(_filter_by_width(mentions, model), nested=learns_overlaps, crossing=learns_overlaps)


def report_unreachable_spans(name: str, documents: Sequence[Document], model: ArchitectureConfig, decoder: str) -> None:
    """Log a warning for the gold spans that are too wide for a model, or that its decoder cannot return.

    Args:
        name: The name of the split or file, for the message.
        documents: The annotated documents.
        model: The `model` section.
        decoder: The decoder's name. A user's decoder is assumed to return nested spans if the head learns them.
    """
    nested = decoder == "nested" if is_built_in("decoder", decoder) else model.head_traits.learns_overlaps
    total_count = 0
    narrow_count = 0
    reachable_count = 0
    for sentence in flatten_sentences(documents):
        narrow_mentions = _filter_by_width(sentence.mentions, model)
        total_count += len(sentence.mentions)
        narrow_count += len(narrow_mentions)
        reachable_count += len(_remove_overlaps(narrow_mentions, nested=nested, crossing=False))
    if narrow_count < total_count:
        message = "%s: %d of %d spans are wider than model.max_width=%d. They are not learned, and count as misses."
        log.warning(message, name, total_count - narrow_count, total_count, model.max_width)
    if reachable_count < narrow_count:
        advice = "" if nested else " For nested spans, use model=span_standard decoder=nested."
        message = "%s: %d of %d spans overlap another, so decoder=%s cannot return them. They count as misses.%s"
        log.warning(message, name, narrow_count - reachable_count, total_count, decoder, advice)


def _filter_by_width(mentions: Sequence[Mention], model: ArchitectureConfig) -> list[Mention]:
    max_width = model.max_width
    return [mention for mention in mentions if max_width is None or mention.end - mention.start <= max_width]


def _remove_overlaps(mentions: Sequence[Mention], *, nested: bool, crossing: bool) -> tuple[Mention, ...]:
    """Keep nested and crossing mentions only if allowed, and one label per range. The input is in text order."""
    kept: list[Mention] = []
    open_ends: list[int] = []
    for mention in mentions:
        open_ends = [end for end in open_ends if end > mention.start]
        is_allowed = all(nested if mention.end <= end else crossing for end in open_ends)
        if is_allowed and not (kept and kept[-1][:2] == mention[:2]):
            kept.append(mention)
            open_ends.append(mention.end)
    return tuple(kept)
