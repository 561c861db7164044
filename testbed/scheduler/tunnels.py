"""Serves the HTTP connections that functions open to their TESTBED_URL.

Their bytes come over an invoker's link. Each gets a transport on that link, so the same handlers
serve it as serve the scheduler's ports. Only calls are allowed, and those need no token.
"""

import asyncio
import re
from collections import Counter, deque
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from aiohttp import web

from testbed.api.link.calls import MAX_BODY_BYTES
from testbed.api.link.messages import Tunnel
from testbed.scheduler.callers import Caller, current_caller
from testbed.scheduler.gateway.handler import SERVER_OPTIONS
from testbed.scheduler.responses import error_response
from testbed.scheduling.core.model import Cluster
from testbed.scheduling.core.outcomes import ErrorKind, Failure, Origin
from testbed.util.constants import LOOPBACK

API_CALL_PATH = re.compile(
    r"/v1/functions/[^/]*/invoke|/v1/requests/[^/]*|/2015-03-31/functions/[^/]*/invocations"
)
OTHER_API_PATH = re.compile(r"/v1/(functions|status|logs|records)\b|/\d{4}-\d\d-\d\d/functions\b")
MAX_CONNECTIONS_PER_CONTAINER = 2000
# A link cannot pause for one connection, so one that sends this much with no answer is closed.
MAX_UNANSWERED_BYTES = 2 * MAX_BODY_BYTES

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


class CallsFromFunctions:
    """Hands a function's request to the API or to the gateway, and says which call made it."""

    def __init__(self, cluster: Cluster, api: Handler, gateway: Handler) -> None:
        self._cluster = cluster
        self._api = api
        self._gateway = gateway

    async def handle(
        self, container: str, children: Counter[str], request: web.BaseRequest
    ) -> web.StreamResponse:
        is_api_call = API_CALL_PATH.fullmatch(request.path)
        if not is_api_call and OTHER_API_PATH.match(request.path):
            message = "inside a function, TESTBED_URL only carries calls to other functions"
            return error_response(Failure(ErrorKind.FORBIDDEN, message))
        current_caller.set(Caller(Origin.FUNCTION, self._choose_parent(container, children)))
        handler = self._api if is_api_call else self._gateway
        return await handler(request)

    def _choose_parent(self, container_id: str, children: Counter[str]) -> str | None:
        """Guess which of a container's running calls made a request, which does not say.

        `children` counts the calls that each has made. Calls of one function mostly do the same
        things in the same order, so the oldest of those with the fewest is the likeliest.
        """
        container = self._cluster.containers.get(container_id)
        requests = container.requests if container else {}
        running = [request.id for request in requests if request.start is not None]
        for ended in children.keys() - set(running):
            del children[ended]
        if not running:
            return None
        parent = min(running, key=lambda request_id: children[request_id])
        children[parent] += 1
        return parent


class Tunnels:
    """Holds the open connections of one invoker's containers."""

    def __init__(self, calls: CallsFromFunctions, send: Callable[[Tunnel], None]) -> None:
        self._calls = calls
        self._send = send
        self._containers: dict[str, _ContainerTunnels] = {}

    def message_received(self, message: Tunnel) -> None:
        name = message.container
        if name not in self._containers:
            handle = partial(self._calls.handle, name, Counter())
            self._containers[name] = _ContainerTunnels(name, handle, self._send)
        self._containers[name].data_received(message.connection, message.data)

    def close_container(self, name: str) -> None:
        """The calls that the container was waiting for are abandoned, as when a caller hangs up."""
        if name in self._containers:
            self._containers.pop(name).close_all()

    def close_all(self) -> None:
        for name in list(self._containers):
            self.close_container(name)


class _ContainerTunnels:
    """Holds one container's server, and its connections by number."""

    def __init__(self, container: str, handle: Handler, send: Callable[[Tunnel], None]) -> None:
        self._container = container
        self._send = send
        options: dict[str, Any] = SERVER_OPTIONS
        self._server = web.Server(handle, access_log=None, handler_cancellation=True, **options)
        self._connections: dict[int, _LinkTransport] = {}
        self._recently_closed = deque[int](maxlen=MAX_CONNECTIONS_PER_CONTAINER)

    def data_received(self, number: int, data: bytes) -> None:
        connection = self._connections.get(number)
        if not data:
            if connection is not None:
                connection.close()
        elif connection is not None:
            connection.data_received(data)
        elif number in self._recently_closed:
            return  # These bytes were on their way, and are not the start of a request.
        elif len(self._connections) >= MAX_CONNECTIONS_PER_CONTAINER:
            self._write(number, b"")
        else:
            connection = _LinkTransport(self._server(), partial(self._write, number))
            self._connections[number] = connection
            connection.data_received(data)

    def close_all(self) -> None:
        for connection in list(self._connections.values()):
            connection.close()

    def _write(self, number: int, data: bytes) -> None:
        if not data:
            self._connections.pop(number, None)
            self._recently_closed.append(number)
        self._send(Tunnel(self._container, number, data))


class _LinkTransport(asyncio.Transport):
    """One connection, as aiohttp's server sees it. An empty send closes its other end."""

    def __init__(self, protocol: asyncio.Protocol, send: Callable[[bytes], None]) -> None:
        super().__init__({"peername": (LOOPBACK, 0), "sockname": (LOOPBACK, 0)})
        self._protocol = protocol
        self._send = send
        self._is_closed = False
        self._unanswered_bytes = 0
        protocol.connection_made(self)

    def data_received(self, data: bytes) -> None:
        self._unanswered_bytes += len(data)
        if self._unanswered_bytes > MAX_UNANSWERED_BYTES:
            self.close()
        else:
            self._protocol.data_received(data)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        self._unanswered_bytes = 0
        if data and not self._is_closed:
            self._send(bytes(data))

    def is_closing(self) -> bool:
        return self._is_closed

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._send(b"")
            asyncio.get_running_loop().call_soon(self._protocol.connection_lost, None)

    def abort(self) -> None:
        self.close()

    def pause_reading(self) -> None:
        """`MAX_UNANSWERED_BYTES` bounds what arrives instead."""

    def resume_reading(self) -> None:
        pass
