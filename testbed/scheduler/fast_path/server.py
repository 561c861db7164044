"""The API's server, and the protocol of a connection that has carried only plain calls."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import Context
from http import HTTPStatus
from typing import Any, cast

import msgspec
from aiohttp import web

from testbed.api.models import ErrorReply
from testbed.scheduler.access import AccessControl
from testbed.scheduler.callers import OUTSIDE_CALLER
from testbed.scheduler.calls import Outcome, PendingCall
from testbed.scheduler.documents import NO_PARAMS, check_params
from testbed.scheduler.fast_path.heads import MAX_BODY_BYTES, CallHead, read_call_head
from testbed.scheduler.raw_response import encode_kept_alive
from testbed.scheduler.responses import (
    JSON_HEADERS,
    STATUS_CODES,
    RefusedError,
    call_headers,
    error_headers,
    launch_headers,
)
from testbed.scheduler.service import Scheduler
from testbed.util.errors import BadInputError

IDLE_CHECK_S = 300.0  # An idle connection goes to aiohttp, which has a timeout for it.
OK = HTTPStatus.OK.value


class FastPathServer(web.Server):
    """Holds the connections that aiohttp has not been given."""

    def __init__(
        self,
        handle: Callable[[web.BaseRequest], Awaitable[web.StreamResponse]],
        scheduler: Scheduler,
        access: AccessControl,
        **options: Any,
    ) -> None:
        super().__init__(handle, **options)
        self.scheduler = scheduler
        self.access = access
        self.fast_connections: set[FastConnection] = set()

    def __call__(self) -> "FastConnection":  # type: ignore[override]
        return FastConnection(self, super().__call__)

    def pre_shutdown(self) -> None:
        super().pre_shutdown()
        for connection in list(self.fast_connections):
            connection.transport.close()


class FastConnection(asyncio.Protocol):
    """Holds the bytes that have not become a call, and the one call that is unanswered."""

    def __init__(
        self, server: FastPathServer, make_aiohttp_protocol: Callable[[], asyncio.Protocol]
    ) -> None:
        self._server = server
        self._scheduler = server.scheduler
        self._make_aiohttp_protocol = make_aiohttp_protocol
        self._launch_headers = launch_headers(server.scheduler.settings)
        self._loop = asyncio.get_running_loop()
        self._unread = b""
        self._head: CallHead | None = None  # the latest, which has passed the access checks
        self._call: PendingCall | None = None
        self._body = b""  # of that call
        self._is_writing_paused = False
        self._has_called_lately = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._server.fast_connections.add(self)
        self._idle_check = self._loop.call_later(IDLE_CHECK_S, self._check_idle)

    def connection_lost(self, error: Exception | None) -> None:
        self._leave_server()
        if self._call is not None and not self._call.answered.done():
            self._scheduler.abandon(self._call)

    def pause_writing(self) -> None:
        self._is_writing_paused = True

    def resume_writing(self) -> None:
        self._is_writing_paused = False

    def data_received(self, data: bytes) -> None:
        self._unread += data
        if self._call is None:
            self._read_request()
        elif len(self._unread) > MAX_BODY_BYTES:  # Pipelined requests wait for the answer.
            self.transport.pause_reading()

    def _read_request(self) -> None:
        unread = self._unread
        head = self._head
        # A client mostly repeats its head, which then needs no parsing and no checks.
        if head is None or not unread.startswith(head.raw):
            head = self._read_allowed_head()
            self._head = head
        if head is None or head.function not in self._scheduler.packages:
            self._hand_over()
        elif len(unread) >= head.request_bytes:
            body = unread[len(head.raw) : head.request_bytes]
            if self._can_submit(body):
                self._unread = unread[head.request_bytes :]
                self._submit(head.function, body)
            else:
                self._hand_over()

    def _read_allowed_head(self) -> CallHead | None:
        head = read_call_head(self._unread)
        if head is None:
            return None
        try:
            self._server.access.check_same_origin(head)
            self._server.access.check_caller(head)
        except RefusedError:
            return None
        return head

    def _can_submit(self, body: bytes) -> bool:
        try:
            check_params(body or NO_PARAMS)
        except BadInputError:
            return False
        return not self._is_writing_paused and self._scheduler.bodies.has_room_for(body)

    def _submit(self, function: str, body: bytes) -> None:
        self._has_called_lately = True
        self._body = body
        self._scheduler.bodies.hold(body)
        call = self._scheduler.submit(function, body or NO_PARAMS, OUTSIDE_CALLER)
        self._call = call
        if call.answered.done():
            self._answer(call.answered.result())
        else:
            call.on_answer = self._answer

    def _answer(self, outcome: Outcome) -> None:
        self._scheduler.bodies.release(self._body)
        self._body = b""
        self._call = None
        if self.transport.is_closing() or self not in self._server.fast_connections:
            return
        self.transport.write(self._encode(outcome))
        if self._unread and not self.transport.is_closing():
            # Any event can bring the answer, even a function's own call. aiohttp must not inherit
            # that event's `current_caller`, since a function needs no token.
            Context().run(self._hand_over_pipelined)

    def _hand_over_pipelined(self) -> None:
        self.transport.resume_reading()
        self._hand_over()

    def _encode(self, outcome: Outcome) -> bytes:
        record = outcome.record
        headers = call_headers(record) | self._launch_headers
        failure = record.failure
        if failure is None:
            return encode_kept_alive(OK, JSON_HEADERS | headers, outcome.result)
        body = msgspec.json.encode(ErrorReply(failure))
        return encode_kept_alive(STATUS_CODES[failure.kind], error_headers(failure) | headers, body)

    def _check_idle(self) -> None:
        if self._has_called_lately or self._call is not None:
            self._has_called_lately = False
            self._idle_check = self._loop.call_later(IDLE_CHECK_S, self._check_idle)
        elif not self.transport.is_closing():
            self._hand_over()

    def _hand_over(self) -> None:
        """Give aiohttp the connection for good, with the bytes that have not become a call."""
        self._leave_server()
        protocol = self._make_aiohttp_protocol()
        self.transport.set_protocol(protocol)
        protocol.connection_made(self.transport)
        if self._is_writing_paused:
            protocol.pause_writing()
        if self._unread:
            protocol.data_received(self._unread)

    def _leave_server(self) -> None:
        self._server.fast_connections.discard(self)
        self._idle_check.cancel()
