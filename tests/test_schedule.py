"""When a run scores dev and stops, and the Trainer arguments that it accepts."""

import csv
import inspect
import logging

import pytest
import torch
from pytorch_lightning import Trainer
from safetensors.torch import load_file

import seqtag
from seqtag.training.config.composition import _LIGHTNING_KEYS
from seqtag.training.config.schema import TrainerConfig

FROZEN = "optimizer.lr=1e-12"


@pytest.fixture
def train_briefly(quick_train):
    """Train with 4 batches per epoch. A setting with no section is the trainer's."""

    def train_with_options(settings, **lists):
        overrides = [text if "." in text.partition("=")[0] else f"trainer.{text}" for text in settings.split()]
        return quick_train("embedder=scratch", "trainer.limit_train_batches=4", *overrides, **lists)

    return train_with_options


def read_scored_steps(run):
    with (run.run_dir / "logs/metrics.csv").open() as file:
        return [int(row["step"]) + 1 for row in csv.DictReader(file)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (f"max_epochs=9 patience=2 val_check_interval=0.5 {FROZEN}", [2, 4, 6, 8, 10, 12]),
        (f"max_epochs=20 patience=2 check_val_every_n_epoch=3 {FROZEN}", [12, 20]),
        ("max_epochs=5 check_val_every_n_epoch=3", [12, 20]),
        ("max_epochs=3 check_val_every_n_epoch=null val_check_interval=5", [5, 10, 12]),
        ("max_epochs=2 num_sanity_val_steps=2", [4, 8]),
        ("max_epochs=9 max_steps=6", [4, 6]),
        ("max_epochs=9 max_steps=3 accumulate_grad_batches=2 check_val_every_n_epoch=5", [3]),
        ("max_epochs=9 max_time={seconds:0.000001} check_val_every_n_epoch=5", [1]),
        (f"max_epochs=9 patience=1 min_epochs=3 {FROZEN}", [4, 8, 12]),
        (f"max_epochs=9 patience=1 min_steps=9 {FROZEN}", [4, 8, 12]),
    ],
)
def test_patience_counts_epochs_and_the_final_step_is_scored(train_briefly, settings, expected):
    run = train_briefly(settings)
    last = torch.load(run.run_dir / "checkpoints/last.ckpt")
    assert read_scored_steps(run) == expected
    assert last["global_step"] == expected[-1] and last["is_finished"]
    assert torch.load(run.run_dir / "checkpoints/best.ckpt")["global_step"] > 0


def test_dev_with_few_distinct_spans_neither_selects_nor_stops(train_briefly):
    dev = [(["Ada", "ran"], ["O", "B-PER"])] * 40
    run = train_briefly("max_epochs=7 patience=1", train=[(["Ada", "ran"], ["B-PER", "O"])] * 200, dev=dev)
    last = torch.load(run.run_dir / "checkpoints/last.ckpt")["state_dict"]
    weights = load_file(run.model_dir / "weights.safetensors")
    assert run.metrics["epochs"] == 7 and "too few to rank epochs" in run.report
    assert all(torch.equal(weight, last[f"model.{name}"]) for name, weight in weights.items())


@pytest.mark.parametrize(
    "setting",
    [
        "val_check_interval=1000",
        "val_check_interval=0.0",
        "val_check_interval=1.5",
        "limit_train_batches=0",
        "limit_train_batches=0.0001",
        "accumulate_grad_batches=0",
        "accumulate_grad_batches=1.5",
        "check_val_every_n_epoch=0",
        "check_val_every_n_epoch=null",
        "max_steps=0",
        "max_time=00:00:00:00",
        "max_time=5",
        "min_epochs=2",
        "min_steps=1000",
        "limit_test_batches=1",
        "limit_predict_batches=1",
        "log_every_n_steps=1",
        "gradient_clip_val=-1",
        "profiler=xla",
    ],
)
def test_invalid_setting_is_named_before_a_run_directory_exists(quick_train, tmp_path, setting):
    with pytest.raises(seqtag.SeqtagError, match=f"trainer.{setting.partition('=')[0]}"):
        quick_train(f"trainer.{setting}")
    assert not list(tmp_path.iterdir())


def test_every_lightning_argument_rejects_a_wrong_type(quick_train):
    names = inspect.signature(Trainer).parameters.keys() - set(TrainerConfig.__struct_fields__)
    for key in {f"trainer.{name}" for name in names} & _LIGHTNING_KEYS:
        with pytest.raises(seqtag.SeqtagError, match=key):
            quick_train(f"{key}=[1]")


def test_options_take_effect_and_leave_torch_unchanged(train_briefly, caplog):
    caplog.set_level(logging.INFO, "seqtag")
    state = torch.get_rng_state()
    run = train_briefly("enable_model_summary=true profiler=simple deterministic=true")
    assert "Trainable params" in caplog.text
    assert "training_step" in (run.run_dir / "logs/fit-profile.txt").read_text()
    assert torch.equal(torch.get_rng_state(), state) and not torch.are_deterministic_algorithms_enabled()
