"""A load generator for a server that the benchmark starts on loopback. Each client sends one request at a time."""

import asyncio
import json
import re
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def start_server(command, environment=None):
    """Run `command` with a free port appended, and yield (process, port) once the port accepts connections."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen([*map(str, command), str(port)], env=environment) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield process, port
        finally:
            process.terminate()


def get_resident_gigabytes(process):
    return int(re.search(r"VmRSS:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1e6


def measure_request_rate(port, batches, client_count):
    """Return requests per second. Each of `batches` is one request's texts. Any status but 200 is an error."""
    bodies = [json.dumps({"texts": texts}).encode() for texts in batches]
    request_header = (
        b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )
    pending_bodies = iter(bodies)

    async def run_client():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for body in pending_bodies:
            writer.write(request_header % len(body) + body)
            response_header = await reader.readuntil(b"\r\n\r\n")
            if not response_header.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"Expected status 200, got: {response_header.decode()}")
            await reader.readexactly(int(re.search(rb"content-length: (\d+)", response_header)[1]))
        writer.close()

    async def run_all_clients():
        await asyncio.gather(*(run_client() for _ in range(client_count)))

    start = time.perf_counter()
    asyncio.run(run_all_clients())
    return len(bodies) / (time.perf_counter() - start)
