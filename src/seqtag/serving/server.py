"""The listening socket, and the uvicorn server that runs the application on it."""

import socket
import time
from typing import Any

import uvicorn
from fastapi import FastAPI
from typing_extensions import override

from seqtag.core.errors import SeqtagError
from seqtag.serving import admission

_TICKS_PER_SWEEP = 5


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket.

    Args:
        host: An IPv4 or IPv6 address, or a host name.
        port: The port, or 0 for a free one.
    """
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        raise SeqtagError(f"Cannot listen on {host}:{port}: {error}. Try another --port.") from None
    # Connections inherit it. asyncio does not set it on this socket, so a response's body would wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class Server(uvicorn.Server):
    """Also closes a connection that has no request in progress for too long.

    uvicorn has no timeout for a request's headers, or for the rest of a body that the application has refused.

    Args:
        app: The application.
    """

    def __init__(self, app: FastAPI) -> None:
        super().__init__(
            uvicorn.Config(app, log_level="warning", access_log=False, timeout_graceful_shutdown=60, ws="none")
        )
        self._idle_start_times: dict[tuple[Any, Any], float] = {}

    @override
    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_SWEEP == 0:
            self._close_idle_connections()
        return await super().on_tick(counter)

    def _close_idle_connections(self) -> None:
        now = time.monotonic()
        # A connection has a new `cycle` for each request.
        keys = ((connection, getattr(connection, "cycle", None)) for connection in self.server_state.connections)
        self._idle_start_times = {
            key: self._idle_start_times.get(key, now) for key in keys if key[1] is None or key[1].response_complete
        }
        for (connection, _), start_time in self._idle_start_times.items():
            if now - start_time > admission.IDLE_TIMEOUT_SECONDS:
                connection.transport.close()
