"""An unfinished async call, and the hooks by which an API retries it and acts on its end."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import ClassVar

from msgspec import Raw, Struct

from testbed.scheduler.callers import Caller
from testbed.scheduler.calls import Outcome, PendingCall
from testbed.scheduling.core.outcomes import Failure
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import GangSpec


class CallHooks:
    """An API's retry policy and completion hook for one call. The default never retries."""

    kind: ClassVar[str] = "plain"  # It is stored, and says which factory restores the hooks.

    def state(self) -> Struct | None:
        """Return what a restarted scheduler needs to go on with the call."""
        return None

    def accepts_despite(self, failure: Failure) -> bool:
        """Whether to accept the call although the core refused its first attempt on arrival."""
        return False

    def retry_delay_s(self, call: "AsyncCall", failure: Failure) -> float | None:
        """Return how long to wait after a failed attempt, or None to end the call."""
        return None

    def ended(self, call: "AsyncCall", outcome: Outcome) -> None:
        """Whatever this stages is committed together with the call's end."""


ONE_ATTEMPT = CallHooks()

# Restores a call's hooks from the name of its function and their stored state.
HooksFactory = Callable[[str, Raw], CallHooks]


class Dispatch(Struct):
    """Says that an attempt may have reached its function. It is on disk before that can happen."""

    epoch: str | None  # the invoker's, or None if the invoker was not asked to keep the reply
    record: RequestRecord  # as it was then, with the invoker, the container and the wait


class Progress(Struct):
    """How far a call has come. Times are the core's."""

    request: str  # the id of its latest attempt
    caller: Caller
    arrived_at: float  # when that attempt arrived
    gang: GangSpec | None = None
    dispatch: Dispatch | None = None
    attempts: int = 1
    last_failure: Failure | None = None
    retry_at: float | None = None  # while it waits for its next attempt


@dataclass(slots=True)
class AsyncCall:
    """An accepted call that has not ended."""

    id: str
    attempt: PendingCall  # the latest
    hooks: CallHooks
    needs_token: bool  # Only a holder of the token may read it.
    arrived_at: float  # when its first attempt arrived
    progress: Progress
    retry: asyncio.TimerHandle | None = None
    has_ended: asyncio.Event = field(default_factory=asyncio.Event)
