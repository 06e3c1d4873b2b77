"""Sweeps, their launchers and their tables."""

import csv
import io
import json
import re
import shutil
import sqlite3
import statistics
from contextlib import closing
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
import yaml
from conftest import SAMPLE, SMALL
from scipy import stats

from seqtag.commands import main
from seqtag.inference.model_directory import load_model
from seqtag.metrics.significance import compute_paired_p_value
from seqtag.models import registry
from seqtag.training import resource_cache, run

QUICK = (*SMALL, "trainer.max_epochs=1")
LEARNING = (*SMALL, "trainer.max_epochs=4", "optimizer.lr=0.03", "model.dropout=0.1")
GRID = ("-m", *LEARNING, "model=bilstm_crf,span_standard", "decoder=viterbi,greedy,global")


def record_calls(monkeypatch, module, name):
    calls = []
    original = getattr(module, name)
    monkeypatch.setattr(module, name, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


def parse_csv_rows(text):
    return list(csv.DictReader(io.StringIO(text.lstrip("\ufeff"))))


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    sweep_directory = tmp_path_factory.mktemp("sweeps") / "my sweep"
    with pytest.MonkeyPatch.context() as patch:
        fit_calls = record_calls(patch, run, "fit_model")
        read_calls = record_calls(patch, resource_cache, "load_corpus")
        assert main([*GRID, "model.span_dim=16", "seed=range(1,3)", f"run_dir={sweep_directory}"]) == 0
    return sweep_directory, len(fit_calls), len(read_calls)


def test_decoders_share_one_training_and_jobs_share_one_corpus(grid):
    sweep_directory, fit_calls, read_calls = grid
    assert (fit_calls, read_calls) == (4, 1)
    models = [json.loads((sweep_directory / f"{number}/model/model.json").read_text()) for number in range(6)]
    assert [model["decoder"] for model in models] == ["viterbi", "viterbi", "greedy", "greedy", "global", "global"]
    weights = [(sweep_directory / f"{number}/model/weights.safetensors").read_bytes() for number in range(6)]
    assert weights[2] == weights[4] != weights[3] == weights[5] and models[2]["model"]["span_dim"] == 16


def test_rerun_trains_only_unfinished_points(grid, command, monkeypatch, tmp_path):
    sweep_directory = shutil.copytree(grid[0], tmp_path / "copy")
    fit_calls = record_calls(monkeypatch, run, "fit_model")
    shutil.rmtree(sweep_directory / "1")
    output = command(*GRID, "decoder=viterbi,greedy,global,nested", "model.span_dim=16", "seed=1,2", "run_dir=copy")
    assert len(fit_calls) == 1 and "3 of 8 points are pending" in output.err and "nested" in output.out
    assert "Skipping model=bilstm_crf decoder=greedy. The model bilstm_crf has no decoder" in output.err
    assert output.out == command("report", "copy").out == (sweep_directory / "table.txt").read_text()


def test_table_matches_run_metrics(grid, command):
    rows = parse_csv_rows(command("report", grid[0], "--format", "csv").out)
    assert [row["rank"] for row in rows] == ["1", "2", "3"] and [bool(row["p"]) for row in rows] == [False, True, True]
    assert sorted((row["dev_f1"] for row in rows), reverse=True) == [row["dev_f1"] for row in rows]
    for row in rows:
        runs = [json.loads((grid[0] / number / "metrics.json").read_text()) for number in row["runs"].split()]
        scores = [metrics["test"]["f1"] for metrics in runs]
        assert float(row["test_f1"]) == pytest.approx(statistics.mean(scores), abs=1e-6)
        assert float(row["test_f1_deviation"]) == pytest.approx(statistics.stdev(scores), abs=1e-6)
    assert command("report", grid[0], "--format", "markdown").out.startswith("| model | decoder | seeds | dev F1 |")
    assert len(ElementTree.parse(grid[0] / "plot.svg").findall("{*}circle")) == 6
    assert "no sweep.json" in command("report", grid[0] / "0", status=2).err


def test_tables_report_parameter_counts(grid, command):
    rows = parse_csv_rows(command("report", grid[0], "--format", "csv").out)
    latex = command("report", grid[0], "--format", "latex").out
    assert latex == (grid[0] / "table.tex").read_text()
    assert latex.startswith(r"\begin{tabular}{llrrrrrr}") and r"bilstm\_crf & viterbi & 2 & " in latex
    assert r" $\pm$ " in latex
    for row in rows:
        model = load_model(grid[0] / row["runs"].split()[0])
        expected = sum(parameter.numel() for parameter in model.parameters())
        assert int(row["parameters"]) == expected
        for file_name in ("table.txt", "table.md", "table.tex"):
            assert f" {expected:,} " in (grid[0] / file_name).read_text()


def test_tasks_are_ranked_separately_and_values_are_escaped(command, write, tmp_path):
    paths = [write("Ada NNP B-PER\nran VBD O\n\n" * 5, name).name for name in ("=SUM(A1)", "<b>|x")]
    overrides = f"data.train={','.join(paths)}", "embedder=scratch", "task=ner,pos", "trainer.max_epochs=1"
    assert command("-m", *overrides).out.count("best") == 2
    assert "0 of 4 points are pending" in command("-m", *overrides).err
    [sweep_directory] = tmp_path.glob("runs/*")
    assert (
        "'=SUM(A1)" in (sweep_directory / "table.csv").read_text()
        and r"\<b>\|x" in (sweep_directory / "table.md").read_text()
    )
    assert r"\textless{}b\textgreater{}\textbar{}x & " in (sweep_directory / "table.tex").read_text()
    assert "<b>|x" in "".join(ElementTree.parse(sweep_directory / "plot.svg").getroot().itertext())
    write("Bo NNP B-PER\nran VBD O\n\n" * 5, paths[0])
    assert "data has changed" in command("-m", *overrides, f"run_dir={sweep_directory}", status=2).err


def test_paired_bootstrap_matches_t_test_and_includes_seed_variance():
    generator = np.random.default_rng(0)
    first = generator.binomial(10, generator.uniform(0.3, 0.9, 500)).astype(float)
    second = (first + generator.choice([-1, 0, 1], 500, p=[0.17, 0.69, 0.14])).clip(0, 10)

    def build_counts(*correct):
        return {str(seed): np.stack([np.full(500, 10), np.full(500, 10), row]) for seed, row in enumerate(correct)}

    assert compute_paired_p_value(build_counts(first), build_counts(second)) == pytest.approx(
        stats.ttest_rel(first, second).pvalue, abs=0.03
    )
    assert (
        compute_paired_p_value(build_counts(first), build_counts(first)) == 1
        and compute_paired_p_value(build_counts(first), build_counts(0.9 * first)) < 0.002
    )
    assert compute_paired_p_value(build_counts(first, first), build_counts(0.8 * first, 1.1 * first)) > 0.2


def test_failed_point_is_isolated_and_retried(command, tmp_path, monkeypatch):
    arguments = "-m", *QUICK, "optimizer.lr=0.01,1e30,0.02", "seed=1", "run_dir=out"
    output = command(*arguments, status=2)
    assert sorted(path.parent.name for path in tmp_path.glob("out/*/metrics.json")) == ["0", "2"]
    assert "1 of 3 points failed" in output.err and "Run 1 (optimizer.lr=1e+30) failed: The loss is not" in output.out
    monkeypatch.setattr(run, "fit_model", lambda *_: 1 / 0)
    output = command(*arguments, status=2)
    assert "1 of 3 points are pending" in output.err and "ZeroDivisionError" in output.out
    assert "Traceback" in (tmp_path / "out/1/error.txt").read_text() and "Traceback" not in output.err


@pytest.mark.parametrize(
    "launcher", ["joblib hydra.launcher.n_jobs=2", pytest.param("submitit_local", marks=pytest.mark.slow)]
)
def test_launcher_matches_sequential_results_and_runs_registered_components(
    launcher, grid, command, tmp_path, monkeypatch
):
    monkeypatch.setattr(registry, "_registered", {})

    @registry.register_component("encoder", "projection")
    class Projection(torch.nn.Linear):  # A worker cannot import a local class.
        def __init__(self, input_dim: int, width: int = 3):
            super().__init__(input_dim, width)
            self.output_dim = width

        def forward(self, states, lengths):
            return super().forward(states)

    overrides = [*GRID[1:], "model=bilstm_crf", "decoder=viterbi", "seed=1,2", "run_dir=out"]
    if launcher.startswith("joblib"):  # submitit_local would start a process for each additional point.
        overrides = ["encoder=recurrent,projection", "+encoder.width=5", *overrides]
    command("-m", *overrides, *f"hydra/launcher={launcher}".split())
    if launcher.startswith("joblib"):
        assert load_model(tmp_path / "out/2").encoder.output_dim == 5
    for name in ("0/model/weights.safetensors", "1/report.txt"):
        assert (tmp_path / "out" / name).read_bytes() == (grid[0] / name).read_bytes()


def test_optuna_maximizes_dev_f1_and_reuses_finished_trials(command, tmp_path, caplog):
    space = "optimizer.lr=tag(log,interval(0.001,0.05))", "model=bilstm_crf,gss", "model.layers=int(interval(1,2))"
    arguments = "-m", *LEARNING, *space, "hydra/sweeper=optuna", "run_dir=out"
    command(*arguments, "hydra.sweeper.n_trials=2")
    caplog.clear()
    command(*arguments, "hydra.sweeper.n_trials=3")
    assert caplog.text.count("Training into") == 1
    rows = parse_csv_rows((tmp_path / "out/table.csv").read_text())
    best = yaml.safe_load((tmp_path / "out/hydra/optimization_results.yaml").read_text())
    assert len(rows) == 3 and best["best_value"] == pytest.approx(float(rows[0]["dev_f1"]), abs=1e-6)
    assert best["best_value"] > float(rows[-1]["dev_f1"])


def test_optuna_grid_sampler_visits_each_point(grid, command, tmp_path, monkeypatch):
    shutil.copytree(grid[0], tmp_path / "out")
    monkeypatch.setenv("SWEEP_DIRECTORY", "out")
    overrides = "model=bilstm_crf", "seed=1,2", "run_dir=${oc.env:SWEEP_DIRECTORY}"
    output = command("-m", *LEARNING, *overrides, "hydra/sweeper=optuna", "hydra/sweeper/sampler=grid")
    assert sorted(re.findall(r"^Run (\d+): \S+=", output.err, re.MULTILINE)) == ["0", "1"]


def test_optuna_stores_trials_in_sqlite(grid, command, tmp_path):
    shutil.copytree(grid[0], tmp_path / "out")
    sweeper = "hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.storage=sqlite:///study.db"
    command("-m", *LEARNING, "model=bilstm_crf", "seed=1,2", "run_dir=out", *sweeper)
    with closing(sqlite3.connect("study.db")) as database:
        assert database.execute("SELECT state FROM trials").fetchall() == [("COMPLETE",)] * 2


def test_tensorboard_logs_dev_f1(quick_train):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    finished_run = quick_train("logger=tensorboard", "trainer.max_epochs=3", f"data.dir={SAMPLE}", "embedder=scratch")
    events = EventAccumulator(str(finished_run.run_dir / "tensorboard")).Reload().Scalars("dev_f1")
    assert len(events) == 3 and max(event.value for event in events) == pytest.approx(finished_run.metrics["dev"]["f1"])
