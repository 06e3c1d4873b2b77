"""Batching, slicing, cancellation and timeouts in the server."""

import asyncio
import json
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from conftest import SAMPLE
from http_helpers import gate_tagger, send_request, serve_in_thread, wait_until

from seqtag.serving import admission, slicing
from seqtag.serving.batcher import Batcher
from seqtag.serving.server import create_listener

SENTENCE = "Ada flew to Oslo. "
LARGE_TEXT = SENTENCE * 4000
HEADERS = b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"


@pytest.fixture
def one_passage_slices(monkeypatch):
    monkeypatch.setattr(slicing, "_SLICE_SECONDS", 0)


def encode_predictions(predictions):
    return msgspec.json.encode([prediction.to_dict() for prediction in predictions])


def open_connection(port, content):
    connection = socket.create_connection(("127.0.0.1", port), timeout=60)
    connection.sendall(content)
    return connection


def read_until_closed(connection):
    with connection.makefile("rb") as file:
        return file.read()


def test_concurrent_requests_share_a_batch(tagger):
    tagger, backend = gate_tagger(tagger)
    batcher = Batcher(tagger)

    async def submit_concurrently():
        return await asyncio.gather(
            *(batcher.submit_request([f"Ada {index}"], 5, encode_predictions, 0.5) for index in range(32))
        )

    responses = asyncio.run(submit_concurrently())
    assert [json.loads(response)[0]["tokens"][1] for response in responses] == list(map(str, range(32)))
    assert list(map(len, backend.calls[1:])) == [64]


@pytest.mark.parametrize("byte_count", [20, 20_000])
def test_smaller_request_waits_for_one_slice_of_a_large_one(tagger, one_passage_slices, byte_count):
    tagger, backend = gate_tagger(tagger)
    batcher = Batcher(tagger)
    backend.calls.clear()
    backend.gate.clear()
    switch_interval = sys.getswitchinterval()

    async def submit_behind_large_request():
        large = batcher.submit_request([LARGE_TEXT], len(LARGE_TEXT), encode_predictions)
        await asyncio.to_thread(wait_until, lambda: backend.calls)
        small = batcher.submit_request(["Newton"], byte_count, encode_predictions)
        await asyncio.to_thread(wait_until, batcher.queues[0].executor._work_queue.qsize)
        backend.gate.set()
        await small
        large.cancel()
        await batcher.queues[-1].worker

    asyncio.run(submit_behind_large_request())
    assert backend.calls[:2] == [tagger(SENTENCE).tokens, ["Newton"]]
    assert sys.getswitchinterval() == switch_interval


@pytest.mark.parametrize(("tokens_per_second", "expected_size"), [(4100, 160), (100_100, 4000)])
def test_slice_size_follows_measured_rate(monkeypatch, tokens_per_second, expected_size):
    sizes = []

    class Backend:
        model_config = batch_size = pads_batches = decoder_parameters = None

        def get_input_size(self, passage):
            return len(passage[0])

        def __call__(self, passages):
            sizes.append(10 * len(passages))
            return {"scores": np.array([token for [sentence] in passages for token in sentence])}

    monkeypatch.setattr(slicing, "time", SimpleNamespace(perf_counter=lambda: sum(sizes) / tokens_per_second))
    with ThreadPoolExecutor(1) as executor:
        backend = slicing.SlicedBackend(Backend(), executor, lambda: False)
        outputs = backend([[range(start, start + 10)] for start in range(0, 20_000, 10)])
    assert outputs["scores"].tolist() == list(range(20_000))
    assert sizes[0] == 10 and set(sizes[1:-1]) == {expected_size}


def test_sliced_text_equals_whole_text(tagger, one_passage_slices):
    words = [line.split()[0] for line in (SAMPLE / "train.txt").read_text().splitlines() if line.strip()]
    texts = [" ".join(words), " ".join(filter(str.isalpha, words * 2))]  # The second is one long sentence.
    with serve_in_thread(tagger) as (_, port):
        _, payload = send_request(port, "/predict", {"texts": texts})
    for actual, text in zip(payload["predictions"], texts, strict=True):
        expected = tagger(text).to_dict()
        assert actual == expected | {"spans": [pytest.approx(span, abs=1e-4) for span in expected["spans"]]}


def test_disconnect_drops_running_and_queued_requests(tagger, one_passage_slices):
    tagger, backend = gate_tagger(tagger)
    with serve_in_thread(tagger) as (server, port):
        backend.calls.clear()
        backend.gate.clear()
        bodies = [json.dumps({"texts": [text]}).encode() for text in (LARGE_TEXT, "Darwin " + LARGE_TEXT)]
        with open_connection(port, HEADERS % len(bodies[0]) + bodies[0]):
            wait_until(lambda: backend.calls)
            with open_connection(port, HEADERS % len(bodies[1]) + bodies[1]):
                wait_until(lambda: len(server.server_state.tasks) == 2)
        wait_until(lambda: not server.server_state.tasks)
        backend.gate.set()
        assert send_request(port, "/predict", {"texts": ["Newton" + " " * 70_000]})[0] == 200
    assert backend.calls[1:] == [["Newton"]]


def test_stalled_uploads_are_counted_and_timed_out(tagger, monkeypatch):
    with serve_in_thread(tagger, max_queue=3) as (server, port), ExitStack() as stack:
        uploads = [stack.enter_context(open_connection(port, HEADERS % 100 + b"{")) for _ in range(3)]
        wait_until(lambda: len(server.server_state.tasks) == 3)
        assert send_request(port, "/predict", b"")[0] == 503
        refused = stack.enter_context(open_connection(port, HEADERS % 100))
        assert refused.recv(12) == b"HTTP/1.1 503"
        incomplete = [stack.enter_context(open_connection(port, content)) for content in (b"", HEADERS[:20])]
        monkeypatch.setattr(admission, "IDLE_TIMEOUT_SECONDS", 0.1)
        for connection in (*uploads, refused):
            connection.sendall(b" ")
        assert [read_until_closed(connection)[:12] for connection in uploads] == [b"HTTP/1.1 408"] * 3
        assert [read_until_closed(connection) for connection in incomplete] == [b"", b""]
        assert b"queue is full" in read_until_closed(refused)
        monkeypatch.setattr(admission, "IDLE_TIMEOUT_SECONDS", 60)
        assert send_request(port, "/predict", {"texts": [SENTENCE]})[0] == 200


def test_connections_have_tcp_nodelay():
    listener = create_listener("127.0.0.1", 0)
    with listener, socket.create_connection(listener.getsockname()), listener.accept()[0] as connection:
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
