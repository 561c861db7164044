"""Attaches to a container's standard streams, on the event loop.

docker-py's own attachment will not do, since the loop cannot take over a socket that has begun TLS.
"""

import asyncio
import socket

from testbed.invoker.dockerd.endpoint import Endpoint

REQUEST = (
    "POST /v{api_version}/containers/{container}/attach?stream=1&stdin=1&stdout=1&stderr=1 "
    "HTTP/1.1\r\nHost: localhost\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
    "Content-Length: 0\r\n\r\n"
)
END_OF_HEADERS = b"\r\n\r\n"
ACCEPTED = (b"HTTP/1.1 101", b"HTTP/1.1 200")


class _ReplyReader(asyncio.Protocol):
    """Reads the daemon's reply. Nothing follows it until the container starts."""

    def __init__(self) -> None:
        self.reply = b""
        self.has_ended = asyncio.Event()

    def data_received(self, data: bytes) -> None:
        self.reply += data
        if END_OF_HEADERS in self.reply:
            self.has_ended.set()

    def connection_lost(self, error: Exception | None) -> None:
        self.has_ended.set()


async def attach(
    connection: socket.socket,
    endpoint: Endpoint,
    api_version: str,
    container: str,
    protocol: asyncio.Protocol,
) -> asyncio.Transport:
    """Give `protocol` the streams of a container that has not started. This can raise `OSError`."""
    transport, reader = await asyncio.get_running_loop().create_connection(
        _ReplyReader,
        sock=connection,
        ssl=endpoint.tls_context,
        server_hostname=endpoint.host if endpoint.tls else None,
    )
    try:
        transport.write(REQUEST.format(api_version=api_version, container=container).encode())
        await reader.has_ended.wait()
        if transport.is_closing() or not reader.reply.startswith(ACCEPTED):
            status = reader.reply.partition(b"\r\n")[0].decode(errors="replace")
            raise OSError(status or "the connection closed")
    except BaseException:
        transport.abort()
        raise
    transport.set_protocol(protocol)
    return transport
