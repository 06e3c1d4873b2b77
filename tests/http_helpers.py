"""A server in a thread of the test process, and a client for it."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager

from seqtag.serving.app import create_app
from seqtag.serving.server import Server, create_listener


class GatedBackend:
    """Records the tokens of each forward pass, and blocks it while `gate` is clear."""

    def __init__(self, backend):
        self.backend = backend
        self.calls = []
        self.gate = threading.Event()
        self.gate.set()

    def __getattr__(self, name):
        return getattr(self.backend, name)

    def __call__(self, passages):
        self.calls.append([token for passage in passages for sentence in passage for token in sentence])
        assert self.gate.wait(60)
        return self.backend(passages)


def gate_tagger(tagger):
    """Return a copy of `tagger`, and its `GatedBackend`."""
    tagger = tagger.copy_with_threshold(None)
    tagger.span_predictor.backend = GatedBackend(tagger.span_predictor.backend)
    return tagger, tagger.span_predictor.backend


@contextmanager
def serve_in_thread(tagger, port=0, max_queue=1000):
    """Yield the server and its port."""
    server = Server(create_app(tagger, max_body=300_000, max_queue=max_queue))
    with create_listener("127.0.0.1", port) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            wait_until(lambda: server.started)
            yield server, listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


def send_request(port, path, body=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request(
            "GET" if body is None else "POST", path, json.dumps(body) if isinstance(body, dict) else body
        )
        response = connection.getresponse()
        return response.status, json.loads(response.read())


def wait_until(get_value, timeout=60):
    """Return the first true result of `get_value`."""
    deadline = time.monotonic() + timeout
    while not (value := get_value()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value
