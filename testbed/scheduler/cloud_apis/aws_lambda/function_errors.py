"""Describes the error of a call that reached its function, as Lambda does."""

import re

from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.scheduler.cloud_apis.call_output import masked_error_document
from testbed.scheduling.core.outcomes import ErrorKind, Failure

TYPED_MESSAGE = re.compile(r"(?P<type>[A-Z][\w.]*): (?P<message>.*)", re.DOTALL)
PLATFORM_ERROR_TYPES = {
    ErrorKind.FUNCTION_ERROR: "Runtime.Unknown",
    ErrorKind.INIT_FAILED: "Runtime.ExitError",
    ErrorKind.CRASHED: "Runtime.ExitError",
    ErrorKind.OUT_OF_MEMORY: "Runtime.OutOfMemory",
    ErrorKind.RESULT_TOO_LARGE: "Function.ResponseSizeTooLarge",
    ErrorKind.TIMEOUT: "Sandbox.Timedout",
}


def error_document(failure: Failure, result: bytes, package: Package) -> dict[str, object]:
    """Return the function's own error document from `result`, or else make one."""
    if package.protocol is CallProtocol.LAMBDA:
        document = masked_error_document(result, package.env)
        if document:
            return document
    kind = failure.kind
    message = failure.message
    error_type = PLATFORM_ERROR_TYPES.get(kind, "Testbed." + kind.title().replace("_", ""))
    if kind is ErrorKind.TIMEOUT:
        message = f"Task timed out after {package.timeout_s:.2f} seconds"
    elif kind in (ErrorKind.FUNCTION_ERROR, ErrorKind.INIT_FAILED):
        typed = TYPED_MESSAGE.fullmatch(message)
        if typed:
            error_type, message = typed.groups()
    return {"errorMessage": message, "errorType": error_type}
