"""The callback that applies the thread count and the allocator options during any Trainer's `fit`."""

from contextlib import ExitStack

from pytorch_lightning import Callback, LightningModule, Trainer
from typing_extensions import override

from seqtag.training.lightning.allocator import retain_freed_memory
from seqtag.training.lightning.data_module import TaggingDataModule
from seqtag.training.lightning.threads import limit_threads


class CPUTuning(Callback):
    """Applies `retain_freed_memory` and `limit_threads` while training runs, and undoes both afterwards."""

    def __init__(self) -> None:
        self._stack = ExitStack()

    @override
    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stack.enter_context(retain_freed_memory())
        data_module = getattr(trainer, "datamodule", None)
        if isinstance(data_module, TaggingDataModule):
            batch_tokens = data_module.token_count / len(data_module.sampler)
            self._stack.enter_context(limit_threads(data_module.examples.model, batch_tokens))

    @override
    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stack.close()

    @override
    def on_exception(self, trainer: Trainer, pl_module: LightningModule, exception: BaseException) -> None:
        self._stack.close()
