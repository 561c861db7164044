"""Translates a call into the form that its function takes, and the reply back.

A call is an event or an HTTP request. A web server takes requests, and any other function takes
events. So there are four cases:

    The call   The function   On the way in     On the way out
    event      takes events   unchanged         unchanged
    event      web server     `web_server`      its body, as JSON
    request    takes events   `http_events`     `http_results`
    request    web server     unchanged         unchanged

Nothing here does I/O or keeps state.
"""

import time

from msgspec.structs import replace

from testbed.api.link.calls import PLAIN_CALL, RequestHead, ResponseHead
from testbed.api.link.headers import BODILESS_STATUSES, end_to_end, values_of
from testbed.api.link.messages import Invoke, Reply
from testbed.functions.package import Package
from testbed.functions.protocols import OPENWHISK_PARAMETERS, CallProtocol
from testbed.invoker.translation import web_server
from testbed.invoker.translation.http_events import function_url_event, params_event
from testbed.invoker.translation.http_results import MalformedResponseError, response_of
from testbed.invoker.translation.json_values import as_json, with_defaults
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import MIB

FIRST_SERVER_ERROR = 500


def needs_translation(call: Invoke, package: Package) -> bool:
    """An event for `main(params)` is the commonest call. Its runtime checks the result's size."""
    return call.options.http is not None or package.protocol is not CallProtocol.TESTBED


def to_function(call: Invoke, package: Package) -> Invoke:
    """Return an HTTP request for a web server, and an event for any other function."""
    request = call.options.http
    if package.protocol is CallProtocol.HTTP:
        return call if request else web_server.request_for(call)

    if request is None:
        event = call.payload
    elif package.protocol is CallProtocol.LAMBDA:
        event = function_url_event(request, call.payload, package.name, call.uuid, time.time())
    else:
        event = params_event(request, call.payload)
    if package.protocol is CallProtocol.OPENWHISK and OPENWHISK_PARAMETERS in package.annotations:
        event = with_defaults(event, package.annotations[OPENWHISK_PARAMETERS])
    return replace(call, payload=event)


def to_caller(reply: Reply, call: Invoke, package: Package) -> Reply:
    """Return the reply in the form of `call`, which is the call as the caller made it."""
    request = call.options.http
    if request is None:
        reply = _reply_to_event(reply, call, package)
    else:
        reply = _reply_to_request(reply, request, package.name)

    limit = call.options.max_result_bytes
    if len(reply.result) <= limit:
        return reply
    if reply.failure is not None and reply.http is None:
        return _failed(reply, reply.failure)  # Only the function's account of its error is lost.
    what = "result" if request is None else "response's body"
    message = f"the {what} is {len(reply.result):,} bytes, over the limit of {limit / MIB:g} MiB"
    return _failed(reply, Failure(ErrorKind.RESULT_TOO_LARGE, message))


def _reply_to_event(reply: Reply, call: Invoke, package: Package) -> Reply:
    if reply.http is not None:
        failure = web_server.failure_of(reply.http.status, reply.result, package.name)
        if failure is not None:
            return _failed(reply, failure)
        return replace(reply, result=as_json(reply.result), http=None)
    # A Lambda function may return any bytes, but testbed's own route always returns JSON.
    is_lambda = package.protocol is CallProtocol.LAMBDA
    if is_lambda and reply.failure is None and call.options == PLAIN_CALL:
        return replace(reply, result=as_json(reply.result))
    return reply


def _reply_to_request(reply: Reply, request: RequestHead, function: str) -> Reply:
    if reply.http is not None:
        head, body = reply.http, reply.result
    elif reply.failure is not None:
        return _failed(reply, reply.failure)
    else:
        try:
            head, body = response_of(reply.result)
        except MalformedResponseError as error:
            message = f"{function} returned a malformed response: {error}"
            return _failed(reply, Failure(ErrorKind.FUNCTION_ERROR, message))

    headers = end_to_end(head.headers)
    if head.status in BODILESS_STATUSES:
        body = b""
    elif request.method == "HEAD":
        headers += [("Content-Length", length) for length in _length_for_head(head, body)]
        body = b""

    failure = reply.failure
    if failure is None and head.status >= FIRST_SERVER_ERROR:
        message = f"{function} answered with the status {head.status}"
        failure = Failure(ErrorKind.FUNCTION_ERROR, message)
    return replace(reply, result=body, failure=failure, http=ResponseHead(head.status, headers))


def _length_for_head(head: ResponseHead, body: bytes) -> list[str]:
    """Return the length that a GET's body would have, if it is known."""
    if body:
        return [str(len(body))]
    stated = values_of(head.headers, "content-length")
    return [length for length in stated[:1] if length.isascii() and length.isdigit()]


def _failed(reply: Reply, failure: Failure) -> Reply:
    return replace(reply, result=b"", failure=failure, http=None)
