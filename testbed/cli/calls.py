"""What the commands that call a function share: reading `--data`, and describing the outcome."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.cli.output import notify
from testbed.util.errors import UnavailableError, UserFacingError

if TYPE_CHECKING:
    from testbed.api.client import Client, InvokeResult
    from testbed.scheduling.core.outcomes import Failure


def read_params(data: str) -> bytes:
    """The bytes that `--data` stands for: standard input, a file, or the text itself."""
    from testbed.api.models import MAX_PARAMS_BYTES
    from testbed.util.files import read_text
    from testbed.util.quantities import Size

    if data == "-":
        # One byte over the limit is enough for the scheduler to reject the call.
        return sys.stdin.buffer.read(MAX_PARAMS_BYTES + 1)
    if data.startswith("@"):
        return read_text(Path(data[1:]), Size(MAX_PARAMS_BYTES)).encode()
    return os.fsencode(data)


def describe_call(call: "InvokeResult") -> str:
    start = f"{call.start} start" if call.start else "not started"
    reason = f" ({call.cold_reason})" if call.cold_reason else ""
    timings = ", ".join(f"{stage} {ms:.1f} ms" for stage, ms in call.timings_ms.items())
    caveat = "; launches are emulated" if call.launches_are_emulated else ""
    return f"{call.request_id}: {start}{reason}; {timings}{caveat}"


def failed_call_error(failure: "Failure", function: str) -> UserFacingError:
    """The error's class, and so the exit code, tells the function's faults from the testbed's."""
    from testbed.scheduling.core.outcomes import FUNCTION_ERROR_KINDS, ErrorKind

    message = f"{failure.kind}: {failure.message}"
    if failure.kind in (ErrorKind.FUNCTION_ERROR, ErrorKind.INIT_FAILED):
        message += f"\n`testbed logs {function}` has any traceback."
    if failure.kind in FUNCTION_ERROR_KINDS:
        return UserFacingError(message)
    return UnavailableError(message)


def invoke_or_raise(client: "Client", name: str, params: bytes) -> "InvokeResult":
    call = client.invoke(name, params)
    notify(describe_call(call))
    if call.failure:
        raise failed_call_error(call.failure, name)
    return call


def time_cold_start(client: "Client", name: str, params: bytes) -> None:
    """Show a cold call beside a warm call.

    The function's own error does not stop this, since a web app often has no `POST /`.
    """
    from msgspec.structs import replace

    from testbed.report.terminal.console import make_console
    from testbed.report.terminal.requests import show_cold_start
    from testbed.scheduling.core.outcomes import ErrorKind

    def invoke() -> "InvokeResult":
        call = client.invoke(name, params)
        # The reason would read "redeployed", which the user did not ask for.
        notify(describe_call(replace(call, cold_reason=None)))
        if call.failure and call.failure.kind is not ErrorKind.FUNCTION_ERROR:
            raise failed_call_error(call.failure, name)
        return call

    client.make_cold(name)
    cold_call = invoke()
    if cold_call.failure is None:
        print(cold_call.result.decode(), flush=True)
    warm_call = invoke()
    show_cold_start(make_console(stderr=True), cold_call, warm_call)
    if failure := cold_call.failure or warm_call.failure:
        raise failed_call_error(failure, name)
