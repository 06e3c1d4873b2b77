"""The limits on a request: its size, the time that its upload takes, and the number of requests in progress."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

IDLE_TIMEOUT_SECONDS = 10.0
_MIN_UPLOAD_BYTES_PER_SECOND = 1000
_MAX_FULL_BODIES = 32
_DISCONNECT_POLL_SECONDS = 0.1


@dataclass
class Reservation:
    """One admitted request, and the bytes that it holds."""

    byte_count: int = 0


class AdmissionControl:
    """Counts each request from the end of its headers until its response, including the time of its upload.

    Args:
        max_body: The maximum size of one request, in bytes.
        max_requests: The maximum number of requests in progress.
    """

    def __init__(self, max_body: int, max_requests: int) -> None:
        self.max_body = max_body
        self.max_requests = max_requests
        self.request_count = 0
        self.byte_count = 0

    @contextmanager
    def admit_request(self) -> Iterator[Reservation]:
        """Count a request inside the block, or raise status 503 if there is no capacity for it."""
        if self.request_count >= self.max_requests:
            raise _build_overload_error()
        reservation = Reservation()
        self.request_count += 1
        try:
            yield reservation
        finally:
            self.request_count -= 1
            self.byte_count -= reservation.byte_count

    def reserve_bytes(self, reservation: Reservation, byte_count: int) -> None:
        """Add to the size of a request, or raise status 413 or 503 if that exceeds a limit.

        Args:
            reservation: The result of `admit_request`.
            byte_count: The number of additional bytes.
        """
        self._check_size(reservation.byte_count + byte_count)
        if self.byte_count + byte_count > _MAX_FULL_BODIES * self.max_body:
            raise _build_overload_error()
        reservation.byte_count += byte_count
        self.byte_count += byte_count

    async def read_body(self, request: Request, reservation: Reservation) -> bytearray:
        """Return the body of a request, or raise status 408 if its upload stalls or is too slow.

        Args:
            request: The request.
            reservation: The result of `admit_request`.
        """
        declared_size = int(request.headers.get("content-length", 0))
        self._check_size(declared_size)
        loop = asyncio.get_running_loop()
        start_time = loop.time()
        body = bytearray()
        try:
            async with asyncio.timeout(IDLE_TIMEOUT_SECONDS) as timeout:
                async for chunk in request.stream():
                    self.reserve_bytes(reservation, len(chunk))
                    body += chunk
                    if len(body) != declared_size:
                        progress_time = min(loop.time(), start_time + len(body) / _MIN_UPLOAD_BYTES_PER_SECOND)
                        timeout.reschedule(progress_time + IDLE_TIMEOUT_SECONDS)
        except TimeoutError:
            message = f"The upload timed out after {len(body):,} bytes. Send the whole body without pauses."
            raise HTTPException(408, message, {"Connection": "close"}) from None
        return body

    def _check_size(self, byte_count: int) -> None:
        if byte_count > self.max_body:
            raise HTTPException(
                413, f"The request exceeds --max-body ({self.max_body:,} bytes). Send smaller requests."
            )


async def wait_for_response(request: Request, response: asyncio.Future[bytes]) -> bytes:
    """Return the result of `response`. If the client disconnects first, cancel it and raise `ClientDisconnect`.

    Args:
        request: The request, whose body has been read.
        response: The future of its response.
    """
    try:
        # Polling costs a fast request less than a task that waits for the disconnect.
        while not (await asyncio.wait([response], timeout=_DISCONNECT_POLL_SECONDS))[0]:
            if await request.is_disconnected():
                raise ClientDisconnect
        return response.result()
    finally:
        response.cancel()


def _build_overload_error() -> HTTPException:
    return HTTPException(503, "The queue is full. Retry later.", {"Retry-After": "1"})
