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
from testbed.scheduler.async_model import AsyncCall
from testbed.scheduler.responses import RefusedError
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
        self._amendments = scheduler.recorder.amendments
        self._unsent: list[AsyncCall] = []
        self._sent = defaultdict[str, dict[str, AsyncCall]](dict)  # by invoker and request
        # A container may still run a request that has ended, as after a timeout.
        self._ended_requests = {
            record.request
            for record in scheduler.records.read(0).entries
            if type(record) is RequestRecord
        }
        for call in calls:
            dispatch = call.progress.dispatch
            if dispatch is None:
                self._unsent.append(call)
            else:
                assert dispatch.record.invoker is not None
                self._sent[dispatch.record.invoker][call.attempt.request] = call

    @property
    def invokers(self) -> set[str]:
        """Those that may have some of the calls."""
        return set(self._sent)

    def requests_elsewhere(self, invoker: str) -> set[str]:
        """Return the requests under way that this invoker cannot be running."""
        requests = set(self._scheduler.calls)
        requests.update(
            call.attempt.request for call in self._unsent if call.progress.retry_at is None
        )
        for other in self._sent.keys() - {invoker}:
            requests.update(self._sent[other])
        return requests

    def expect_running(self, invoker: str, containers: Iterable[SurvivingContainer]) -> None:
        """Get ready for the answers to the requests that the core is about to adopt."""
        for container in containers:
            for request in container.running:
                call = self._sent[invoker].get(request)
                if call is None:
                    self._expect_callerless(request, container.function)
                else:
                    self._scheduler.calls[request] = call.attempt
                    self._amendments[request] = partial(_restore_start, call)

    def _expect_callerless(self, request: str, function: str) -> None:
        pending = self._scheduler.new_call(function, b"", PLAIN_CALL, request)
        pending.before_run = _refuse_to_run
        self._scheduler.calls[request] = pending
        has_ended = request in self._ended_requests
        self._amendments[request] = _discard if has_ended else _mark_caller_lost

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
            self._amendments.pop(request, None)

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
                scheduler.async_calls.mark_unsent(call)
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
                self._amendments[call.attempt.request] = amendment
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
        scheduler.recorder.record(record)
        scheduler.answer(call.attempt, record)


def _record_at_dispatch(call: AsyncCall) -> RequestRecord:
    """For an attempt that was never sent, this has only its arrival."""
    progress = call.progress
    if progress.dispatch is None:
        record = RequestRecord(0.0, progress.request, call.attempt.function, progress.arrived_at)
    else:
        record = replace(progress.dispatch.record)
        # It may have waited through an earlier restart.
        _restore_arrival(progress.arrived_at, record)
    record.origin, record.parent = progress.caller
    record.is_async = True
    return record


def _refuse_to_run(so_far: RequestRecord) -> None:
    """The core may move a call to another container, but this call's parameters are lost."""
    raise RefusedError(CALLER_LOST.kind, CALLER_LOST.message)


# The core knows a request only from the restart on, so these amend the record that it makes.


def _restore_arrival(arrived_at: float, record: RequestRecord) -> bool:
    record.queue_s += record.arrived_at - arrived_at
    record.arrived_at = arrived_at
    return True


def _restore_start(call: AsyncCall, record: RequestRecord) -> bool:
    at_dispatch = _record_at_dispatch(call)
    for name in RequestRecord.__struct_fields__:
        if name not in ("at", "run_s", "failure"):
            setattr(record, name, getattr(at_dispatch, name))
    return True


def _mark_caller_lost(record: RequestRecord) -> bool:
    record.failure = record.failure or CALLER_LOST
    return True


def _discard(record: RequestRecord) -> bool:
    return False
