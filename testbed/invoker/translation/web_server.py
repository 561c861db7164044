"""Sends an event to a web server, which takes only HTTP requests."""

from msgspec.structs import replace

from testbed.api.link.calls import RequestHead
from testbed.api.link.messages import Invoke
from testbed.functions.protocols import FUNCTION_PREFIX
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.util.constants import LOOPBACK

FIRST_ERROR_STATUS = 400
MAX_QUOTED_BYTES = 500


def request_for(call: Invoke) -> Invoke:
    headers = [("Host", "localhost"), ("Content-Type", "application/json")]
    request = RequestHead("POST", "/", headers, LOOPBACK)
    return replace(call, options=replace(call.options, http=request))


def failure_of(status: int, body: bytes, function: str) -> Failure | None:
    """An event's caller never sees the status, so a client error is a failure too."""
    if status < FIRST_ERROR_STATUS:
        return None
    message = (
        f"{function} is a web server, and answered POST / with the status {status}; for another "
        f"method or path, call {FUNCTION_PREFIX}/{function}/PATH on the gateway, whose address "
        "`testbed status` prints."
    )
    # Part of a secret would not be masked, so a body is quoted whole or not at all.
    if 0 < len(body) <= MAX_QUOTED_BYTES:
        message += f"\nIts answer: {body.decode(errors='replace').strip()}"
    return Failure(ErrorKind.FUNCTION_ERROR, message)
