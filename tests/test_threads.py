"""Thread settings that keep training fast beside other programs. `benchmarks/busy_core.py` measures their effect."""

import os
import subprocess
import sys

import pytest
import torch

from seqtag.core.threads import get_thread_count, run_jobs
from seqtag.models.model import Model


@pytest.mark.skipif(sys.platform != "linux", reason="needs GNU OpenMP")
@pytest.mark.parametrize(("user_environment", "expected"), [({}, "200"), ({"GOMP_SPINCOUNT": "7"}, "7")])
def test_torch_starts_with_a_short_spin_wait(user_environment, expected):
    script = "import os, seqtag; seqtag.CRF; print(os.environ.get('GOMP_SPINCOUNT'))"
    environment = os.environ | {"OMP_DISPLAY_ENV": "verbose"} | user_environment
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{expected}'" in result.stderr
    assert result.stdout.strip() == str(user_environment.get("GOMP_SPINCOUNT"))


@pytest.mark.parametrize(
    ("overrides", "expected"), [((), 1), (("model.hidden_size=256", "trainer.batch_sentences=48"), 2)]
)
def test_only_small_steps_use_one_thread(quick_train, two_threads, monkeypatch, overrides, expected):
    thread_counts = set()
    compute_loss = Model.compute_loss

    def record_thread_count(*arguments):
        thread_counts.add((torch.get_num_threads(), get_thread_count()))
        return compute_loss(*arguments)

    monkeypatch.setattr(Model, "compute_loss", record_thread_count)
    quick_train(*overrides)
    assert (thread_counts, torch.get_num_threads()) == ({(expected, 2)}, 2)


@pytest.mark.parametrize(("job_count", "expected"), [(1, 4), (2, 2), (9, 1)])
def test_concurrent_jobs_divide_the_threads(job_count, expected, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 4)
    assert run_jobs([get_thread_count] * job_count) == [expected] * job_count
    assert get_thread_count() == 4
