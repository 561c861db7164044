"""Reads the bodies of requests, within a limit for each and a shared budget for all."""

import asyncio

from aiohttp import web

from testbed.scheduler.responses import RefusedError
from testbed.scheduling.core.outcomes import ErrorKind
from testbed.util.constants import MIB

MAX_HELD_BYTES = 512 * MIB  # Without a budget, a full queue of large requests would take 10 GiB.
MAX_JOINED_ON_LOOP = 2 * MIB  # The chunks of a larger body are joined in a thread.


class BodyReader:
    """Holds the count of bytes that unanswered requests keep in memory."""

    def __init__(self) -> None:
        self._held_bytes = 0

    async def read_and_hold(self, request: web.BaseRequest, max_bytes: int) -> bytes:
        """Read a body, which counts against the budget from its first byte until `release`."""
        _check_size(request.content_length or 0, max_bytes)
        if request.headers.get("Expect", "").lower() == "100-continue":
            await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        chunks = []
        size = 0
        stream = request.content
        try:
            while not stream.at_eof():
                chunk = await stream.readany()
                chunks.append(chunk)
                size += len(chunk)
                self._held_bytes += len(chunk)
                _check_size(size, max_bytes)
                if self._held_bytes > MAX_HELD_BYTES:
                    message = f"unanswered requests hold {MAX_HELD_BYTES // MIB} MiB already"
                    raise RefusedError(ErrorKind.QUEUE_FULL, message)
            if size > MAX_JOINED_ON_LOOP:
                return await asyncio.to_thread(b"".join, chunks)  # This releases the GIL.
            return b"".join(chunks)
        except BaseException as error:
            self._held_bytes -= size
            if isinstance(error, web.RequestPayloadError):
                message = "the body does not match its Content-Encoding or Transfer-Encoding"
                raise RefusedError(ErrorKind.BAD_REQUEST, message) from None
            raise

    def has_room_for(self, body: bytes) -> bool:
        return self._held_bytes + len(body) <= MAX_HELD_BYTES

    def hold(self, body: bytes) -> None:
        """Count a body that was read earlier against the budget, until `release`."""
        self._held_bytes += len(body)

    def release(self, body: bytes) -> None:
        self._held_bytes -= len(body)

    async def read(self, request: web.BaseRequest, max_bytes: int) -> bytes:
        """Read a body that will not wait in a queue, so it counts only while it arrives."""
        body = await self.read_and_hold(request, max_bytes)
        self.release(body)
        return body


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise RefusedError(ErrorKind.TOO_LARGE, f"the body is over {max_bytes // MIB} MiB")
