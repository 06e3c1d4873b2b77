"""The batches of each epoch, and the iterables that shard them across ranks.

A batch, and each random draw in its step, depends only on the seed, the epoch and the batch's index. A run can
therefore resume from any step, with no generator state to restore. The loaders are not `DataLoader`s, because
Lightning would wrap the sampler of one in a `DistributedSampler` and shard the data a second time.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import torch
from pytorch_lightning import Trainer
from torch import Tensor

from seqtag.core.records import Document
from seqtag.features.batches import build_length_batches, group_consecutive_items
from seqtag.inference.span_predictor import GROUP_TOKENS
from seqtag.training.lightning.examples import Examples


class TrainingBatch(NamedTuple):
    """One rank's shard of a batch. `token_count` is that of the whole batch, and `weight` scales the summed loss.

    A rank whose shard is empty gets a placeholder with `weight` 0, so that all ranks run every step.
    """

    tensors: Mapping[str, Tensor]
    seed: int
    weight: float
    token_count: int


class DocumentBatch:
    """Annotated documents of one split. It is not a collection or a dataclass, so Lightning does not traverse it."""

    def __init__(self, documents: list[Document], split: str = "test") -> None:
        self.documents = documents
        self.split = split


class TrainingPosition(NamedTuple):
    """An epoch index, and the number of that epoch's batches that were consumed."""

    epoch: int
    batch_count: int


class ShuffledBatches:
    """Yields the passage indices and the seed of each batch. Lightning sets the epoch.

    Args:
        lengths: The token count of each passage.
        max_tokens: The size of a batch of passages of similar length, with padding.
        seed: Determines the batches of every epoch.
        batch_size: If given, a batch is this many random passages instead, as in published systems.
    """

    def __init__(self, lengths: list[int], max_tokens: int, seed: int, batch_size: int | None = None) -> None:
        self.lengths = lengths
        self.max_tokens = max_tokens
        self.seed = seed
        self.batch_size = batch_size
        self.epoch = 0
        self.batch_count = len(self._build_batches(np.random.default_rng(0)))
        self.seek_position(TrainingPosition(0, 0))

    def set_epoch(self, epoch: int) -> None:
        """Select the batches that the next iteration yields.

        Args:
            epoch: The epoch index, from 0.
        """
        self.epoch = epoch

    def seek_position(self, position: TrainingPosition) -> None:
        """Make the next iteration skip the consumed batches, if it is over the same epoch.

        Args:
            position: The value of `position` when a checkpoint was saved.
        """
        self.position = position
        self._is_resuming = True

    def __len__(self) -> int:
        return self.batch_count

    def __iter__(self) -> Iterator[tuple[list[int], int]]:
        generator = np.random.default_rng([self.seed, self.epoch])
        batches = self._build_batches(generator)
        seeds = generator.integers(2**31, size=self.batch_count).tolist()
        start = self.position.batch_count if self._is_resuming and self.position.epoch == self.epoch else 0
        self._is_resuming = False
        for index in range(start, self.batch_count):
            self.position = TrainingPosition(self.epoch, index + 1)
            yield batches[index], seeds[index]

    def _build_batches(self, generator: np.random.Generator) -> list[list[int]]:
        if self.batch_size is None:
            return build_length_batches(self.lengths, self.max_tokens, generator)
        order = generator.permutation(len(self.lengths)).tolist()
        return [order[start : start + self.batch_size] for start in range(0, len(order), self.batch_size)]


class TrainingLoader:
    """Yields this rank's shard of each training batch.

    Args:
        examples: The training set.
        sampler: The batches. Lightning calls its `set_epoch`.
        loss_divisor: Divides the summed loss of each batch.
        trainer: The Trainer that the data module is attached to, if any.
    """

    def __init__(
        self,
        examples: Examples,
        sampler: ShuffledBatches,
        loss_divisor: int,
        trainer: Trainer | None,
    ) -> None:
        self.examples = examples
        self.sampler = sampler
        self.loss_divisor = loss_divisor
        self.trainer = trainer

    def __len__(self) -> int:
        return len(self.sampler)

    def __iter__(self) -> Iterator[TrainingBatch]:
        rank, world_size = _get_shard(self.trainer)
        if self.trainer is not None and self.trainer.training:
            # With max_steps, Lightning passes set_epoch one too many after resuming from the end of an epoch.
            self.sampler.set_epoch(self.trainer.current_epoch)
        for indices, seed in self.sampler:
            shard = indices[rank::world_size]
            tensors = self.examples.collate_batch(shard or indices[:1], seed + rank)
            weight = world_size / self.loss_divisor if shard else 0.0  # DDP averages the gradients.
            yield TrainingBatch(tensors, seed + rank, weight, sum(self.examples.lengths[index] for index in indices))


class EvaluationLoader:
    """Yields this rank's shard of each group of documents. No document is repeated, so a shard can be empty.

    Args:
        splits: The documents of each split, by name.
        trainer: The Trainer that the data module is attached to, if any.
    """

    def __init__(self, splits: Mapping[str, list[Document]], trainer: Trainer | None) -> None:
        self.trainer = trainer
        self.groups = [
            (split, group)
            for split, documents in splits.items()
            for group in group_consecutive_items(documents, map(_count_document_tokens, documents), GROUP_TOKENS)
        ]

    def __len__(self) -> int:
        return len(self.groups)

    def __iter__(self) -> Iterator[DocumentBatch]:
        rank, world_size = _get_shard(self.trainer)
        for split, documents in self.groups:
            yield DocumentBatch(documents[rank::world_size], split)


def _get_shard(trainer: Trainer | None) -> tuple[int, int]:
    """Return the rank and the world size. There is no `trainer` if the loader was passed without its data module."""
    if trainer is not None:
        return trainer.global_rank, trainer.world_size
    if torch.distributed.is_available() and torch.distributed.is_initialized():
        return torch.distributed.get_rank(), torch.distributed.get_world_size()
    return 0, 1


def _count_document_tokens(document: Document) -> int:
    return sum(len(sentence.tokens) for sentence in document.sentences)
