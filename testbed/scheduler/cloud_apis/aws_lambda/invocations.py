"""Lambda's Invoke."""

import json
from base64 import b64decode, b64encode
from collections.abc import Sequence
from http import HTTPStatus
from math import ceil

import msgspec
from aiohttp import web

from testbed.api import models
from testbed.api.link.calls import MAX_BODY_BYTES, CallOptions
from testbed.functions.package import Package
from testbed.functions.variables import mask_values
from testbed.scheduler.async_model import AsyncCall
from testbed.scheduler.async_routes import shows_token
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.callers import current_caller
from testbed.scheduler.calls import Outcome
from testbed.scheduler.cloud_apis.access import ClientAccess
from testbed.scheduler.cloud_apis.aws_lambda import errors
from testbed.scheduler.cloud_apis.aws_lambda.events import Event
from testbed.scheduler.cloud_apis.aws_lambda.function_errors import error_document
from testbed.scheduler.cloud_apis.aws_lambda.names import name_and_qualifier
from testbed.scheduler.cloud_apis.aws_lambda.versions import usable_version
from testbed.scheduler.cloud_apis.call_output import (
    lines_of_call,
    may_have_run,
    testbed_headers,
)
from testbed.scheduler.deployments import Deployments
from testbed.scheduler.documents import DECODE_ERRORS, NO_PARAMS, decode_object
from testbed.scheduler.responses import JSON, json_response
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import COLD_STARTS
from testbed.scheduling.core.records import RequestRecord
from testbed.util.constants import MIB
from testbed.util.errors import BadInputError
from testbed.util.text import format_list

REQUEST_ID_HEADER = "x-amzn-RequestId"
INVOCATION_TYPES = ["RequestResponse", "Event", "DryRun"]
MAX_EVENT_BYTES = MIB
MAX_CLIENT_CONTEXT_CHARS = 3583
LOG_TAIL_BYTES = 4096
UNSUPPORTED_HEADERS = ("X-Amz-Tenant-Id", "X-Amz-Durable-Execution-Name")


class Invocations:
    def __init__(
        self,
        scheduler: Scheduler,
        deployments: Deployments,
        bodies: BodyReader,
        access: ClientAccess,
    ) -> None:
        self._scheduler = scheduler
        self._deployments = deployments
        self._bodies = bodies
        self._access = access

    async def invoke(self, request: web.BaseRequest, name: str) -> web.Response:
        name, qualifier = name_and_qualifier(name, request.query.get("Qualifier"))
        self._deployments.get(name)
        invocation_type = _choice(request, "X-Amz-Invocation-Type", INVOCATION_TYPES)
        wants_log = _choice(request, "X-Amz-Log-Type", ["None", "Tail"]) == "Tail"
        _check_headers_are_supported(request)
        options = CallOptions(MAX_BODY_BYTES, client_context=_client_context(request))

        max_bytes = MAX_EVENT_BYTES if invocation_type == "Event" else MAX_BODY_BYTES
        body = await self._bodies.read_and_hold(request, max_bytes)
        try:
            payload = body or NO_PARAMS
            _check_is_json(payload)
            package = self._deployments.get(name)  # It may have changed while the body arrived.
            version = usable_version(package, qualifier)
            if invocation_type == "DryRun":
                return web.Response(status=HTTPStatus.NO_CONTENT)
            if invocation_type == "Event":
                event = Event.new(self._scheduler, self._deployments, package, qualifier)
                needs_token = shows_token(request, self._access.control)
                return self._accepted(
                    event.submit(payload, current_caller.get(), options, needs_token)
                )
            first_log_index = self._scheduler.logs.next_index
            outcome = await self._scheduler.invoke(name, payload, options=options)
        finally:
            self._bodies.release(body)

        record = outcome.record
        response = _response_for(outcome, package)
        response.headers.update(testbed_headers(self._scheduler, record))
        response.headers[REQUEST_ID_HEADER] = self._scheduler.continuity.uuid_of(record.request)
        if response.status == HTTPStatus.OK:
            response.headers["X-Amz-Executed-Version"] = version
            if wants_log:
                tail = await self._log_tail(request, record, package, version, first_log_index)
                response.headers["X-Amz-Log-Result"] = b64encode(tail).decode()
        return response

    def _accepted(self, call: AsyncCall) -> web.Response:
        uuid = self._scheduler.continuity.uuid_of(call.id)
        headers = {REQUEST_ID_HEADER: uuid, models.REQUEST_ID_HEADER: call.id}
        return web.Response(status=HTTPStatus.ACCEPTED, headers=headers)

    async def _log_tail(
        self,
        request: web.BaseRequest,
        record: RequestRecord,
        package: Package,
        version: str,
        first_index: int,
    ) -> bytes:
        lines = await lines_of_call(self._scheduler, record, first_index)
        during_init = "".join(f"{line.text}\n" for line in lines if not line.request)
        during_call = "".join(f"{line.text}\n" for line in lines if line.request)
        secrets = {} if self._access.has_token(request) else package.env
        uuid = self._scheduler.continuity.uuid_of(record.request)
        log = (
            f"{mask_values(during_init, secrets)}"
            f"START RequestId: {uuid} Version: {version}\n"
            f"{mask_values(during_call, secrets)}"
            f"END RequestId: {uuid}\n"
            f"REPORT RequestId: {uuid}\t{_report_fields(record, package)}\n"
        )
        # The cut may fall inside a character.
        return log.encode()[-LOG_TAIL_BYTES:].decode(errors="ignore").encode()


# The request


def _choice(request: web.BaseRequest, header: str, choices: Sequence[str]) -> str:
    """The first choice is the default."""
    value = request.headers.get(header, choices[0])
    if value not in choices:
        allowed = format_list(choices, word="or")
        raise BadInputError(f"testbed takes {allowed} as {header}, and not {value!r}")
    return value


def _check_headers_are_supported(request: web.BaseRequest) -> None:
    for header in UNSUPPORTED_HEADERS:
        if header in request.headers:
            raise BadInputError(f"testbed does not support {header}; leave it out")


def _client_context(request: web.BaseRequest) -> str:
    encoded = request.headers.get("X-Amz-Client-Context", "")
    if not encoded:
        return ""
    refusal = errors.LambdaError(
        errors.INVALID_CONTENT,
        f"ClientContext must be a JSON object in at most {MAX_CLIENT_CONTEXT_CHARS:,} "
        "characters of base64",
    )
    if len(encoded) > MAX_CLIENT_CONTEXT_CHARS:
        raise refusal
    try:
        # Encoding it again takes out any line breaks, since a custom runtime gets it as a header.
        return json.dumps(decode_object(b64decode(encoded, validate=True)))
    except DECODE_ERRORS:
        raise refusal from None


def _check_is_json(payload: bytes) -> None:
    try:
        msgspec.json.decode(payload.decode(), type=msgspec.Raw)
    except DECODE_ERRORS as error:
        message = f"Could not parse request body into json: {error}"
        raise errors.LambdaError(errors.INVALID_CONTENT, message) from None


# The response


def _response_for(outcome: Outcome, package: Package) -> web.Response:
    """SDKs retry a refusal but never a 200, so a call that may have run is always a 200."""
    failure = outcome.record.failure
    if failure is None:
        return web.Response(body=outcome.result, content_type=JSON)
    if not may_have_run(outcome.record):
        return errors.refusal_response(failure)
    response = json_response(error_document(failure, outcome.result, package))
    response.headers["X-Amz-Function-Error"] = "Unhandled"
    return response


def _report_fields(record: RequestRecord, package: Package) -> str:
    """Lambda also reports the memory that was used, which testbed does not measure."""
    duration_ms = record.run_s * 1e3
    fields = [
        f"Duration: {duration_ms:.2f} ms",
        f"Billed Duration: {ceil(duration_ms)} ms",
        f"Memory Size: {ceil(package.memory / MIB)} MB",
    ]
    if record.start in COLD_STARTS:
        fields.append(f"Init Duration: {record.init_s * 1e3:.2f} ms")
    return "".join(f"{field}\t" for field in fields)
