"""The output guard and the atomic writer, through every command that writes."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import SAMPLE

import seqtag
from seqtag.core.files import replace_atomically


@pytest.fixture(autouse=True)
def copied_inputs(ner_run, tmp_path):
    shutil.copytree(ner_run.run_dir, tmp_path / "run")
    shutil.copy(SAMPLE / "test.txt", tmp_path / "gold.txt")
    shutil.copy(SAMPLE / "dev.txt", tmp_path / "other.txt")


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_shell(command_line):
    result = subprocess.run(f'"{sys.executable}" -m seqtag {command_line}', shell=True, capture_output=True, text=True)
    return result.returncode, result.stderr


@pytest.mark.parametrize(
    "report",
    ["gold.txt", "link.html", "hard_link.html", "other.txt", "run/model/model.json", "run/metrics.json", "run/model"],
)
def test_report_does_not_overwrite_data(command, report):
    Path("link.html").symlink_to("gold.txt")
    Path("hard_link.html").hardlink_to("gold.txt")
    expected = read_all_files()
    assert f"--report {report}" in command("evaluate", "run", "gold.txt", "--report", report, status=2).err
    assert read_all_files() == expected


@pytest.mark.parametrize(
    "command_line",
    [
        "predict run gold.txt >> gold.txt",
        "predict run < gold.txt >> gold.txt",
        "predict run --text Ada >> run/model/model.json",
        "convert gold.txt - --to jsonl >> gold.txt",
        "score other.txt gold.txt >> gold.txt",
        "inspect gold.txt >> gold.txt",
        "data.train=gold.txt >> gold.txt",
    ],
)
def test_standard_output_redirected_to_an_input_is_rejected(command_line):
    expected = read_all_files()
    status, message = run_shell(command_line)
    assert status == 2 and "Standard output is the same file as" in message
    assert read_all_files() == expected


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize(
    ("command_line", "expected"),
    [
        ("score gold.txt gold.txt > /dev/full", "No space left on device"),
        ("convert gold.txt - --to csv > /dev/full", "No space left on device"),
        ("predict run gold.txt >&-", "Standard output is closed"),
        ("predict run <&-", "Standard input is closed"),
    ],
)
def test_closed_or_full_stream_gives_one_error(command_line, expected):
    status, message = run_shell(command_line)
    assert status == 2 and "Traceback" not in message and "Exception" not in message
    assert expected in message.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "mode"),
    [
        ("convert gold.txt out --to jsonl", 0o600),
        ("convert gold.txt out --to brat", 0o700),
        ("export run out", 0o700),
        ("evaluate run gold.txt --report out", 0o600),
    ],
)
def test_an_existing_output_keeps_its_mode(command, arguments, mode):
    output_path = Path("out")
    if mode & stat.S_IXUSR:
        output_path.mkdir(mode)
    else:
        output_path.touch(mode)
    command(*arguments.split())
    assert stat.S_IMODE(output_path.stat().st_mode) == mode
    assert any(output_path.iterdir()) if output_path.is_dir() else output_path.stat().st_size


def test_a_report_replaces_an_earlier_report(command):
    for gold_file in ("gold.txt", "other.txt"):
        command("evaluate", "run", gold_file, "--report", "page")
    assert "other.txt" in Path("page").read_text()


def test_failed_atomic_write_keeps_the_file_and_removes_the_temporary_file():
    expected_files = read_all_files()
    expected_names = sorted(Path().iterdir())
    with pytest.raises(OSError, match="disk full"), replace_atomically(Path("gold.txt")) as temporary_path:
        temporary_path.write_text("half")
        raise OSError("disk full")
    assert (read_all_files(), sorted(Path().iterdir())) == (expected_files, expected_names)


def test_output_follows_a_symlink_and_keeps_a_device_file(command):
    Path("target").touch()
    Path("link").symlink_to("target")
    for output_path in ("link", os.devnull):
        command("convert", "gold.txt", output_path, "--to", "jsonl")
    assert Path("link").is_symlink() and Path("target").read_text().startswith('{"')
    assert Path(os.devnull).is_char_device()


def test_export_refuses_data_without_int8(command):
    assert "--data" in command("export", "run", "out", "--data", "gold.txt", status=2).err


def test_the_version_is_printed(command):
    assert command("--version").out == f"seqtag {seqtag.__version__}\n"
