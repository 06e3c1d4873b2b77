import dataclasses
import gc
import os
import shutil
from pathlib import Path

import pytest
import torch

import seqtag
from seqtag.commands import main
from seqtag.core.garbage_collection import freeze_live_objects, pause_garbage_collector
from seqtag.data.corpus import SAMPLES_DIRECTORY

# Test workers and the processes that they start share the cores.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)

SAMPLE = SAMPLES_DIRECTORY / "english"
SMALL = ("model.hidden_size=32",)


def approximate_prediction(prediction):
    """Return a prediction that equals one whose scores differ by rounding, as those from another word cache do."""
    spans = [dataclasses.replace(span, score=pytest.approx(span.score, abs=1e-5)) for span in prediction.spans]
    return dataclasses.replace(prediction, spans=spans)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    with pause_garbage_collector():  # Collection imports every large library.
        return (yield)


@pytest.fixture(scope="module", autouse=True)
def _freeze_live_objects():
    # Each training run ends with a full collection, which would scan every imported module and kernel again.
    gc.collect()
    freeze_live_objects()


@pytest.fixture(autouse=True)
def _temporary_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def corpora():
    data_directory = os.environ.get("SEQTAG_DATA")
    if not data_directory or not Path(data_directory).is_dir():
        pytest.skip("SEQTAG_DATA does not name the directory of the real corpora")
    return Path(data_directory).resolve()


@pytest.fixture(scope="session")
def ner_run(tmp_path_factory):
    return seqtag.train("task=ner", f"run_dir={tmp_path_factory.mktemp('ner')}")


@pytest.fixture(scope="session")
def tagger(ner_run):
    return seqtag.load(ner_run.model_dir)


@pytest.fixture
def quick_train():
    return lambda *overrides, **keywords: seqtag.train(*SMALL, "trainer.max_epochs=1", *overrides, **keywords)


@pytest.fixture
def write(tmp_path):
    def write_file(content, name="data.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def command(capsys):
    """Run the command in this process, assert its exit status, and return (standard output, standard error)."""

    def run_command(*arguments, status=0):
        capsys.readouterr()
        actual_status = main([str(argument) for argument in arguments])
        output = capsys.readouterr()
        assert actual_status == status, output.err
        return output

    return run_command


@pytest.fixture
def torch_lstm(monkeypatch):
    """Train the LSTM on torch's float32 layer, as a GPU does, and not on the CPU's integer kernels."""
    monkeypatch.setattr("seqtag.nn.recurrent.Recurrent._can_train_on_kernel", lambda *_: False)


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.fixture
def browser(tmp_path):
    program, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not on the PATH")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = program
    quiet = "background-networking", "component-update", "sync", "gpu", "quic"
    for flag in ("headless", "no-first-run", f"user-data-dir={tmp_path / 'browser'}", *(f"disable-{x}" for x in quiet)):
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser
