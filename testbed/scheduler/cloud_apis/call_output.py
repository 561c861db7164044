"""What other platforms tell a caller of a call: whether it ran, its log and its error."""

import asyncio
from collections.abc import Mapping

import msgspec

from testbed.api.models import LogLine
from testbed.functions.variables import mask_values
from testbed.scheduler.documents import DECODE_ERRORS
from testbed.scheduler.responses import call_headers, launch_headers
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import FUNCTION_ERROR_KINDS
from testbed.scheduling.core.records import RequestRecord

LOG_DELAY_S = 0.1  # An invoker holds output for 20 ms, so the last lines come after the reply.


def may_have_run(record: RequestRecord) -> bool:
    """Whether any of the function's code may have run, so that a retry could repeat its effects."""
    if record.start is not None:
        return True
    return record.failure is not None and record.failure.kind in FUNCTION_ERROR_KINDS


def testbed_headers(scheduler: Scheduler, record: RequestRecord) -> dict[str, str]:
    """Return the headers of testbed's own route, including the id for `testbed explain`."""
    return call_headers(record) | launch_headers(scheduler.settings)


async def lines_of_call(
    scheduler: Scheduler, record: RequestRecord, first_index: int
) -> list[LogLine]:
    """Return what a call printed, and what its container printed while the call waited for it.

    `first_index` is the index that the scheduler's log had reached when the call arrived.
    """
    await asyncio.sleep(LOG_DELAY_S)
    return [
        line
        for line in scheduler.logs.read(first_index).entries
        if line.container == record.container and line.request in (record.request, "")
    ]


def masked_error_document(result: bytes, variables: Mapping[str, str]) -> dict[str, object] | None:
    """Return a failed call's result with its secrets hidden, or None if it is no JSON object."""
    try:
        return _mask_object(msgspec.json.decode(result, type=dict), variables)
    except DECODE_ERRORS:
        return None


def _mask_object(document: dict[str, object], variables: Mapping[str, str]) -> dict[str, object]:
    return {key: _mask(value, variables) for key, value in document.items()}


def _mask(value: object, variables: Mapping[str, str]) -> object:
    match value:
        case str():
            return mask_values(value, variables)
        case list():
            return [_mask(item, variables) for item in value]
        case dict():
            return _mask_object(value, variables)
    return value
