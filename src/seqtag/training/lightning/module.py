"""The LightningModule that trains, scores and saves any model, under any Trainer."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, cast

import msgspec
import torch
from pytorch_lightning import Callback, LightningModule
from pytorch_lightning.utilities.types import OptimizerLRScheduler
from safetensors import SafetensorError
from torch import Tensor
from torch.nn.utils import clip_grad_norm_, clip_grad_value_
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.core.records import Document
from seqtag.inference.evaluation import evaluate_documents
from seqtag.inference.model_directory import check_model_output, deserialize_model, save_model, serialize_model
from seqtag.inference.tagger import Tagger
from seqtag.inference.torch_backend import create_backend
from seqtag.models.embedders.config import get_embedder_traits
from seqtag.models.heads.chain import TagHead
from seqtag.models.model import Model
from seqtag.training.calibration import build_calibrated_tagger, use_evaluation_mode
from seqtag.training.config.schema import OptimizerConfig
from seqtag.training.lightning import checkpoint_io
from seqtag.training.lightning.bucketing import pad_to_bucket
from seqtag.training.lightning.cpu_tuning import CPUTuning
from seqtag.training.lightning.cuda_graphs import StepGraphs, check_graph_support
from seqtag.training.lightning.data_module import TaggingDataModule
from seqtag.training.lightning.dev_loss import DevLoss
from seqtag.training.lightning.evaluation import EvaluationPass, PredictionList
from seqtag.training.lightning.loaders import DocumentBatch, TrainingBatch
from seqtag.training.lightning.loss_tracker import LossTracker
from seqtag.training.lightning.optimizers import build_lr_schedule, build_optimizer
from seqtag.training.lightning.word_prediction import WordPrediction

MONITOR = "dev_f1"

_MODULE_CONFIG_FILE = "module.json"
_DEV_FILE = "dev.json"


class ModuleConfig(msgspec.Struct, frozen=True):
    """The part of a run's config that the module applies. Dev and test do not annotate the `unscored_labels`."""

    optimizer: OptimizerConfig
    gradient_clip_val: float | None
    gradient_clip_algorithm: Literal["norm", "value"] | None
    word_prediction_weight: float
    unscored_labels: tuple[str, ...]
    has_gold_dev: bool


class TaggingModule(LightningModule):
    """A seqtag model with its optimizer, schedule and gradient clipping. Get one from `seqtag.build_modules`.

    Args:
        model: The model to train.
        module_config: The optimization options.
        calibration_documents: The dev set, to which `save_model` fits the confidences. Checkpoints hold a copy.
        word_prediction: The auxiliary loss, if `module_config` gives it a weight.

    Attributes:
        total_steps: The length of the learning rate schedule. By default it follows from the Trainer's limits.
    """

    def __init__(
        self,
        model: Model,
        module_config: ModuleConfig,
        calibration_documents: Sequence[Document],
        word_prediction: WordPrediction | None = None,
    ) -> None:
        super().__init__()
        self.model = model
        self.module_config = module_config
        self.calibration_documents = calibration_documents
        self.word_prediction = word_prediction
        self.total_steps: int | None = None
        self.uses_cuda_graphs = False  # From trainer.cuda_graphs. It depends on the device, so no checkpoint holds it.
        self._graphs: StepGraphs | None = None
        self._evaluation: EvaluationPass
        self._epoch_loss = LossTracker()
        # DDP would broadcast these constants, such as a frozen vector table, before every step.
        self._ddp_params_and_buffers_to_ignore = sorted(dict(self.named_buffers()).keys() - self.state_dict().keys())

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | os.PathLike[str], map_location: Any = "cpu", **options: Any
    ) -> Self:
        """Return the module of a checkpoint. It needs no corpus and no download, and runs no code from the file.

        Args:
            checkpoint_path: A local checkpoint of any Trainer, or of a run directory.
            map_location: The device of the module.
            options: Further arguments of Lightning's method, such as `strict`, or of a subclass's constructor.
        """
        path = Path(checkpoint_path).expanduser()
        files = checkpoint_io.unpack_files(checkpoint_io.read_checkpoint(path), path)
        module_config = msgspec.json.decode(files.pop(_MODULE_CONFIG_FILE), type=ModuleConfig)
        documents = checkpoint_io.decode_documents(files.pop(_DEV_FILE))
        model = deserialize_model(files).train()
        model.embedder.enable_feature_cache()
        arguments: dict[str, Any] = {"model": model, "module_config": module_config, "calibration_documents": documents}
        if module_config.word_prediction_weight:
            arguments["word_prediction"] = WordPrediction(model.encoder.first_layer_output_dim, ())
        return super().load_from_checkpoint(path, map_location, **{"weights_only": True, **arguments, **options})

    def save_model(self, path: str | os.PathLike[str]) -> None:
        """Write a model directory with the current weights, and with confidences calibrated on dev.

        The module is not changed, so training can continue. Under DDP only rank 0 writes.

        Args:
            path: A new or empty directory, or a model directory to replace.
        """
        if self.global_rank != 0:
            return
        directory = Path(path).expanduser()
        original_config = self.model.model_config
        try:
            check_model_output(directory)
            with use_evaluation_mode(self.model):
                tagger = self._build_calibrated_tagger()
                self.model.model_config = tagger.model_config
                dev = evaluate_documents(tagger, self.calibration_documents, self.module_config.unscored_labels)
            save_model(
                self.model, directory, dev.counts.compute_split_scores() if self.module_config.has_gold_dev else None
            )
        except (OSError, SafetensorError) as error:
            raise SeqtagError(f"Cannot write the model to {directory}: {error}.") from None
        finally:
            self.model.model_config = original_config

    @override
    def setup(self, stage: str) -> None:
        data_module = getattr(self.trainer, "datamodule", None)
        if stage == "fit" and isinstance(data_module, TaggingDataModule):
            data_module.examples.check_model(self.model, self.word_prediction)

    @override
    def configure_callbacks(self) -> list[Callback]:
        callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
        return [] if any(isinstance(callback, CPUTuning) for callback in callbacks) else [CPUTuning()]

    @override
    def configure_optimizers(self) -> OptimizerLRScheduler:
        # Under float16, a fused optimizer would unscale the gradients only after they were clipped.
        fused = getattr(self.trainer.precision_plugin, "scaler", None) is None
        optimizer = build_optimizer(self._build_parameter_groups(), self.module_config.optimizer, fused=fused)
        scheduler = LambdaLR(optimizer, build_lr_schedule(self.trainer, self.module_config.optimizer, self.total_steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    @override
    def configure_gradient_clipping(
        self, optimizer: Optimizer, gradient_clip_val: float | None = None, gradient_clip_algorithm: str | None = None
    ) -> None:
        # Lightning's own hook rejects any fused optimizer under mixed precision, even with nothing to unscale.
        limit = self.module_config.gradient_clip_val if gradient_clip_val is None else gradient_clip_val
        if limit and (gradient_clip_algorithm or self.module_config.gradient_clip_algorithm) == "value":
            clip_grad_value_(self.parameters(), limit)
        elif limit:
            clip_grad_norm_(self.parameters(), limit)

    @override
    def on_train_start(self) -> None:
        self._graphs = None
        if self.uses_cuda_graphs:
            is_single_gpu = self.on_gpu and self.trainer.world_size == 1
            check_graph_support(self.model, is_single_gpu=is_single_gpu, precision=self.trainer.precision)
            self._graphs = StepGraphs(self._compute_losses, self.parameters())

    @override
    def on_train_end(self) -> None:
        self._graphs = None

    @override
    def training_step(self, batch: TrainingBatch, batch_idx: int) -> Tensor:
        torch.default_generator.manual_seed(batch.seed)
        if self.on_gpu:
            torch.cuda.manual_seed(batch.seed)
        if self._graphs is None:
            loss, model_loss = self._compute_losses(batch.tensors)
        else:
            loss, model_loss = self._graphs.replay_step(pad_to_bucket(batch.tensors, cast(TagHead, self.model.head)))
        # All ranks see the same sum, so they stop together if it is not finite.
        total_loss = self.trainer.strategy.reduce(model_loss.detach() * bool(batch.weight), reduce_op="sum")
        self._epoch_loss.add_loss(total_loss, batch.token_count, self.global_step)
        if not getattr(self.trainer.model, "find_unused_parameters", True):
            # Default DDP needs a gradient for every parameter, and a transformer's pooler gets none.
            loss = loss + 0 * sum(parameter.sum() for parameter in self.parameters() if parameter.requires_grad)
        return loss * batch.weight

    @override
    def on_train_epoch_start(self) -> None:
        self._epoch_loss = LossTracker()

    @override
    def on_train_epoch_end(self) -> None:
        self._epoch_loss.read_total()

    @override
    def on_validation_epoch_start(self) -> None:
        self._epoch_loss.read_total()  # Diverged weights must not be scored.
        self._evaluation = EvaluationPass(Tagger(create_backend(self.model)), self.module_config.unscored_labels)

    @override
    def validation_step(self, batch: DocumentBatch, batch_idx: int) -> None:
        self._evaluation.score_batch(batch)

    @override
    def on_validation_epoch_end(self) -> None:
        metrics = self._evaluation.compute_metrics("dev", self.trainer)
        if self.trainer.state.fn == "fit":
            metrics["train_loss"] = self._epoch_loss.read_total() / max(self._epoch_loss.token_count, 1)
            metrics["dev_loss"] = self._dev_loss.compute_loss(self.device)
        self._log_metrics(metrics)

    @override
    def on_test_epoch_start(self) -> None:
        # The saved model applies its threshold to calibrated confidences. Without one, they do not affect the scores.
        has_threshold = self.model.model_config.threshold is not None
        tagger = self._build_calibrated_tagger() if has_threshold else Tagger(create_backend(self.model))
        self._evaluation = EvaluationPass(tagger, self.module_config.unscored_labels)

    @override
    def test_step(self, batch: DocumentBatch, batch_idx: int) -> None:
        self._evaluation.score_batch(batch)

    @override
    def on_test_epoch_end(self) -> None:
        self._log_metrics(self._evaluation.compute_metrics("test", self.trainer))

    @override
    def on_predict_epoch_start(self) -> None:
        self._evaluation = EvaluationPass(self._build_calibrated_tagger(), ())

    @override
    def predict_step(self, batch: Any, batch_idx: int, dataloader_idx: int = 0) -> PredictionList:
        return self._evaluation.predict_batch(batch)

    @override
    def on_predict_end(self) -> None:
        del self._evaluation

    @override
    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[checkpoint_io.FILES_KEY] = self._checkpoint_files
        checkpoint["epoch_loss"] = (self._epoch_loss.read_total(), self._epoch_loss.token_count)

    @override
    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self._epoch_loss = LossTracker(*checkpoint["epoch_loss"])

    @cached_property
    def _checkpoint_files(self) -> dict[str, Tensor]:
        """What a checkpoint holds beside the weights. Training does not change it, so it is serialized once."""
        files = serialize_model(self.model)
        files[_MODULE_CONFIG_FILE] = msgspec.json.encode(self.module_config)
        files[_DEV_FILE] = checkpoint_io.encode_documents(self.calibration_documents)
        return checkpoint_io.pack_files(files)

    @cached_property
    def _dev_loss(self) -> DevLoss:
        return DevLoss(self.calibration_documents, self.model)

    def _compute_losses(self, tensors: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Return the training objective, and the model's loss without the word prediction loss."""
        layer_outputs: list[Tensor] = []
        loss = self.model.compute_loss(tensors, layer_outputs)
        if self.word_prediction is None:
            return loss, loss
        return loss + self.module_config.word_prediction_weight * self.word_prediction(layer_outputs[0], tensors), loss

    def _log_metrics(self, metrics: dict[str, float]) -> None:
        del self._evaluation
        if not self.trainer.sanity_checking:
            for name, value in metrics.items():
                self.log(name, value, prog_bar=name in (MONITOR, "train_loss"), sync_dist=True)

    def _build_calibrated_tagger(self) -> Tagger:
        return build_calibrated_tagger(self.model, self.calibration_documents, self.module_config.unscored_labels)

    def _build_parameter_groups(self) -> list[dict[str, Any]]:
        embedder_group: dict[str, Any] = {"params": list(self.model.embedder.parameters())}
        if (learning_rate := get_embedder_traits(self.model.model_config.embedder).learning_rate) is not None:
            embedder_group["lr"] = learning_rate
        others = [parameter for name, parameter in self.named_parameters() if not name.startswith("model.embedder.")]
        return [embedder_group, {"params": others}]
