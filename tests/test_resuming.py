"""A run that is interrupted in any way resumes to the result of an uninterrupted run."""

import json
import math
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from itertools import count

import pytest
import torch
from conftest import SAMPLE, SMALL

import seqtag
from seqtag.models.model import Model
from seqtag.training.lightning import checkpoint_io, checkpoints
from seqtag.training.run_directory import lock_directory

OVERRIDES = (*SMALL, "trainer.max_epochs=4", "trainer.checkpoint_seconds=0", "trainer.word_prediction=0.1")


def read_outcome(run_directory):
    metrics = json.loads((run_directory / "metrics.json").read_text())
    files = ["model/weights.safetensors", "model/model.json", "logs/metrics.csv"]
    return [metrics[key] for key in ("dev", "test", "epochs")], [(run_directory / name).read_bytes() for name in files]


@pytest.fixture(scope="module")
def expected_outcome(tmp_path_factory):
    return read_outcome(seqtag.train(*OVERRIDES, f"run_dir={tmp_path_factory.mktemp('run')}").run_dir)


@contextmanager
def intercept_call(owner, name, number, transform_result):
    """Pass the result of one call of `owner.name` through `transform_result`, counting from 1 outside validation."""
    calls = count(1)
    original = getattr(owner, name)

    def count_call(*arguments, **options):
        result = original(*arguments, **options)
        return transform_result(result) if torch.is_grad_enabled() and next(calls) == number else result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, count_call)
        yield


def raise_interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(
    "extra_overrides",
    [
        "seed=1",
        "trainer.val_check_interval=5 trainer.accumulate_grad_batches=2 trainer.patience=50 trainer.keep_best=2",
        "trainer.patience=1 optimizer.lr=1e-12",
        "trainer.val_check_interval=2 trainer.max_steps=15 trainer.num_sanity_val_steps=1",
        "trainer.check_val_every_n_epoch=2",
    ],
)
def test_resume_after_any_checkpoint_is_exact(extra_overrides, tmp_path):
    """Each process is stopped a few checkpoints later than the previous one, including at the ends of epochs."""
    overrides = (*OVERRIDES, *extra_overrides.split(), "trainer.max_epochs=3", "trainer.limit_train_batches=6")
    uninterrupted_run = seqtag.train(*overrides)
    for stop_count in count():
        try:
            with intercept_call(
                checkpoint_io.AtomicCheckpointIO, "save_checkpoint", 2 + stop_count % 4, raise_interrupt
            ):
                seqtag.train(*overrides, "run_dir=out", "resume=out")
            break
        except KeyboardInterrupt:
            assert stop_count < 30
    assert stop_count >= 3 and read_outcome(tmp_path / "out") == read_outcome(uninterrupted_run.run_dir)


def test_resume_after_signals_is_exact(expected_outcome, tmp_path):
    run_directory = tmp_path / "out"
    for number, status in [(signal.SIGKILL, -9), (signal.SIGTERM, 143), (signal.SIGINT, 130)]:
        last_path = run_directory / checkpoints.LAST_FILE
        previous_mtime = last_path.stat().st_mtime_ns if last_path.exists() else 0
        command = [
            sys.executable,
            "-m",
            "seqtag",
            *([f"resume={run_directory}"] if previous_mtime else [*OVERRIDES, "run_dir=out"]),
        ]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint_handler) as process:
            while process.poll() is None and (not last_path.exists() or last_path.stat().st_mtime_ns == previous_mtime):
                time.sleep(0.01)
            process.send_signal(number)
            stderr = process.stderr.read()
        assert process.returncode == status and "Traceback" not in stderr and "leaked" not in stderr
        assert number == signal.SIGKILL or f"resume={run_directory}" in stderr
    assert read_outcome(seqtag.train(f"resume={run_directory}").run_dir) == expected_outcome


def restore_sigint_handler():
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_moved_run_resumes_and_verifies_its_data(expected_outcome, tmp_path, monkeypatch, command):
    shutil.copytree(SAMPLE, "corpus")
    with intercept_call(Model, "compute_loss", 40, raise_interrupt), pytest.raises(KeyboardInterrupt):
        seqtag.train(*OVERRIDES, "data.dir=corpus", "embedder=scratch", "run_dir=out")
    assert "Continue with resume=" in command("run_dir=out", status=2).err
    assert "resume keeps seed=1" in command("resume=out", "seed=2", status=2).err
    assert "began on other data" in command("resume=out", f"data.dev={SAMPLE / 'test.txt'}", status=2).err
    with lock_directory(tmp_path / "out"):
        assert "Another process" in command("resume=out", status=2).err
    (tmp_path / "out").rename("moved")
    monkeypatch.chdir("corpus")
    assert (
        read_outcome(seqtag.train("resume=../moved/checkpoints/last.ckpt", "run_dir=../copy").run_dir)
        == expected_outcome
    )
    assert not (tmp_path / "moved/model").exists()
    assert "overall" in command("resume=../copy").out


@pytest.mark.parametrize(("owner", "name", "number"), [(Model, "compute_loss", 30), (Model, "load_state_dict", 1)])
def test_full_disk_leaves_a_resumable_run(expected_outcome, tmp_path, owner, name, number):
    """A limit on the size of files makes writes fail as a full disk does: in a checkpoint, and in the model."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)

    def limit_file_size(result):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, limits[1]))
        return result

    try:
        with intercept_call(owner, name, number, limit_file_size), pytest.raises(seqtag.SeqtagError) as error:
            seqtag.train(*OVERRIDES, "run_dir=out")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in str(error.value) and "resume=" in str(error.value)
    assert not list(tmp_path.glob("out/**/.saving*")) and not (tmp_path / "out/model").exists()
    assert read_outcome(seqtag.train("resume=out").run_dir) == expected_outcome


def test_non_finite_loss_saves_the_best_model(tmp_path, command):
    with intercept_call(Model, "compute_loss", 45, lambda loss: loss * math.nan):
        message = command(*OVERRIDES, "run_dir=out", status=2).err
    assert "not finite at step 44" in message and "best model" in message
    scores = [float(row.split(",")[4]) for row in (tmp_path / "out/logs/metrics.csv").read_text().splitlines()[1:]]
    evaluation = json.loads(command("evaluate", "out", SAMPLE / "dev.txt", "--json").out)
    assert evaluation["f1"] == pytest.approx(max(scores)) and not (tmp_path / "out/metrics.json").exists()
