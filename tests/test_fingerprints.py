"""A changed input is rejected on resume, on a finished run and in a sweep. A moved one is accepted."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import SAMPLE, SMALL
from safetensors.torch import load_file, save_file

import seqtag

QUICK = (*SMALL, "trainer.max_epochs=1", "trainer.limit_train_batches=2")
DATA = f"data.dir={SAMPLE}"


@pytest.fixture(scope="module")
def model_directories(tmp_path_factory):
    return [
        seqtag.train(*QUICK, f"seed={seed}", f"run_dir={tmp_path_factory.mktemp('model')}").model_dir for seed in (1, 2)
    ]


@pytest.fixture(params=["data.train", "embedder.path", "model.char_vectors", "teacher", "init_from", "embedder.name"])
def changeable_input(request):
    """Create an input at `input`. Return its key, the other overrides of a run, and a function that changes it."""
    key = request.param
    path = Path("input")
    if key in ("teacher", "init_from"):
        first, second = request.getfixturevalue("model_directories")
        shutil.copytree(first, path)
        return key, [DATA, "embedder=scratch"], lambda: shutil.copytree(second, path, dirs_exist_ok=True)
    if key == "embedder.name":
        from tiny_encoders import save_encoder

        weights_path = save_encoder("wordpiece", path) / "model.safetensors"
        negated = {name: -weight for name, weight in load_file(weights_path).items()}
        return key, [DATA, "embedder=subword"], lambda: save_file(negated, weights_path)
    if key == "data.train":
        path.write_text((SAMPLE / "train.txt").read_text().replace("B-PER", "B-LOC", 1))
        return key, [DATA, "embedder=scratch"], lambda: shutil.copyfile(SAMPLE / "train.txt", path)
    path.write_text("a 0.1 0.2 0.3\nb 0.3 0.2 0.1\n")
    other_overrides = ["embedder=vectors"] if key == "embedder.path" else ["embedder=scratch", "model.char_dim=3"]
    return key, [DATA, *other_overrides], lambda: path.write_text("a 0.1 0.2 0.3\nb 0.3 0.2 0.9\n")


def test_changed_input_is_rejected_and_moved_input_accepted(changeable_input, command):
    key, other_overrides, change_input = changeable_input
    overrides = *QUICK, *other_overrides
    command("-m", *overrides, f"{key}=input", "seed=1", "run_dir=sweep")
    (shutil.copytree if Path("input").is_dir() else shutil.copyfile)("input", "moved")
    change_input()

    assert f"{key} (" in command("-m", *overrides, f"{key}=input", "seed=2", "run_dir=sweep", status=2).err
    output = command("-m", *overrides, f"{key}=moved", "seed=1", "run_dir=sweep")
    assert "0 of 1 points are pending" in output.err

    assert f"{key} (" in command("resume=sweep/0", status=2).err
    assert "overall" in command("resume=sweep/0", f"{key}=moved").out
    Path("sweep/0/metrics.json").unlink()
    assert f"{key} (" in command("resume=sweep/0", status=2).err
    assert "overall" in command("resume=sweep/0", f"{key}=moved").out
    Path("moved").rename("elsewhere")
    assert "not verified" in command("resume=sweep/0").err


def test_seeds_on_moved_data_share_a_row(command):
    shutil.copytree(SAMPLE, "moved")
    command("-m", *QUICK, "embedder=scratch", DATA, "seed=1", "run_dir=sweep")
    output = command("-m", *QUICK, "embedder=scratch", "data.dir=moved", "seed=1,2", "run_dir=sweep")
    header, row = output.out.splitlines()[:2]
    assert header.startswith("seeds") and row.startswith("2 ") and "1 of 2 points" in output.err


def test_finished_run_checks_lists_and_tolerates_deleted_files(write, command):
    records = [(["Ada", "ran"], ["B-PER", "O"]), (["Bo", "sat"], ["B-PER", "O"])]
    overrides = *QUICK, "embedder=scratch", f"data.test={write('Cy B-PER')}", "resume=job", "run_dir=job"
    metrics = seqtag.train(*overrides, train=records).metrics
    assert seqtag.train(*overrides, train=iter(records)).metrics == metrics
    with pytest.raises(seqtag.SeqtagError, match="began on other data"):
        seqtag.train(*overrides, train=[*records, records[0]])
    assert "resume keeps teacher" in command("resume=job", "teacher=job", status=2).err
    Path("data.txt").unlink()
    assert "not verified: data" in command("resume=job").err
    assert json.loads(Path("job/metrics.json").read_text()) == metrics
