"""One HTTP/1.1 connection to a function's web server, which carries one call at a time."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter

from testbed.api.link.calls import RequestHead, ResponseHead
from testbed.api.link.messages import Invoke
from testbed.invoker.relay import link
from testbed.invoker.relay.response_reader import NotHttpError, ResponseReader
from testbed.invoker.session import SessionListener
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import MIB

QUOTED_BYTES = 60
METHODS_WITH_BODIES = ("POST", "PUT", "PATCH")
# A call is never sent twice, so it must not meet a server that is just closing an idle connection.
# gunicorn does so after 2 s, and uvicorn and Node.js after 5 s.
MAX_IDLE_S = 0.9
# A connection that breaks usually means that the server is exiting, and the exit says more.
WAIT_FOR_EXIT_S = 0.5


@dataclass(slots=True)
class _Exchange:
    call: Invoke
    response: ResponseReader
    began_at: float = field(default_factory=perf_counter)
    first_bytes: bytes = b""


class ClientConnection:
    """Holds the call under way, if there is one."""

    def __init__(
        self,
        function: str,
        relay: link.RelayLink,
        listener: SessionListener,
        on_end: Callable[["ClientConnection"], None],
    ) -> None:
        self._function = function
        self._link = relay
        self._listener = listener
        self._on_end = on_end
        self._number = 0  # It connects with its first request.
        self._is_open = True
        self._was_refused = False
        self._idle_since = 0.0
        self._exchange: _Exchange | None = None

    @property
    def is_reusable(self) -> bool:
        return self._is_open and perf_counter() - self._idle_since < MAX_IDLE_S

    @property
    def refused_request(self) -> str | None:
        """The request that never reached the server, since the server refused the connection."""
        return self._exchange.call.request if self._exchange and self._was_refused else None

    def close(self) -> None:
        self._is_open = False
        self._link.close(self._number)

    def send_request(self, call: Invoke) -> None:
        head = call.options.http
        assert head is not None
        self._exchange = _Exchange(call, ResponseReader(head.method))
        request = _encode_request(head, call.payload)
        if self._number:
            self._link.send(link.DATA, self._number, request)
        else:
            self._number = self._link.connect(self, request)

    def data_received(self, data: bytes) -> None:
        exchange = self._exchange
        if exchange is None:  # Nothing was asked, so nothing on this connection can be trusted.
            self.close()
            return
        exchange.first_bytes = exchange.first_bytes or data[:QUOTED_BYTES]
        try:
            exchange.response.feed(data)
        except NotHttpError as error:
            start = repr(exchange.first_bytes).removeprefix("b")
            message = f"{self._function} did not answer in HTTP/1.1, but with {start}: {error}"
            self._fail(exchange, ErrorKind.FUNCTION_ERROR, message)
            return
        limit = exchange.call.options.max_result_bytes
        if len(exchange.response.body) > limit:
            message = f"the response's body is over the limit of {limit / MIB:g} MiB"
            self._fail(exchange, ErrorKind.RESULT_TOO_LARGE, message)
        elif exchange.response.is_complete:
            self._finish(exchange)

    def connection_lost(self, was_refused: bool) -> None:
        self._is_open = False
        self._was_refused = was_refused
        exchange = self._exchange
        if exchange is None:
            return
        exchange.response.feed_end()
        if exchange.response.is_complete:
            self._finish(exchange)
        else:
            loop = asyncio.get_running_loop()
            loop.call_later(WAIT_FOR_EXIT_S, self._report_break, exchange)

    def _finish(self, exchange: _Exchange) -> None:
        response = exchange.response
        # `translation` judges the status, as it does for every kind of function.
        self._reply(exchange, bytes(response.body), None, response.head)
        # A server that has not read a body would take it for the next caller's request.
        if exchange.call.payload or not response.leaves_connection_usable:
            self.close()
        self._on_end(self)

    def _report_break(self, exchange: _Exchange) -> None:
        if self._link.has_program_exited:  # The engine will report the exit, though maybe slowly.
            return
        name = self._function
        if self._was_refused:
            self._listener.failed(Failure(ErrorKind.CRASHED, f"{name} has stopped listening"))
            return
        when = "before its response was whole" if exchange.first_bytes else "without a response"
        self._fail(exchange, ErrorKind.FUNCTION_ERROR, f"{name} closed the connection {when}")

    def _fail(self, exchange: _Exchange, kind: ErrorKind, message: str) -> None:
        self._reply(exchange, b"", Failure(kind, message), None)
        self.close()
        self._on_end(self)

    def _reply(
        self, exchange: _Exchange, body: bytes, failure: Failure | None, head: ResponseHead | None
    ) -> None:
        self._exchange = None
        self._idle_since = perf_counter()
        run_s = self._idle_since - exchange.began_at
        self._listener.replied(exchange.call.request, run_s, body, failure, head)


def _encode_request(head: RequestHead, body: bytes) -> bytes:
    """The gateway's parser has accepted every part already, so none can hold a line break."""
    lines = [f"{head.method} {head.target} HTTP/1.1"]
    lines += [f"{name}: {value}" for name, value in head.headers]
    if body or head.method in METHODS_WITH_BODIES:
        lines.append(f"Content-Length: {len(body)}")
    return "\r\n".join(lines).encode("latin-1") + b"\r\n\r\n" + body
