"""ONNX directories, and taggers in other processes. `test_models.py` exports every model and option."""

import json
import multiprocessing
import os
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest
from conftest import SAMPLE
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import seqtag
from seqtag.export import onnx_directory

TEXT = "Ada flew to Oslo."
# A module that is None in `sys.modules` cannot be imported.
SERVE_SCRIPT = f"""
import sys
sys.modules.update(dict.fromkeys(sys.argv[1:]))
import seqtag.commands.evaluate, seqtag.commands.serve, seqtag.serving.app, seqtag.serving.server
seqtag.commands.main(["predict", "onnx", "--text", {TEXT!r}])
seqtag.commands.main(["task=ner"])
"""


def test_export_runs_without_torch(command, ner_run):
    command("export", ner_run.run_dir, "out/onnx")
    script = f"import seqtag, sys; print(seqtag.load('out/onnx')({TEXT!r}), 'torch' in sys.modules)"
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.stdout, result.stderr) == ("[Ada PER] flew to [Oslo LOC]. False\n", "")
    scores = json.loads(command("evaluate", "out/onnx", SAMPLE / "test.txt", "--json").out)
    assert scores["f1"] == ner_run.metrics["test"]["f1"]
    assert "already exists" in command("export", ner_run.run_dir, "out/onnx", status=2).err
    assert "can only tag" in command("export", "out/onnx", "again", status=2).err
    Path("out/onnx/model.onnx").write_bytes(b"cut short")
    assert "model.onnx does not match its checksum" in command("predict", "out/onnx", "--text", TEXT, status=2).err


def test_export_is_discarded_if_trace_has_constant_size(command, ner_run, tmp_path, monkeypatch):
    monkeypatch.setattr("seqtag.nn.blocks._pack_in_order", sys.modules["seqtag.nn.blocks"]._pack_tightly)
    monkeypatch.setattr(onnx_directory, "_TRACED_BATCH", [[2], [1]])
    assert "The export" in command("export", ner_run.run_dir, "onnx", status=2).err
    assert list(tmp_path.iterdir()) == []


def test_int8_export_reports_f1_and_speed(command, ner_run, monkeypatch):
    monkeypatch.setattr("logging.root.handlers", [])  # as outside pytest
    output, log_output = command("export", ner_run.run_dir, "small", "--int8")
    assert log_output.count("The ONNX model is in") == 1 and "WARNING" not in log_output
    before, after = map(float, re.search(r"F1 ([\d.]+) -> ([\d.]+) with int8", output).groups())
    scores = json.loads(command("evaluate", "small", SAMPLE / "dev.txt", "--json").out)
    assert (before, after) == pytest.approx((100 * ner_run.metrics["dev"]["f1"], 100 * scores["f1"]), abs=0.01)
    assert "tokens/s" in output and b"MatMulInteger" in Path("small/model.onnx").read_bytes()


@pytest.mark.parametrize("start_method", ["spawn", "fork"])
def test_tagger_runs_in_worker_process(command, tagger, ner_run, start_method):
    command("export", ner_run.run_dir, "onnx")
    with multiprocessing.get_context(start_method).Pool(1) as pool:
        for candidate in (tagger, seqtag.load("onnx")):
            assert pool.apply_async(candidate, [TEXT]).get(120).tags == tagger(TEXT).tags


@pytest.mark.slow
def test_ray_example_tags_every_line(ner_run, write, tmp_path):
    texts = write("".join(f"{TEXT} {number}\n" for number in range(50)))
    example = Path(__file__).parents[1] / "examples/tag_on_ray.py"
    environment = {**os.environ, "RAY_USAGE_STATS_ENABLED": "0"}
    arguments = [sys.executable, example, ner_run.run_dir, texts, "out", "--address", "local"]
    result = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    records = [json.loads(line) for path in tmp_path.glob("out/*") for line in path.read_text().splitlines()]
    assert sorted(record["text"] for record in records) == sorted(texts.read_text().splitlines())
    assert all(json.loads(record["spans"])[0]["text"] == "Ada" for record in records)


def test_requirements_cover_every_package_that_serving_imports(command, ner_run):
    command("export", ner_run.run_dir, "onnx")
    lines = [line for line in Path("onnx/requirements.txt").read_text().splitlines() if not line.startswith("#")]
    assert f"numpy=={metadata.version('numpy')}" in lines
    pending = [Requirement(line) for line in lines]
    installed = {"seqtag"}
    while pending:
        requirement = pending.pop()
        installed.add(canonicalize_name(requirement.name))
        environments = [{"extra": extra} for extra in requirement.extras or [""]]
        for dependency in map(Requirement, metadata.requires(requirement.name) or []):
            is_required = dependency.marker is None or any(map(dependency.marker.evaluate, environments))
            if is_required and canonicalize_name(dependency.name) not in installed:
                pending.append(dependency)
    missing_modules = [
        module
        for module, names in metadata.packages_distributions().items()
        if installed.isdisjoint(map(canonicalize_name, names)) and module not in sys.stdlib_module_names
    ]
    assert "torch" in missing_modules
    result = subprocess.run([sys.executable, "-c", SERVE_SCRIPT, *missing_modules], capture_output=True, text=True)
    assert result.stdout == "[Ada PER] flew to [Oslo LOC].\n", result.stderr
    assert "Install seqtag with its dependencies" in result.stderr
