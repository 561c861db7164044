"""Serves a request on the gateway's port as a call of a function."""

from http import HTTPStatus

import msgspec
from aiohttp import web

from testbed.api import models
from testbed.api.link.calls import MAX_BODY_BYTES, CallOptions, Headers
from testbed.api.status import Change
from testbed.scheduler.access import AccessControl
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.calls import Outcome
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.gateway import cors
from testbed.scheduler.gateway.forwarding import check_can_forward, forwarded_request, target_of
from testbed.scheduler.gateway.route_table import RouteTable
from testbed.scheduler.raw_response import RawResponse
from testbed.scheduler.responses import (
    STATUS_CODES,
    RefusedError,
    call_headers,
    error_headers,
    launch_headers,
)
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import ErrorKind, Failure

RESERVED_HEADER_PREFIX = "testbed-"
MAX_LINE_BYTES = 2**14  # of the request line, and of each header
# A body reaches its function as it was sent, compressed or not.
SERVER_OPTIONS = {
    "auto_decompress": False,
    "max_line_size": MAX_LINE_BYTES,
    "max_field_size": MAX_LINE_BYTES,
}


class Gateway:
    """Holds the table of routes. `handle` is the entry point of every request."""

    def __init__(
        self,
        scheduler: Scheduler,
        deployments: Deployments,
        access: AccessControl,
        bodies: BodyReader,
    ) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._access = access
        self._bodies = bodies
        self._routes = RouteTable(scheduler.packages.values())
        self._routes_version = self._functions_version()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            check_can_forward(request)
            self._access.check_local_page(request)
        except RefusedError as error:
            return _failure_response(error.failure, [])

        origin = cors.other_origin(request)
        if origin and cors.is_preflight(request):
            return RawResponse(HTTPStatus.NO_CONTENT, cors.preflight_headers(request, origin))
        try:
            response = self._response_for(await self._call(request))
        except RefusedError as error:
            response = _failure_response(error.failure, [])
        if origin:
            response.header_list = cors.readable_by(origin, response.header_list)
        return response

    async def _call(self, request: web.BaseRequest) -> Outcome:
        self._access.check_gateway_caller(request)
        destination = self._current_routes().find(target_of(request))
        function = destination.function
        self._deployments.get(function)
        options = CallOptions(MAX_BODY_BYTES, forwarded_request(request, destination, self._access))
        body = await self._bodies.read_and_hold(request, MAX_BODY_BYTES)
        try:
            self._deployments.get(function)  # It may have been deleted while the body arrived.
            return await self._scheduler.invoke(function, body, options=options)
        finally:
            self._bodies.release(body)

    def _current_routes(self) -> RouteTable:
        version = self._functions_version()
        if version != self._routes_version:
            self._routes = RouteTable(self._scheduler.packages.values())
            self._routes_version = version
        return self._routes

    def _functions_version(self) -> int:
        changes = self._scheduler.continuity.changes
        return changes[Change.DEPLOY] + changes[Change.DELETION]

    def _response_for(self, outcome: Outcome) -> RawResponse:
        record, body, head = outcome
        own_headers = call_headers(record) | launch_headers(self._scheduler.settings)
        headers = list(own_headers.items())

        # The function's own 5xx response is a failure in the records, but passes unchanged.
        failure = record.failure
        if failure is not None and (head is None or failure.kind is not ErrorKind.FUNCTION_ERROR):
            return _failure_response(failure, headers)
        assert head is not None, "the invoker answers a request with a response or a failure"
        for name, value in head.headers:
            if not name.lower().startswith(RESERVED_HEADER_PREFIX):
                headers.append((name, value))
        return RawResponse(head.status, headers, body)


def _failure_response(failure: Failure, headers: Headers) -> RawResponse:
    body = msgspec.json.encode(models.ErrorReply(failure))
    return RawResponse(
        STATUS_CODES[failure.kind], [*headers, *error_headers(failure).items()], body
    )
