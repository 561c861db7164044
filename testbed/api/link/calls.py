"""A call and its outcome, as the caller sees them, whatever protocol the function speaks.

A call is either an event, which is JSON, or an HTTP request. Its outcome has the same form. The
invoker translates between that form and the function's own.
"""

from msgspec import Struct

from testbed.util.constants import MIB

MAX_RESULT_BYTES = MIB  # on testbed's own route
MAX_BODY_BYTES = 6 * MIB  # each way, on the gateway and on Lambda's API

Headers = list[tuple[str, str]]  # in order, with repeats; each character stands for one byte


class RequestHead(Struct, array_like=True):
    """An HTTP request without its body, and without the headers that describe one connection."""

    method: str
    target: str  # the path and the query that the function sees, still percent-encoded
    headers: Headers
    source_ip: str


class ResponseHead(Struct, array_like=True):
    """An HTTP response without its body, and without the headers that describe one connection."""

    status: int
    headers: Headers


class CallOptions(Struct, frozen=True, array_like=True):
    """How a call that did not come by testbed's own route differs from one that did."""

    max_result_bytes: int = MAX_RESULT_BYTES
    http: RequestHead | None = None  # If given, the call's payload is that request's body.
    client_context: str = ""  # JSON, from a caller of Lambda's API


PLAIN_CALL = CallOptions()
