"""Threads, forks, and the process-wide state that loading, tagging and training must preserve."""

import gc
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import seqtag
from seqtag.core.garbage_collection import pause_garbage_collector
from seqtag.inference.torch_state import preserve_torch_state
from seqtag.training.lightning import allocator

FORK_PROGRAM = """
import faulthandler, gc, itertools, os, pathlib, sys, threading
import seqtag

tagger = seqtag.load(sys.argv[1])
if sys.argv[2] == "torch":
    from seqtag.inference import model_directory, torch_backend
    tagger = seqtag.Tagger(torch_backend.TorchBackend(model_directory.load_model(sys.argv[1])))
elif sys.argv[2] == "onnx":
    from seqtag.inference.onnx_backend import OnnxBackend
    tagger = seqtag.Tagger(OnnxBackend(pathlib.Path(sys.argv[1])))
if "torch" in sys.modules:
    sys.modules["torch"].set_num_threads(2)
texts = [f"Ada flew to Oslo with friend{number}." for number in range(300)]
expected = [prediction.tags for prediction in tagger.predict(texts)]
stop = threading.Event()

def tag_until_stopped():
    while not stop.is_set():
        tagger.predict([f"Ada saw word{next(numbers)} in Oslo." for _ in range(100)])

numbers = itertools.count()
threads = [threading.Thread(target=tag_until_stopped, daemon=True) for _ in range(2)]
for thread in threads:
    thread.start()
for _ in range(4):
    stop.wait(0.03)
    if (child := os.fork()) == 0:
        faulthandler.dump_traceback_later(60, exit=True)
        assert gc.isenabled()
        assert [prediction.tags for prediction in tagger.predict(texts)] == expected
        del tagger
        gc.collect()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
stop.set()
for thread in threads:
    thread.join()
assert gc.isenabled()
assert not sys.modules["numba.np.ufunc.parallel"]._is_initialized
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="the platform has no fork")
@pytest.mark.parametrize("backend", ["kernels", "torch", "onnx"])
def test_child_forked_while_other_threads_tag_can_tag(backend, ner_run, command):
    model_directory = ner_run.model_dir
    if backend == "onnx":
        model_directory = "onnx"
        command("export", ner_run.model_dir, model_directory)
    environment = os.environ | {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "PASSIVE"}
    arguments = [sys.executable, "-c", FORK_PROGRAM, model_directory, backend]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr


def test_overlapping_pauses_leave_garbage_collector_enabled(monkeypatch):
    first_pause = pause_garbage_collector()
    first_pause.__enter__()

    def end_first_pause_after_reading():
        first_pause.__exit__(None, None, None)
        return False

    with monkeypatch.context() as patch:
        patch.setattr(gc, "isenabled", end_first_pause_after_reading)
        with pause_garbage_collector():
            pass
    assert gc.isenabled()


@pytest.mark.parametrize("is_enabled", [True, False])
def test_concurrent_tagging_preserves_garbage_collector_state(tagger, is_enabled):
    if not is_enabled:
        gc.disable()
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(tagger, ["Ada flew to Oslo."] * 200))
        assert gc.isenabled() == is_enabled
    finally:
        gc.enable()


def test_concurrent_loads_preserve_random_state(ner_run):
    torch.manual_seed(0)
    actual = []
    with ThreadPoolExecutor(2) as pool:
        loads = [pool.submit(seqtag.load, ner_run.model_dir) for _ in range(2)]
        while not all(load.done() for load in loads):
            actual.append(torch.rand(1).item())
            threading.Event().wait(0.001)
    for load in loads:
        load.result()("Ada flew to Oslo.")
    actual.append(torch.rand(1).item())
    torch.manual_seed(0)
    assert actual == [torch.rand(1).item() for _ in actual]


def test_preserve_torch_state_restores_what_training_sets(quick_train):
    random_state = torch.get_rng_state()
    environment = dict(os.environ)
    with preserve_torch_state():
        quick_train("trainer.deterministic=true")
    assert torch.equal(torch.get_rng_state(), random_state)
    assert not torch.are_deterministic_algorithms_enabled()
    assert dict(os.environ) == environment


def test_allocator_tuned_by_the_user_is_not_changed(monkeypatch):
    libraries = []
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    monkeypatch.setattr(allocator.ctypes, "CDLL", libraries.append)
    with allocator.retain_freed_memory():
        pass
    assert libraries == []
