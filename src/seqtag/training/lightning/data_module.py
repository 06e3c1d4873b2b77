"""The LightningDataModule: training batches, dev and test documents, and the resume position."""

from collections.abc import Mapping
from typing import Any

import torch
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document
from seqtag.training.config.schema import RunConfig
from seqtag.training.lightning.examples import Examples
from seqtag.training.lightning.feature_caching import cache_features
from seqtag.training.lightning.loaders import (
    DocumentBatch,
    EvaluationLoader,
    ShuffledBatches,
    TrainingLoader,
    TrainingPosition,
)

_MIN_BATCH_TOKENS = 64
_PREDICTION_BATCH_SIZE = 256


class TaggingDataModule(LightningDataModule):
    """The data of a `TaggingModule`. Get one from `seqtag.build_modules`.

    Under DDP each rank takes a shard of every batch, so the optimizer steps and the scores are those of one device,
    whatever `use_distributed_sampler` is.

    Args:
        examples: The training set.
        held_out: The documents of `dev` and of each test set, by name.
        config: The run's config, for the seed and the batch size.
    """

    def __init__(self, examples: Examples, held_out: Mapping[str, list[Document]], config: RunConfig) -> None:
        super().__init__()
        self.examples = examples
        self.dev_documents = held_out["dev"]
        self.test_sets = {name: documents for name, documents in held_out.items() if name != "dev"}
        self.token_count = sum(examples.lengths)
        # A small corpus gets smaller batches, so that an epoch still has enough steps.
        reduced_tokens = max(self.token_count // config.trainer.min_batches, _MIN_BATCH_TOKENS)
        batch_tokens = min(config.trainer.batch_tokens, reduced_tokens)
        self.sampler = ShuffledBatches(examples.lengths, batch_tokens, config.seed, config.trainer.batch_sentences)
        # A fixed divisor gives each token the same weight, however full its batch is.
        self.loss_divisor = config.trainer.batch_sentences or batch_tokens

    @override
    def setup(self, stage: str) -> None:
        # Lightning restores a checkpoint after this hook, so only that checkpoint's position applies.
        self.sampler.seek_position(TrainingPosition(0, 0))

    @override
    def state_dict(self) -> dict[str, Any]:
        return self.sampler.position._asdict()

    @override
    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.sampler.seek_position(TrainingPosition(**state_dict))

    @override
    def train_dataloader(self) -> TrainingLoader:
        model = self.examples.model
        if model.model_config.embedder.traits.has_frozen_encoder:
            passages = [[sentence.tokens for sentence in passage] for passage in self.examples.passages]
            show_progress = self.trainer is not None and self.trainer.progress_bar_callback is not None
            cache_features(model, passages, show_progress=show_progress)
        return TrainingLoader(self.examples, self.sampler, self.loss_divisor, self.trainer)

    @override
    def val_dataloader(self) -> EvaluationLoader:
        return EvaluationLoader({"dev": self.dev_documents}, self.trainer)

    @override
    def test_dataloader(self) -> EvaluationLoader:
        return EvaluationLoader(self._get_test_sets(), self.trainer)

    @override
    def predict_dataloader(self) -> DataLoader[Document]:
        documents: Any = [document for test_set in self._get_test_sets().values() for document in test_set]
        return DataLoader(documents, batch_size=_PREDICTION_BATCH_SIZE, collate_fn=DocumentBatch)

    @override
    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        # A module with CUDA graphs pads the batch on the host, and then copies it.
        if device.type == "cpu" or (self.trainer and getattr(self.trainer.lightning_module, "uses_cuda_graphs", False)):
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def _get_test_sets(self) -> dict[str, list[Document]]:
        if not self.test_sets:
            raise SeqtagError("The data module has no test set. Pass data.test=FILE or test= to build_modules.")
        return self.test_sets
