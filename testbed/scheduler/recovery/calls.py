"""Decides what has become of the calls that were under way when a scheduler died.

An async call's attempt runs now if it was never sent to an invoker, or the invoker never got it.
It ends with its reply if the invoker has kept one, and goes on if it runs in an adopted container.
Otherwise it may have run, so it ends as lost.

Any other call has lost its caller. It keeps its slot until it ends, and is then recorded as lost.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from testbed.api.link.calls import PLAIN_CALL
from testbed.api.link.messages import ForgetCall, Reply
from testbed.scheduler.async_store import AsyncCall
from testbed.scheduler.service import Scheduler
from testbed.scheduling.core.outcomes import ErrorKind, Failure
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import SurvivingContainer

LOST = Failure(
    ErrorKind.SCHEDULER_LOST,
    "the scheduler restarted, and this call's outcome was lost; it may have run",
)
CALLER_LOST = Failure(
    ErrorKind.SCHEDULER_LOST,
    "the scheduler restarted while this call ran, which cut off its caller",
)


class InterruptedCalls:
    """Holds the async calls from before the restart, until each is under way again or has ended."""

    def __init__(self, scheduler: Scheduler, calls: Iterable[AsyncCall]) -> None:
        self._scheduler = scheduler
        self._unsent: list[AsyncCall] = []
        self._sent = defaultdict[str | None, dict[str, AsyncCall]](dict)  # by invoker and request
        for call in calls:
            dispatch = call.progress.dispatch
            if dispatch is None:
                self._unsent.append(call)
            else:
                self._sent[dispatch.record.invoker][call.attempt.request] = call

    def expect_running(self, invoker: str, containers: Iterable[SurvivingContainer]) -> None:
        """Get ready for the answers to the requests that the core is about to adopt."""
        scheduler = self._scheduler
        for container in containers:
            for request in container.running:
                call = self._sent[invoker].get(request)
                if call is None:
                    pending = scheduler.new_call(container.function, b"", PLAIN_CALL, request)
                    scheduler.calls[request] = pending
                    scheduler.amendments[request] = _mark_caller_lost
                else:
                    scheduler.calls[request] = call.attempt
                    scheduler.amendments[request] = partial(
                        _restore_start, _record_at_dispatch(call)
                    )

    def settle_resumed(
        self,
        invoker: str,
        containers: Iterable[SurvivingContainer],
        replies: Mapping[str, Reply],
        unanswered: Mapping[str, str],
    ) -> None:
        """Call this after the adoption. The last three arguments are what the invoker sent."""
        scheduler = self._scheduler
        sent = self._sent.pop(invoker, {})
        # These outcomes were committed, and the old scheduler died before it could say so.
        kept = {request: reply.container for request, reply in replies.items()} | dict(unanswered)
        for request in kept.keys() - sent.keys():
            scheduler.invokers.send(invoker, ForgetCall(kept[request], request))

        running = {request for container in containers for request in container.running}
        for request in running - scheduler.core.cluster.requests.keys():
            scheduler.calls.pop(request, None)
            scheduler.amendments.pop(request, None)

        epoch = scheduler.invokers.known[invoker].hello.epoch
        for request, call in sent.items():
            assert call.progress.dispatch is not None
            if request in scheduler.calls or call.attempt.answered.done():
                continue  # The core has adopted it.
            if request in replies:
                self._end_with_reply(call, replies[request])
            elif request in unanswered or call.progress.dispatch.epoch != epoch:
                self._end_as_lost(call)
            else:
                self._unsent.append(call)

    def give_up_on(self, invoker: str) -> None:
        for call in self._sent.pop(invoker, {}).values():
            self._end_as_lost(call)

    def restart_unsent(self) -> None:
        scheduler = self._scheduler
        unsent = sorted(self._unsent, key=lambda call: call.progress.arrived_at)
        self._unsent = []
        for call in unsent:
            if scheduler.continuity.has_machine_restarted:  # Its dispatch may be missing from disk.
                self._end_as_lost(call)
            elif call.progress.retry_at is not None:
                scheduler.async_calls.await_retry(call)
            else:
                amendment = partial(_restore_arrival, call.progress.arrived_at)
                scheduler.amendments[call.attempt.request] = amendment
                scheduler.async_calls.start_attempt(call)

    def _end_with_reply(self, call: AsyncCall, reply: Reply) -> None:
        call.attempt.result = reply.result
        call.attempt.http = reply.http
        self._end(call, reply.run_s, reply.failure)

    def _end_as_lost(self, call: AsyncCall) -> None:
        self._end(call, 0.0, LOST)

    def _end(self, call: AsyncCall, run_s: float, failure: Failure | None) -> None:
        scheduler = self._scheduler
        record = replace(_record_at_dispatch(call), at=scheduler.now, run_s=run_s, failure=failure)
        scheduler.record(record)
        scheduler.answer(call.attempt, record)


def _record_at_dispatch(call: AsyncCall) -> RequestRecord:
    """For an attempt that was never sent, this has only its arrival."""
    progress = call.progress
    if progress.dispatch is None:
        record = RequestRecord(0.0, progress.request, call.attempt.function, progress.arrived_at)
        record.origin, record.parent = progress.caller
        record.is_async = True
        return record
    record = replace(progress.dispatch.record)
    _restore_arrival(progress.arrived_at, record)  # It may have waited through an earlier restart.
    return record


# The core knows a request only from the restart on, so these amend the record that it makes.


def _restore_arrival(arrived_at: float, record: RequestRecord) -> None:
    record.queue_s += record.arrived_at - arrived_at
    record.arrived_at = arrived_at


def _restore_start(at_dispatch: RequestRecord, record: RequestRecord) -> None:
    for name in RequestRecord.__struct_fields__:
        if name not in ("at", "run_s", "failure"):
            setattr(record, name, getattr(at_dispatch, name))


def _mark_caller_lost(record: RequestRecord) -> None:
    record.failure = record.failure or CALLER_LOST
