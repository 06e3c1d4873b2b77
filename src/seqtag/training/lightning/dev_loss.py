"""The loss on a fixed sample of dev, which the learning curves compare with the training loss."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import torch

from seqtag.core.records import Document, Sentence
from seqtag.features.batches import build_length_batches
from seqtag.models.model import Model
from seqtag.training.lightning.examples import Examples

# The sample costs one more forward pass in each validation.
_SAMPLE_TOKENS = 2048
_BATCH_TOKENS = 1024


class DevLoss:
    """Holds the collated batches of evenly spaced dev passages, about `_SAMPLE_TOKENS` tokens in total.

    Args:
        documents: The dev set.
        model: The model in training.
    """

    def __init__(self, documents: Sequence[Document], model: Model) -> None:
        labels = set(model.model_config.labels)
        examples = Examples(
            [Document(tuple(_mask_new_labels(item, labels) for item in document.sentences)) for document in documents],
            model,
        )
        stride = math.ceil(sum(examples.lengths) / _SAMPLE_TOKENS)
        passages = examples.passages[::stride]
        lengths = examples.lengths[::stride]
        self.model = model
        self.token_count = sum(lengths)
        self.batches = [
            examples.collate_passages([passages[index] for index in indices])
            for indices in build_length_batches(lengths, _BATCH_TOKENS)
        ]

    def compute_loss(self, device: torch.device) -> float:
        """Return the mean loss per token. The model must be in evaluation mode.

        Args:
            device: The model's device.
        """
        return sum(float(self.model.compute_loss(batch.to(device))) for batch in self.batches) / self.token_count


def _mask_new_labels(sentence: Sentence, labels: Collection[str]) -> Sentence:
    """Mark as unannotated each mention whose label is not in `labels`, since the model has no output for it."""
    mentions = tuple(mention for mention in sentence.mentions if mention.label in labels)
    if len(mentions) == len(sentence.mentions):
        return sentence
    unknown_indices = {index for start, end, _ in sentence.mentions for index in range(start, end)}
    unknown_indices.difference_update(*(range(start, end) for start, end, _ in mentions))
    unknown_indices.update(sentence.unknown_indices)
    return replace(sentence, mentions=mentions, unknown_indices=tuple(sorted(unknown_indices)))
