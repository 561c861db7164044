"""A request that the live scheduler has given to the core, and how it ended."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from testbed.api.link.calls import CallOptions, ResponseHead
from testbed.scheduling.core.records import RequestRecord


class Outcome(NamedTuple):
    """How a call ended. Any failure is in the record, and the rest is as in `messages.Reply`."""

    record: RequestRecord
    result: bytes
    http: ResponseHead | None


@dataclass(slots=True)
class PendingCall:
    """The parts of an unanswered request that the core never sees."""

    request: str
    first_request: str  # the first attempt's id, which the function sees on a retry too
    function: str
    payload: bytes
    options: CallOptions
    answered: asyncio.Future[Outcome]
    result: bytes = b""
    http: ResponseHead | None = None
    # This runs a turn of the loop before those who await `answered`. It must not call the core.
    on_answer: Callable[[Outcome], None] | None = None
    # For an async call. This gets the record so far, and raises `RefusedError` to stop the call.
    before_run: Callable[[RequestRecord], None] | None = None
