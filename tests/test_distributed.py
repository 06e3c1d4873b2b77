"""DDP with two real gloo processes on loopback."""

import csv
import os
import socket
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import pytest
import torch
from conftest import SMALL
from pytorch_lightning import Callback, Trainer
from safetensors.torch import load_file

import seqtag

# With no randomness in a step, two ranks must learn what one does.
NO_RANDOMNESS = ("model.dropout=0", "model.word_dropout=0", "trainer.recasing=0")
EXACT = (*SMALL, *NO_RANDOMNESS, "trainer.precision=32", "trainer.accelerator=cpu")


@pytest.fixture
def corpus(write):
    """Three dev sentences for two ranks, and a batch with one sentence."""
    short = "".join("Ada B-PER\nran O\n" * (1 + size % 5) + "\n" for size in range(40))
    train = write(short + "far O\n" * 90)
    dev = write("Ada B-PER\n\nran B-PER\n\nAda B-PER\nran O\n", "dev.txt")
    return *EXACT, f"data.train={train}", f"data.dev={dev}", "embedder=scratch", "trainer.max_epochs=3"


def read_metric_rows(run_directory):
    with (run_directory / "logs/metrics.csv").open() as file:
        return [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]


def assert_runs_close(first, second):
    for actual, expected in zip(read_metric_rows(first), read_metric_rows(second), strict=True):
        assert actual == pytest.approx(expected, abs=1e-4)
    weights = (load_file(run_directory / "model/weights.safetensors") for run_directory in (first, second))
    torch.testing.assert_close(*weights, atol=2e-3, rtol=0)


def test_two_ranks_in_a_sweep_learn_and_score_as_one_device(corpus, command, tmp_path):
    output = command("-m", *corpus, "trainer.devices=1,2", "run_dir=out")
    assert output.err.count("Training into") == 2
    assert_runs_close(tmp_path / "out/0", tmp_path / "out/1")
    assert read_metric_rows(tmp_path / "out/1")[-1]["dev_recall"] == pytest.approx(2 / 3)


@pytest.mark.slow
def test_torchrun_with_two_nodes_matches_one_device(corpus, tmp_path):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        rendezvous = ["--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}", "--nnodes=2"]
    launch = [sys.executable, "-m", "torch.distributed.run", *rendezvous]
    options = {"env": os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, "stdout": subprocess.PIPE, "text": True}
    nodes = [
        subprocess.Popen([*launch, f"--node-rank={rank}", "-m", "seqtag", *corpus, "run_dir=out"], **options)
        for rank in range(2)
    ]
    outputs = [node.communicate(timeout=200)[0] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0] and "overall" in outputs[0] and not outputs[1]
    assert_runs_close(tmp_path / "out", seqtag.train(*corpus).run_dir)


def test_killing_the_command_ends_its_workers_and_the_run_resumes(corpus, tmp_path):
    overrides = *corpus, "trainer.max_epochs=8", "trainer.checkpoint_seconds=0"
    command = [sys.executable, "-m", "seqtag", *overrides, "trainer.devices=2", "run_dir=out"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while process.poll() is None and not (tmp_path / "out/checkpoints/best.ckpt").exists():
            time.sleep(0.01)
        process.kill()
        process.communicate(timeout=60)  # The pipe stays open while any worker is running.
    assert not (tmp_path / "out/metrics.json").exists()
    assert_runs_close(seqtag.train("resume=out", "trainer.devices=1").run_dir, seqtag.train(*overrides).run_dir)


class SentenceCounter(Callback):
    """Appends the epoch and the length of each training sentence to a file per rank."""

    def on_train_batch_start(self, trainer, module, batch, batch_index):
        with Path(f"rank_{trainer.global_rank}.txt").open("a") as file:
            if batch.weight:
                file.writelines(f"{trainer.current_epoch} {length}\n" for length in batch.tensors["lengths"].tolist())


@patch.dict(os.environ, GLOO_SOCKET_IFNAME="lo")  # Also undoes the variables that Lightning sets.
def test_default_ddp_trainer_sees_each_sentence_once_and_scores_as_one_device():
    train = [(["Ada", *["ran"] * length], ["B-PER", *["O"] * length]) for length in range(21)]
    held_out = [(["Ada", "ran"], ["B-PER", "O"]), (["ran"], ["B-PER"]), (["Ada"], ["B-PER"])]
    overrides = *SMALL, "embedder=scratch", "optimizer.lr=0.03"
    module, data_module = seqtag.build_modules(*overrides, train=train, dev=held_out, test=held_out)
    options = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False}
    trainer = Trainer(devices=2, strategy="ddp_fork", max_epochs=2, callbacks=[SentenceCounter()], **options)
    trainer.fit(module, data_module)
    actual = sorted(line for path in Path().glob("rank_*.txt") for line in path.read_text().splitlines())
    assert actual == sorted(f"{epoch} {length}" for epoch in range(2) for length in range(1, 22))
    [expected] = Trainer(devices=1, **options).validate(module, data_module)
    assert {name: float(trainer.callback_metrics[name]) for name in expected} == pytest.approx(expected)
    assert expected["dev_recall"] == trainer.test(module, data_module)[0]["test_recall"] == pytest.approx(2 / 3)
