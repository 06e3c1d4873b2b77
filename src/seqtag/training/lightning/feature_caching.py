"""Filling the feature cache before the first epoch, in batches that use every core."""

from collections.abc import Sequence
from random import Random

from tqdm import tqdm

from seqtag.core.records import Passage, count_tokens
from seqtag.features.batches import group_consecutive_items
from seqtag.models.model import Model


def cache_features(model: Model, passages: Sequence[Passage], *, show_progress: bool) -> None:
    """Compute the features that the cache does not have yet.

    Args:
        model: A model with a frozen encoder, on its training device.
        passages: The training passages.
        show_progress: Whether to show a progress bar on a terminal.
    """
    model.embedder.select_runtime()
    features = model.embedder.features
    batches = list(group_consecutive_items(passages, map(count_tokens, passages), features.batch_size))
    # Parallel jobs that share the cache then divide the work. The order does not affect the features.
    Random().shuffle(batches)
    total = sum(map(count_tokens, passages))
    with tqdm(desc="Features", total=total, unit="word", leave=False, disable=None if show_progress else True) as bar:
        for batch in batches:
            features.get_states(batch)
            bar.update(sum(map(count_tokens, batch)))
