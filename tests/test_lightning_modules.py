"""`build_modules` under the caller's own Trainer, and callbacks in `seqtag.train`."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from conftest import SAMPLE, SMALL, approximate_prediction
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, LearningRateMonitor, ModelCheckpoint
from pytorch_lightning.loggers import CSVLogger
from safetensors.torch import load_file
from torch.utils.data import DataLoader

import seqtag
from seqtag.training.lightning import checkpoint_io

OVERRIDES = (*SMALL, f"data.dir={SAMPLE}", "embedder=scratch", "trainer.word_prediction=0.1", "optimizer.lr=0.03")
TEXT = "Ada flew to Oslo."


def build_trainer(**arguments):
    defaults = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(accelerator="cpu", **defaults | arguments)


def read_weights(model_directory):
    return load_file(Path(model_directory, "weights.safetensors"))


class StepRecorder(Callback):
    def __init__(self):
        self.learning_rates = []
        self.gradient_norms = []
        self.training_modes = set()

    def on_train_batch_start(self, trainer, module, batch, batch_index):
        self.learning_rates.append(trainer.optimizers[0].param_groups[1]["lr"])
        self.training_modes |= {layer.training for layer in module.modules()}

    def on_train_batch_end(self, trainer, module, *_):
        gradients = [parameter.grad for parameter in module.parameters() if parameter.grad is not None]
        self.gradient_norms.append(float(torch.nn.utils.get_total_norm(gradients)))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A Trainer with Lightning's defaults and stock callbacks, after `fit`, and its two modules."""
    module, data_module = seqtag.build_modules(*OVERRIDES)
    callbacks = [
        EarlyStopping("dev_f1", mode="max"),
        ModelCheckpoint(monitor="dev_f1", mode="max", save_top_k=-1),
        LearningRateMonitor(),
    ]
    logger = CSVLogger(tmp_path_factory.mktemp("trainer"))  # The default where TensorBoard is not installed.
    trainer = Trainer(max_epochs=2, accelerator="cpu", callbacks=callbacks, logger=logger)
    trainer.fit(module, data_module)
    return trainer, module, data_module


def test_default_trainer_gives_the_weights_and_scores_of_the_command(fitted):
    trainer, module, data_module = fitted
    recorder = StepRecorder()
    run = seqtag.train(
        *OVERRIDES, "trainer.max_epochs=2", "trainer.precision=32", "trainer.accelerator=cpu", callbacks=[recorder]
    )
    assert len(recorder.learning_rates) == trainer.global_step
    module.save_model("out")
    torch.testing.assert_close(read_weights("out"), read_weights(run.model_dir), atol=0, rtol=0)
    assert Path("out/model.json").read_text() == (run.model_dir / "model.json").read_text()
    with Path(trainer.logger.log_dir, "metrics.csv").open() as file:
        assert {"dev_f1", "dev_precision", "dev_recall", "train_loss"} <= set(next(csv.reader(file)))
    assert trainer.validate(module, data_module)[0]["dev_f1"] == pytest.approx(run.metrics["dev"]["f1"])
    assert trainer.test(module, data_module)[0]["test_f1"] == pytest.approx(run.metrics["test"]["f1"])


def test_predict_returns_the_predictions_of_the_saved_model(fitted):
    trainer, module, data_module = fitted
    module.save_model("out")
    [predictions] = trainer.predict(module, data_module)
    assert len(predictions) == len(data_module.test_sets["test"]) and any(each.spans for each in predictions)
    expected = approximate_prediction(seqtag.load("out")(TEXT))
    assert trainer.predict(module, DataLoader([TEXT] * 2, batch_size=2)) == [[expected] * 2]


def test_checkpoint_alone_restores_a_module_that_saves_the_same_model(fitted):
    trainer, module, _ = fitted
    shutil.copyfile(max(trainer.checkpoint_callback.best_k_models), "copy.ckpt")
    assert torch.load("copy.ckpt", weights_only=True)["TaggingDataModule"]["epoch"] == 1
    seqtag.TaggingModule.load_from_checkpoint("copy.ckpt").save_model("restored")
    module.save_model("out")
    assert Path("restored/model.json").read_text() == Path("out/model.json").read_text()
    assert json.loads(Path("out/model.json").read_text())["calibration"]["slope"] != 1


def test_run_writes_large_files_once_beside_its_checkpoints(monkeypatch):
    monkeypatch.setattr(checkpoint_io, "_MAX_INLINE_BYTES", 100)
    run = seqtag.train(*OVERRIDES, "trainer.max_epochs=2", "trainer.limit_train_batches=2")
    [vocabulary_path] = run.run_dir.glob("checkpoints/shared-*-vocabulary.json")
    seqtag.TaggingModule.load_from_checkpoint(run.run_dir / "checkpoints/best.ckpt").save_model("out")
    assert Path("out/model.json").read_text() == (run.model_dir / "model.json").read_text()
    vocabulary_path.unlink()
    with pytest.raises(seqtag.SeqtagError, match=vocabulary_path.name):
        seqtag.TaggingModule.load_from_checkpoint(run.run_dir / "checkpoints/best.ckpt")


def test_save_model_replaces_only_a_model_directory(fitted):
    module = fitted[1]
    module.save_model("out")
    module.save_model("out")
    Path("out/notes.txt").write_text("keep")
    for path in ("out", "out/notes.txt", "."):
        with pytest.raises(seqtag.SeqtagError, match="already exists"):
            module.save_model(path)
    assert Path("out/notes.txt").read_text() == "keep"


@pytest.mark.parametrize("limits", [{"max_epochs": -1}, {"max_time": "00:01:00:00"}, {}])
def test_unbounded_trainer_reaches_the_peak_learning_rate(limits):
    class StopAfterSixSteps(StepRecorder):
        def on_train_batch_end(self, trainer, *_):
            trainer.should_stop = trainer.global_step == 6

    recorder = StopAfterSixSteps()
    module, data_module = seqtag.build_modules(*OVERRIDES, "optimizer.lr=0.004")
    build_trainer(callbacks=[recorder], limit_train_batches=4, **limits).fit(module, data_module)
    assert recorder.learning_rates == pytest.approx([0.001, 0.002, 0.003, 0.004, 0.004, 0.004])


@pytest.mark.parametrize(("trainer_limit", "expected"), [(None, 0.01), (0.02, 0.02)])
def test_fit_after_save_and_test_has_dropout_and_clipping(trainer_limit, expected):
    recorder = StepRecorder()
    module, data_module = seqtag.build_modules(*OVERRIDES, "trainer.gradient_clip_val=0.01")
    trainer = build_trainer(max_steps=2, callbacks=[recorder], gradient_clip_val=trainer_limit)
    trainer.test(module, data_module)
    module.save_model("out")
    trainer.fit(module, data_module)
    assert recorder.training_modes == {True}
    assert recorder.gradient_norms == pytest.approx([expected] * 2, rel=1e-3)


@pytest.mark.parametrize("limits", [{"max_epochs": 3}, {"max_steps": 9}])
def test_resume_from_a_stock_checkpoint_is_exact(limits):
    def fit_module(checkpoint_path, *callbacks):
        module, data_module = seqtag.build_modules(*OVERRIDES)
        trainer = build_trainer(
            limit_train_batches=3, callbacks=list(callbacks), enable_checkpointing=bool(callbacks), **limits
        )
        trainer.fit(module, data_module, ckpt_path=checkpoint_path)
        return module.state_dict()

    expected = fit_module(
        None,
        ModelCheckpoint("steps", "{step}", every_n_train_steps=1, save_top_k=-1),
        ModelCheckpoint("epochs", "{epoch}", save_top_k=-1),
    )
    for path in ("steps/step=3.ckpt", "steps/step=4.ckpt", "epochs/epoch=0.ckpt"):
        torch.testing.assert_close(fit_module(path), expected, atol=0, rtol=0, msg=path)


def test_invalid_use_is_reported(fitted, caplog):
    records = [(["Ada", "ran"], ["B-PER", "O"])] * 4
    _, data_module = seqtag.build_modules("embedder=scratch", "trainer.max_epochs=2", train=records, dev=records)
    assert "does not apply trainer.max_epochs" in caplog.text
    with pytest.raises(seqtag.SeqtagError, match="differ in their labels"):
        build_trainer(max_steps=1).fit(fitted[1], data_module)
    with pytest.raises(seqtag.SeqtagError, match="no test set"):
        data_module.test_dataloader()
    with pytest.raises(seqtag.SeqtagError, match="ckpt_path"):
        seqtag.build_modules("resume=out")
    with pytest.raises(seqtag.SeqtagError, match="instances of"):
        seqtag.train(callbacks=[EarlyStopping])


def test_train_runs_stock_callbacks():
    callbacks = [EarlyStopping("dev_f1", mode="max", patience=1), ModelCheckpoint("mine"), LearningRateMonitor("epoch")]
    overrides = "trainer.max_epochs=9", "trainer.limit_train_batches=2", "optimizer.lr=1e-12"
    run = seqtag.train(*OVERRIDES, *overrides, callbacks=callbacks)
    assert run.metrics["epochs"] == 2 and Path("mine/epoch=1-step=4.ckpt").is_file()
    assert "lr-AdamW" in (run.run_dir / "logs/metrics.csv").read_text()
