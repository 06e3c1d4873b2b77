"""How a sweep divides GPUs among its jobs. The GPUs are simulated by patching torch's queries."""

import os
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import torch

from seqtag import SeqtagError
from seqtag.sweeps import runner
from seqtag.sweeps.jobs import JobContext
from seqtag.sweeps.launchers import LaunchConfig, compose_launch_config
from seqtag.training.config.composition import check_config, compose_config
from seqtag.training.config.overrides import parse_override
from seqtag.training.resource_cache import ResourceCache


def build_launch_config(overrides):
    return compose_launch_config(list(map(parse_override, overrides.split())))


def build_run_config(overrides=""):
    return check_config(compose_config(list(map(parse_override, overrides.split()))))


@pytest.fixture
def machine(monkeypatch):
    """Two GPUs. A test can change their memory and the number of CPU cores."""
    machine = SimpleNamespace(total_memory=80 << 30, core_count=16)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: machine)
    monkeypatch.setattr(torch, "get_num_threads", lambda: machine.core_count)
    return machine


@pytest.mark.parametrize(
    ("overrides", "resources", "expected"),
    [
        ("", {}, 8),
        ("", {"total_memory": 8 << 30}, 4),
        ("", {"core_count": 2}, 2),
        ("embedder=transformer", {}, 2),
        ("trainer.devices=2", {}, 1),
        ("trainer.devices=[1]", {}, 4),
    ],
)
def test_small_jobs_share_a_gpu(machine, overrides, resources, expected):
    vars(machine).update(resources)
    configs = [build_run_config(), build_run_config(overrides)]
    for launcher in ("joblib", "submitit_local"):
        assert build_launch_config(f"hydra/launcher={launcher}").get_concurrency(20, configs) == expected


def test_concurrent_jobs_alternate_between_gpus(machine, tmp_path):
    context = JobContext(tmp_path, ResourceCache(), concurrency=4, thread_count=4, registrations=b"")
    trainer_config = build_run_config().trainer
    with ExitStack() as stack:
        devices = [stack.enter_context(context._allocate_devices(trainer_config))["devices"] for _ in range(4)]
    assert devices == [[0], [1], [0], [1]]


@pytest.mark.parametrize(
    ("overrides", "expected"),
    [
        ("", 1),
        ("hydra/launcher=joblib", 2),
        ("hydra/launcher=joblib hydra.launcher.n_jobs=3", 3),
        ("hydra/launcher=joblib hydra.sweeper.n_jobs=5", 5),
    ],
)
def test_optuna_runs_one_trial_per_gpu_by_default(machine, monkeypatch, overrides, expected):
    def record_launch(launch_config, task_function, sweeps, sweep_directory, concurrency):
        assert f"hydra.sweeper.n_jobs={expected}" in [*launch_config.arguments, *sweeps]
        assert concurrency == expected
        raise KeyboardInterrupt

    monkeypatch.setattr(LaunchConfig, "launch_jobs", record_launch)
    with pytest.raises(KeyboardInterrupt):
        runner.run_sweep(["seed=1,2", "trainer.precision=32", "hydra/sweeper=optuna", *overrides.split()])


@pytest.mark.slow
@pytest.mark.parametrize("visible_devices", [None, "3,GPU-8f2a"])
def test_submitit_local_job_sees_the_parents_gpus(machine, monkeypatch, tmp_path, visible_devices):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible_devices is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    path = tmp_path / "devices.txt"
    build_launch_config("hydra/launcher=submitit_local").launch_jobs(
        lambda _: path.write_text(str(os.environ.get("CUDA_VISIBLE_DEVICES"))), ["+job=0"], tmp_path, 1
    )
    assert path.read_text() == str(visible_devices)


def test_submitit_local_rejects_gpus_per_node():
    with pytest.raises(SeqtagError, match="same GPUs to every job"):
        build_launch_config("hydra/launcher=submitit_local hydra.launcher.gpus_per_node=1")
