"""Downloads, against a mock hub on loopback. Each runs in a new process, since the client reads its settings once."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from conftest import approximate_prediction
from tiny_encoders import save_encoder

import seqtag

OLD_COMMIT = "a" * 40
NEW_COMMIT = "b" * 40
DOWNLOAD_SCRIPT = """
import sys
from seqtag import SeqtagError
from seqtag.features.hub import get_model_file, resolve_revision
try:
    revision = resolve_revision("mock/model", None if sys.argv[1] == "-" else sys.argv[1], "tokenizer.json")
    print(revision, *(get_model_file("mock/model", name, revision).read_text() for name in sys.argv[2:]))
except SeqtagError as error:
    print(error)
"""
FIND_MODELS_SCRIPT = """
import sys
from seqtag import SeqtagError
from seqtag.inference.model_directory import read_model_config
for address in sys.argv[1:]:
    try:
        print(read_model_config(address)[0])
    except SeqtagError as error:
        print(error)
"""
TRAIN_TWICE_SCRIPT = """
import http.client, os, seqtag
settings = "embedder=transformer", "embedder.name=mock/model", "trainer.max_epochs=1"
seqtag.train(*settings)
connection = http.client.HTTPConnection(os.environ["HF_ENDPOINT"].removeprefix("http://"))
connection.request("HEAD", "/second-run")
connection.getresponse()
seqtag.train(*settings, "run_dir=second")
"""


class MockHubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.request_paths.append(self.path)
        revision, _, file_name = self.path.partition("/resolve/")[2].partition("/")
        commit = self.server.main_commit if revision == "main" else revision
        content = self.server.files.get(commit, {}).get(file_name)
        status_code, error_code = self.server.failure or (200, "")
        if content is None and not self.server.failure:
            status_code = 404
            error_code = "EntryNotFound" if commit in self.server.files else "RevisionNotFound"
        content = content if status_code == 200 else b""
        self.send_response(status_code)
        self.send_header("X-Error-Code", error_code)
        self.send_header("X-Repo-Commit", commit)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.files = {
            OLD_COMMIT: {"tokenizer.json": b"old-tokenizer", "model.safetensors": b"old-weights"},
            NEW_COMMIT: {"tokenizer.json": b"new-tokenizer", "model.safetensors": b"new-weights"},
        }
        server.main_commit = OLD_COMMIT
        server.failure = None
        server.request_paths = []
        server.environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
        server.environment |= {
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HOME": str(tmp_path / "cache"),
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
        }
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def run_python(hub, *arguments, **environment):
    command = [sys.executable, *arguments]
    result = subprocess.run(command, env=hub.environment | environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def download_files(hub, *file_names, revision="-", **environment):
    return run_python(hub, "-c", DOWNLOAD_SCRIPT, revision, *file_names, **environment)


def test_all_files_use_pinned_revision_after_main_changes(hub):
    assert download_files(hub) == OLD_COMMIT
    hub.main_commit = NEW_COMMIT
    file_names = "tokenizer.json", "model.safetensors"
    assert download_files(hub, *file_names) == f"{OLD_COMMIT} old-tokenizer old-weights"
    assert download_files(hub, *file_names, revision=NEW_COMMIT) == f"{NEW_COMMIT} new-tokenizer new-weights"


def test_download_errors_name_their_cause(hub):
    assert "HF_HUB_OFFLINE is set" in download_files(hub, HF_HUB_OFFLINE="1")
    assert "no embedder.revision=v9" in download_files(hub, revision="v9")
    hub.failure = 403, "GatedRepo"
    assert "gated. Accept its terms on its page, then log in with `hf auth login`" in download_files(hub)
    hub.failure = 401, "RepoNotFound"
    assert "Check embedder.name" in download_files(hub)


def test_cached_encoder_sends_no_request_and_records_revision(hub, tmp_path):
    encoder_directory = save_encoder("wordpiece", tmp_path / "encoder")
    hub.files[OLD_COMMIT] = {path.name: path.read_bytes() for path in encoder_directory.iterdir()}
    run_python(hub, "-c", TRAIN_TWICE_SCRIPT)
    assert hub.request_paths[-1] == "/second-run"
    assert json.loads((tmp_path / "second/model/model.json").read_text())["embedder"]["revision"] == OLD_COMMIT


def test_model_address_downloads_listed_files_and_then_works_offline(hub, ner_run, tagger):
    files = {path.name: path.read_bytes() for path in ner_run.model_dir.iterdir() if path.name != "README.md"}
    hub.files[NEW_COMMIT] = files | {"unlisted.bin": b"large"}
    hub.main_commit = NEW_COMMIT
    addresses = ["hf://mock/model", f"hf://mock/model@{OLD_COMMIT}", "hf://mock/model@v9", "hf://model", "local/model"]
    directory, *messages = run_python(hub, "-c", FIND_MODELS_SCRIPT, *addresses).splitlines()
    assert seqtag.load(directory)("Ada flew to Oslo.") == approximate_prediction(tagger("Ada flew to Oslo."))
    causes = ["not a seqtag model", "no revision v9", "hf://USER/NAME", "not found"]
    assert all(cause in message for cause, message in zip(causes, messages, strict=True)), messages
    assert not [path for path in hub.request_paths if "unlisted" in path or "local" in path]
    hub.request_paths.clear()
    assert run_python(hub, "-c", FIND_MODELS_SCRIPT, addresses[0], HF_HUB_OFFLINE="1") == directory
    assert hub.request_paths == []
