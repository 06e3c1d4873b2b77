"""`seqtag serve`, as a real process on loopback."""

import json
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import quote

import msgspec
import pytest
from http_helpers import send_request

from seqtag.serving.schemas import PredictResponse

SENTENCE = "Ada flew to Oslo."


@contextmanager
def start_server(model, *options):
    arguments = [sys.executable, "-m", "seqtag", "serve", model, "--port", "0", *options]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        try:
            startup_line = process.stderr.readline()
            assert startup_line.startswith("Serving on http://127.0.0.1:"), startup_line + process.stderr.read()
            yield process, int(startup_line.rpartition(":")[2])
        finally:
            process.kill()


@pytest.fixture(scope="module")
def port(ner_run, tmp_path_factory):
    rules = tmp_path_factory.mktemp("rules") / "rules.jsonl"
    rules.write_text(json.dumps({"label": "PRICE", "regex": r"\$\d+"}))
    with start_server(ner_run.run_dir, "--max-body", "300000", "--max-queue", "20", "--rules", rules) as (_, port):
        yield port


def test_routes_return_expected_payloads(port, tagger):
    status, payload = send_request(port, "/predict", {"texts": [SENTENCE, "", ["Ada", "flew"]]})
    assert status == 200 and [prediction["tags"] for prediction in payload["predictions"]] == [
        tagger(SENTENCE).tags,
        [],
        ["B-PER", "O"],
    ]
    assert payload["predictions"][0]["spans"][0] == pytest.approx(tagger(SENTENCE).to_dict()["spans"][0], abs=1e-4)
    assert send_request(port, "/todos/single_sentence?task=" + quote("Ada flew to Oslo."))[1] == {
        "string": SENTENCE,
        "entities": [
            {"word": "Ada", "start": 0, "end": 3, "type": "PER"},
            {"word": "Oslo", "start": 12, "end": 16, "type": "LOC"},
        ],
    }
    assert send_request(port, "/health")[1]["labels"] == [*tagger.labels, "PRICE"]
    assert "texts" in json.dumps(send_request(port, "/openapi.json")[1]["paths"]["/predict"]["post"]["requestBody"])
    assert send_request(port, "/todos/single_sentence")[0] == 422


def test_invalid_request_does_not_affect_concurrent_requests(port):
    expected_status_by_body = {
        b"{": 400,
        b'{"texts": ["\xff"]}': 400,
        b'{"texts": ["\\ud800"]}': 400,
        b'{"texts": [' + b"[" * 100_000: 400,
        b'{"text": "a"}': 422,
        b'{"texts": "a"}': 422,
        b'{"texts": [[1, null]]}': 422,
        b'{"texts": ["%s"]}' % (b"w" * 100_001): 422,
    }
    bodies = [
        body
        for index, invalid_body in enumerate(expected_status_by_body)
        for body in (invalid_body, {"texts": [f"{SENTENCE} {index}"]})
    ]
    with ThreadPoolExecutor(16) as pool:
        responses = list(pool.map(lambda body: send_request(port, "/predict", body), bodies))
    assert [status for status, _ in responses[::2]] == list(expected_status_by_body.values())
    assert [payload["predictions"][0]["tokens"][-1] for _, payload in responses[1::2]] == list(
        map(str, range(len(expected_status_by_body)))
    )


def test_body_size_and_queue_length_are_limited(port):
    assert (
        send_request(port, "/predict", b" " * 300_001)[0]
        == send_request(port, "/predict", iter([b" " * 1000] * 301))[0]
        == 413
    )
    with ThreadPoolExecutor(60) as pool:
        futures = [pool.submit(send_request, port, "/predict", {"texts": [f"{SENTENCE} " * 1500]}) for _ in range(60)]
    assert {future.result()[0] for future in futures} == {200, 503}
    assert send_request(port, "/predict", {"texts": [SENTENCE]})[0] == 200


def test_in_flight_request_completes_after_sigterm(ner_run):
    body = json.dumps({"texts": [f"{SENTENCE} " * 5000]}).encode()
    with start_server(ner_run.run_dir) as (process, port):

        def stream_body_with_sigterm():
            yield body[:100]
            assert send_request(port, "/health")[0] == 200  # The server has now received the first chunk.
            process.send_signal(signal.SIGTERM)
            yield body[100:]

        status, payload = send_request(port, "/predict", stream_body_with_sigterm())
        assert (status, len(payload["predictions"][0]["tags"]), process.wait(60)) == (200, 25_000, 0)


def test_port_in_use_exits_with_error_message(command, ner_run, port):
    assert "Cannot listen" in command("serve", ner_run.run_dir, "--port", port, status=2).err


def test_threshold_applies_to_its_own_request_only(port):
    thresholds = [None, 1, {"PER": 1}, {"LOC": 1}] * 4
    with ThreadPoolExecutor(16) as pool:
        responses = pool.map(
            lambda threshold: send_request(port, "/predict", {"texts": [SENTENCE], "threshold": threshold}), thresholds
        )
    labels = [[span["label"] for span in payload["predictions"][0]["spans"]] for _, payload in responses]
    assert labels == [["PER", "LOC"], [], ["LOC"], ["PER"]] * 4


@pytest.mark.parametrize(
    ("path", "options", "expected"),
    [
        ("/predict", {"treshold": 0.9}, "Did you mean threshold?"),
        ("/predict", {"threshold": 5}, "from 0.01 to 1"),
        ("/predict", {"threshold": {"PERS": 0.5}}, "Did you mean PER?"),
        ("/predict", {"redact": ["PERS"]}, "Did you mean PER?"),
        ("/predict", {"redact": []}, "$.redact"),
        ("/predict", {"texts": ["a", [1]]}, "index 1"),
        ("/predict?threshold=0.9", {}, "no effect in the URL"),
    ],
)
def test_invalid_option_is_refused(port, path, options, expected):
    status, payload = send_request(port, path, {"texts": [SENTENCE], **options})
    assert status == 422 and expected in payload["detail"]


@pytest.mark.parametrize(("redact", "expected"), [(True, "[PER] flew to [LOC]."), (["LOC"], "Ada flew to [LOC].")])
def test_sentences_and_redacted_text_match_the_schema(port, redact, expected):
    _, payload = send_request(
        port, "/predict", {"texts": [f"{SENTENCE} It fell."], "sentences": True, "redact": redact}
    )
    [prediction] = payload["predictions"]
    assert prediction["redacted"] == f"{expected} It fell."
    assert [(span["start_char"], span["end_char"]) for span in prediction["sentences"]] == [(0, 17), (18, 26)]
    assert msgspec.convert(payload, PredictResponse) == payload  # A key that the schema omits would be dropped.


def test_rules_apply_to_spans_and_redaction(port):
    _, payload = send_request(port, "/predict", {"texts": ["Ada paid $12."], "threshold": 1, "redact": ["PRICE"]})
    [prediction] = payload["predictions"]
    assert [span["text"] for span in prediction["spans"]] == ["$12"] and prediction["redacted"] == "Ada paid [PRICE]."


def test_openapi_describes_every_field(port):
    _, description = send_request(port, "/openapi.json")
    for methods in description["paths"].values():
        for route in methods.values():
            for response in route["responses"].values():
                name = response["content"]["application/json"]["schema"]["$ref"].rpartition("/")[2]
                assert name in description["components"]["schemas"]
    request = description["paths"]["/predict"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    for schema in (request, *description["components"]["schemas"].values()):
        assert all(field["description"] for field in schema["properties"].values())
