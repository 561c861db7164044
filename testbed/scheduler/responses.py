"""Turns results and failures into HTTP responses."""

from http import HTTPStatus

import msgspec
from aiohttp import web
from aiohttp.hdrs import CONTENT_TYPE, WWW_AUTHENTICATE

from testbed.api import models
from testbed.scheduler.raw_response import RawResponse
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import RequestRecord

STATUS_CODES = {
    ErrorKind.BAD_REQUEST: 400,
    ErrorKind.UNAUTHORIZED: 401,
    ErrorKind.FORBIDDEN: 403,
    ErrorKind.UNKNOWN_FUNCTION: 404,
    ErrorKind.UNKNOWN_ROUTE: 404,
    ErrorKind.UNKNOWN_REQUEST: 404,
    ErrorKind.RESULT_DROPPED: 410,
    ErrorKind.TOO_LARGE: 413,
    ErrorKind.BUILD_FAILED: 422,
    ErrorKind.QUEUE_FULL: 429,
    ErrorKind.THROTTLED: 429,
    ErrorKind.ABANDONED: 499,
    ErrorKind.FUNCTION_ERROR: 502,
    ErrorKind.INIT_FAILED: 502,
    ErrorKind.CRASHED: 502,
    ErrorKind.OUT_OF_MEMORY: 502,
    ErrorKind.RESULT_TOO_LARGE: 502,
    ErrorKind.INVOKER_LOST: 503,
    ErrorKind.SCHEDULER_LOST: 503,
    ErrorKind.UNSCHEDULABLE: 503,
    ErrorKind.PREEMPTED: 503,
    ErrorKind.GANG_FAILED: 503,
    ErrorKind.QUEUE_TIMEOUT: 503,
    ErrorKind.POLICY_FAILED: 503,
    ErrorKind.SHUTTING_DOWN: 503,
    ErrorKind.DEADLOCK: 503,
    ErrorKind.TIMEOUT: 504,
    ErrorKind.STORAGE_FAILED: 507,
    ErrorKind.TOO_DEEP: 508,
}
JSON = "application/json"
JSON_HEADERS: dict[str, str] = {CONTENT_TYPE: JSON}
SERVER_TIMING = "queue;dur=%.3f, launch;dur=%.3f, init;dur=%.3f, run;dur=%.3f"


class RefusedError(Exception):
    """Raised anywhere under a handler, to answer the request with this failure."""

    def __init__(self, kind: ErrorKind, message: str) -> None:
        super().__init__(message)
        self.failure = Failure(kind, message)


def json_response(value: object, status: int = 200) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), status=status, content_type=JSON)


def error_response(failure: Failure) -> web.Response:
    body = msgspec.json.encode(models.ErrorReply(failure))
    status = STATUS_CODES[failure.kind]
    response = web.Response(body=body, status=status, headers=error_headers(failure))
    if failure.kind is ErrorKind.TOO_LARGE:
        response.force_close()  # The caller may or may not send the rest of its body.
    return response


def error_headers(failure: Failure) -> dict[str, str]:
    headers: dict[str, str] = {CONTENT_TYPE: JSON, models.ERROR_HEADER: failure.kind}
    if failure.kind is ErrorKind.UNAUTHORIZED:
        headers[WWW_AUTHENTICATE] = "Bearer"
    return headers


def invocation_response(
    record: RequestRecord, result: bytes, more_headers: dict[str, str]
) -> web.StreamResponse:
    """Answer a call with its result or failure."""
    headers = call_headers(record) | more_headers
    if record.failure:
        response = error_response(record.failure)
        response.headers.update(headers)
        return response
    return RawResponse(HTTPStatus.OK, [(CONTENT_TYPE, JSON), *headers.items()], result)


def launch_headers(settings: SchedulerSettings) -> dict[str, str]:
    return {} if settings.emulation is None else {models.LAUNCHES_HEADER: "emulated"}


def call_headers(record: RequestRecord) -> dict[str, str]:
    """Return the headers that give a call's id, start and timings."""
    timings_ms = (
        record.queue_s * 1e3,
        record.launch_s * 1e3,
        record.init_s * 1e3,
        record.run_s * 1e3,
    )
    headers = {
        models.REQUEST_ID_HEADER: record.request,
        models.TIMING_HEADER: SERVER_TIMING % timings_ms,
    }
    if record.start:
        headers[models.START_HEADER] = record.start
    if record.cold_reason:
        headers[models.COLD_REASON_HEADER] = record.cold_reason
    return headers
