"""Lambda's Runtime API, from which a custom runtime or a Lambda image takes its calls."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus

import msgspec

from testbed.api.link.calls import MAX_BODY_BYTES
from testbed.api.link.messages import Invoke
from testbed.functions.aws import function_arn
from testbed.functions.package import Package
from testbed.functions.protocols import BOOTSTRAP, split_command
from testbed.invoker.relay import link
from testbed.invoker.relay.program import Program
from testbed.invoker.relay.server_connection import Request, ServerConnection
from testbed.invoker.session import SessionListener
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import LOOPBACK
from testbed.util.quantities import Size

PREFIX = "/2018-06-01/runtime"
NEXT_PATH = f"{PREFIX}/invocation/next"
INIT_ERROR_PATH = f"{PREFIX}/init/error"
OUTCOME_PATH = re.compile(rf"{PREFIX}/invocation/([^/]+)/(response|error)")
ERROR_TYPE_HEADER = "lambda-runtime-function-error-type"
ACCEPTED_BODY = b'{"status":"OK"}'
# The result of an HTTP call wraps the body in JSON, often as base64. The body is checked later.
MAX_POSTED_BYTES = 3 * MAX_BODY_BYTES


class CustomRuntime(Program):
    """Holds the current call, and the connection on which the runtime waits for the next."""

    def __init__(
        self,
        package: Package,
        variables: Mapping[str, str],
        relay: link.RelayLink,
        listener: SessionListener,
    ) -> None:
        super().__init__(package, variables, relay, listener)
        self._has_initialised = False
        self._waiting: ServerConnection | None = None
        self._call: Invoke | None = None
        self._called_at = 0.0  # on the wall clock, as the deadline is
        self._runtime_has_call = False

    def ask_for_port(self) -> None:
        self._link.send(link.LISTEN)

    def start(self, port: int) -> None:
        package = self._package
        variables = self._variables | {"AWS_LAMBDA_RUNTIME_API": f"{LOOPBACK}:{port}"}
        if package.command:
            command = split_command(package.command, variables)
        elif not package.is_whole_image:
            command = [f"./{BOOTSTRAP}"]
        elif package.handler:  # A Lambda image's CMD is its handler.
            command = [link.IMAGE_ENTRY_POINT, package.handler]
        else:
            command = [link.IMAGE_ENTRY_POINT]
        self._link.start(command, variables)

    def call(self, call: Invoke) -> None:
        self._call = call
        self._called_at = time.time()
        self._hand_over_call()

    def undelivered_requests(self) -> list[str]:
        return [self._call.request] if self._call and not self._runtime_has_call else []

    def frame_received(self, kind: int, number: int, body: bytes) -> None:
        if kind == link.ACCEPTED:
            ServerConnection(number, self._link, self._handle, MAX_POSTED_BYTES)
        else:
            super().frame_received(kind, number, body)

    def _handle(self, connection: ServerConnection, request: Request) -> None:
        outcome = OUTCOME_PATH.fullmatch(request.target)
        if request.method == "GET" and request.target == NEXT_PATH:
            self._next_asked(connection)
        elif request.method == "POST" and outcome:
            self._outcome_posted(connection, request, outcome[1], is_error=outcome[2] == "error")
        elif request.method == "POST" and request.target == INIT_ERROR_PATH:
            self._init_error_posted(connection, request)
        else:
            message = f"testbed serves only {PREFIX}, and no extensions or telemetry"
            _refuse(connection, HTTPStatus.NOT_FOUND, "UnknownOperation", message)

    def _next_asked(self, connection: ServerConnection) -> None:
        if self._waiting is not None and self._waiting.is_open:
            message = "another request is waiting for the next invocation"
            _refuse(connection, HTTPStatus.FORBIDDEN, "InvalidStateTransition", message)
            return
        if self._runtime_has_call:  # Handing it over again would run the call twice.
            message = f"{self._package.name} asked for its next call without answering this one"
            self._listener.failed(Failure(ErrorKind.CRASHED, message))
            return
        self._waiting = connection
        if not self._has_initialised:
            self._has_initialised = True
            self._listener.loaded()
        self._hand_over_call()

    def _hand_over_call(self) -> None:
        call = self._call
        connection = self._waiting
        if call is None or connection is None or not connection.is_open:
            return
        self._waiting = None
        self._runtime_has_call = True
        deadline_ms = int((self._called_at + self._package.timeout_s) * 1e3)
        trace = f"1-{int(self._called_at):08x}-{call.uuid.replace('-', '')[-24:]}"
        headers = [
            ("Lambda-Runtime-Aws-Request-Id", call.uuid),
            ("Lambda-Runtime-Deadline-Ms", str(deadline_ms)),
            ("Lambda-Runtime-Invoked-Function-Arn", function_arn(self._package.name)),
            ("Lambda-Runtime-Trace-Id", f"Root={trace};Sampled=0"),
        ]
        if call.options.client_context:
            one_line = json.dumps(json.loads(call.options.client_context))
            headers.append(("Lambda-Runtime-Client-Context", one_line))
        connection.respond(HTTPStatus.OK, call.payload, headers)

    def _outcome_posted(
        self, connection: ServerConnection, request: Request, uuid: str, is_error: bool
    ) -> None:
        call = self._call
        if call is None or not self._runtime_has_call or uuid != call.uuid:
            message = f"no invocation {uuid} is under way"
            _refuse(connection, HTTPStatus.BAD_REQUEST, "InvalidRequestID", message)
            return
        self._call = None
        self._runtime_has_call = False
        result = bytes(request.body)
        failure = None
        if request.body_bytes > MAX_POSTED_BYTES:
            limit = Size(call.options.max_result_bytes)
            message = f"the result has {request.body_bytes:,} bytes, over {limit}"
            result = b""
            failure = Failure(ErrorKind.RESULT_TOO_LARGE, message)
            status = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
            _refuse(connection, status, "RequestEntityTooLarge", message)
        else:
            connection.respond(HTTPStatus.ACCEPTED, ACCEPTED_BODY)
            if is_error:
                error = _read_error(request)
                result = msgspec.json.encode(error)
                failure = Failure(ErrorKind.FUNCTION_ERROR, _summary_of(error))
        run_s = max(0.0, time.time() - self._called_at)
        self._listener.replied(call.request, run_s, result, failure)

    def _init_error_posted(self, connection: ServerConnection, request: Request) -> None:
        if self._has_initialised:
            message = "the runtime has initialised already"
            _refuse(connection, HTTPStatus.FORBIDDEN, "InvalidStateTransition", message)
            return
        connection.respond(HTTPStatus.ACCEPTED, ACCEPTED_BODY)
        self._listener.failed(Failure(ErrorKind.INIT_FAILED, _summary_of(_read_error(request))))


def _refuse(connection: ServerConnection, status: int, error_type: str, message: str) -> None:
    body = msgspec.json.encode({"errorType": error_type, "errorMessage": message})
    connection.respond(status, body)


def _read_error(request: Request) -> dict[str, object]:
    """Return the error's document. A runtime that is a shell script may post plain text."""
    error_type = request.headers.get(ERROR_TYPE_HEADER, "Runtime.Unknown")
    error: dict[str, object] = {
        "errorType": error_type,
        "errorMessage": request.body.decode(errors="replace"),
    }
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        error |= msgspec.json.decode(request.body, type=dict)
    return error


def _summary_of(error: Mapping[str, object]) -> str:
    return f"{error['errorType']}: {error['errorMessage']}"
