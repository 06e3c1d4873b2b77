"""`predict` and `evaluate`, and the installed wheel."""

import json
import os
import pty
import re
import select
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from conftest import SAMPLE

from seqtag.core.config_directory import CONFIG_DIRECTORY

TEXT = "Ada flew to Oslo."
TAGGED_TEXT = "[Ada PER] flew to [Oslo LOC]."


@pytest.mark.parametrize(
    ("output_format", "expected"),
    [
        ("text", TAGGED_TEXT + "\n"),
        ("conll", "Ada\tB-PER\nflew\tO\nto\tO\nOslo\tB-LOC\n.\tO\n\n"),
        ("html", "</mark> flew to <mark"),
    ],
)
def test_predict_writes_each_output_format(command, ner_run, output_format, expected):
    assert expected in command("predict", ner_run.run_dir, "--text", TEXT, "--output-format", output_format).out


def test_predict_writes_one_record_per_input_line(command, ner_run, write):
    output = command("predict", ner_run.model_dir, "--output-format", "jsonl", write(f"\ufeff{TEXT}\r\n\r\n杭州"))
    records = [json.loads(line) for line in output.out.splitlines()]
    assert [record["text"] for record in records] == [TEXT, "", "杭州"]
    assert records[0].keys() == {"text", "tokens", "tags", "spans"}
    assert records[0]["spans"][1] == {
        **{"label": "LOC", "text": "Oslo", "start": 3, "end": 4, "start_char": 12, "end_char": 16},
        "score": pytest.approx(0.8, abs=0.2),
    }


def test_predict_continues_after_invalid_lines(command, ner_run, write):
    lines = f"{TEXT}\n".encode() * 3 + b"caf\xe9\n" + b"w" * 100_001 + f"\n{TEXT}".encode()
    output = command("predict", ner_run.run_dir, write(lines), status=2)
    assert output.out == f"{TAGGED_TEXT}\n" * 3 + f"\n\n{TAGGED_TEXT}\n"
    assert "data.txt:4: this is not UTF-8" in output.err and "data.txt:5: A text: the token" in output.err


def test_predict_preserves_extra_record_fields(command, ner_run, write):
    valid_line = f'{{"id": 12345678901234567890.10, "text": "{TEXT}", "spans": ["gold"]}}'
    lines = [valid_line, "{oops", '{"id": 2}', '{"text": 5}', '{"text": "\\ud800"}', "", '{"tokens": ["Ada", "flew"]}']
    output = command("predict", ner_run.run_dir, write("\n".join(lines), "texts.jsonl"), status=2)
    first, *errors, last = map(json.loads, output.out.splitlines())
    assert [record["error"].split(":")[1] for record in errors] == ["2", "3", "4", "5"]
    assert output.out.startswith('{"id":12345678901234567890.10,')
    assert (first["input_spans"], first["spans"][0]["text"], last["text"]) == (["gold"], "Ada", "Ada flew")
    assert [f"texts.jsonl:{line}:" in output.err for line in range(1, 8)] == [0, 1, 1, 1, 1, 0, 0]


def test_predict_reads_column_and_document_input(command, ner_run, write):
    columns = write("-DOCSTART- O\n\n" + "Ada x\nflew x\nto x\nOslo x\n\n" * 2)
    assert command("predict", ner_run.run_dir, columns, "--input-format", "conll").out == f"{TAGGED_TEXT[:-1]}\n" * 2
    document_output = command(
        "predict", ner_run.run_dir, write(f"{TEXT}\n{TEXT}\n"), "--input-format=document", "--output-format=jsonl"
    )
    assert json.loads(document_output.out)["text"] == f"{TEXT}\n{TEXT}"


def test_predict_writes_annotation_tool_formats(command, ner_run, write):
    texts = write(json.dumps({"id": 7, "text": f"🙂 {TEXT}"}), "texts.jsonl")
    write(command("predict", ner_run.run_dir, texts).out, "predictions.jsonl")
    for tool in ("doccano", "label-studio"):
        direct = json.loads(command("predict", ner_run.run_dir, texts, "--output-format", tool).out)
        assert json.loads(command("convert", "predictions.jsonl", "-", "--to", tool).out) == direct
        if tool == "doccano":
            assert direct["id"] == 7 and [14, 18, "LOC"] in direct["label"]
    [task] = direct
    assert task["data"] == {"id": 7, "text": f"🙂 {TEXT}"} and "annotations" not in task
    assert task["predictions"][0]["result"][-1]["value"] == {"start": 14, "end": 18, "text": "Oslo", "labels": ["LOC"]}


def test_predict_flushes_each_result_while_pipe_is_open(ner_run):
    arguments = [sys.executable, "-m", "seqtag", "predict", ner_run.run_dir]
    with subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for _ in range(3):
            print(TEXT, file=process.stdin, flush=True)
            assert select.select([process.stdout], [], [], 120)[0] and process.stdout.readline() == TAGGED_TEXT + "\n"
    assert process.returncode == 0


def test_predict_reads_standard_input_and_terminal_prompt(ner_run):
    arguments = [sys.executable, "-m", "seqtag", "predict", ner_run.run_dir]
    pipe_process = subprocess.run(arguments, input=TEXT, capture_output=True, text=True)
    assert (pipe_process.stdout, pipe_process.stderr) == (TAGGED_TEXT + "\n", "")
    controller_descriptor, terminal_descriptor = pty.openpty()
    os.write(controller_descriptor, f"{TEXT}\n\x04".encode())
    terminal_process = subprocess.run(arguments, stdin=terminal_descriptor, capture_output=True, text=True, timeout=120)
    os.close(controller_descriptor)
    os.close(terminal_descriptor)
    assert (terminal_process.returncode, terminal_process.stdout) == (0, TAGGED_TEXT + "\n")
    assert "> " in terminal_process.stderr


def test_evaluate_and_score_reproduce_run_metrics(command, ner_run, tmp_path):
    copied_directory = shutil.copytree(ner_run.model_dir, tmp_path / "moved")
    expected = {key: value for key, value in ner_run.metrics["test"].items() if key != "seqeval"}
    assert json.loads(command("evaluate", copied_directory, SAMPLE / "test.txt", "--json").out) == expected
    assert json.loads(command("score", ner_run.run_dir / "test_predictions.conll", "--json").out) == expected
    assert "overall" in command("evaluate", copied_directory, SAMPLE / "test.txt", "--decoder", "argmax").out
    error = command("evaluate", copied_directory, SAMPLE / "test.txt", "--decoder", "global", status=2).err
    assert "viterbi, argmax" in error


def test_wheel_built_from_sdist_includes_configs_and_samples(tmp_path):
    def run_process(*arguments):
        process = subprocess.run(arguments, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    run_process(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", Path(__file__).parents[1])
    # A new environment that shares this one's dependencies, but not its editable seqtag.
    venv.create("new", symlinks=True)
    [packages] = tmp_path.glob("new/lib/*/site-packages")
    wheel_paths = tmp_path.glob("dist/*.whl")
    run_process(sys.executable, "-m", "pip", "--python", "new/bin/python", "install", "--no-deps", *wheel_paths)
    (packages / "shared.pth").write_text("\n".join(site.getsitepackages()))
    assert run_process("new/bin/python", "-c", "import seqtag; print(seqtag.__file__)").startswith(str(packages))
    # `make test-install` trains and tags from an installed wheel.
    assert "B-PER" in (packages / "seqtag/data/samples/english/train.txt").read_text()
    assert "overall" in run_process("new/bin/seqtag", "score", "--task=ner", SAMPLE / "test.txt", SAMPLE / "test.txt")


@pytest.mark.parametrize("group", ["task", "model", "decoder", "embedder", "recipe"])
def test_help_lists_every_bundled_choice(command, group):
    [listed] = re.findall(rf"^  {group}= +(.*(?:\n {{14}}.*)*)", command("--help").out, re.MULTILINE)
    assert {path.stem for path in (CONFIG_DIRECTORY / group).glob("*.yaml")} <= set(re.findall(r"\w+", listed))
