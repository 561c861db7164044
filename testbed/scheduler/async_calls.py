"""Takes async calls from their acceptance to their one outcome.

An async call is one or more *attempts*, each of which is a request to the core with a record of
its own. The call has the id of its first attempt, and the outcome of its last. The core answers
every request exactly once, so only a call that waits between attempts is not in its hands. Such a
call makes its next attempt at once if its function is deleted or the testbed shuts down, and the
core records the refusal.

Three moments are committed to disk: the acceptance, before the caller hears of it; each dispatch,
before the invoker does; and the end of each attempt, after which the invoker may forget the reply.
So `testbed.scheduler.recovery` can tell what became of every call, whenever a scheduler dies. No
caller sees an outcome before its commit, since a restart could still change it.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Mapping
from functools import partial
from typing import Protocol

from testbed.api.link.calls import PLAIN_CALL, CallOptions
from testbed.api.link.messages import ForgetCall
from testbed.scheduler.async_model import (
    ONE_ATTEMPT,
    AsyncCall,
    CallHooks,
    Dispatch,
    HooksFactory,
    Progress,
)
from testbed.scheduler.async_results import BOUNDS, EndedCall, ResultStore
from testbed.scheduler.async_store import CallStore
from testbed.scheduler.bodies import MAX_HELD_BYTES, BodyReader
from testbed.scheduler.callers import Caller
from testbed.scheduler.calls import Outcome, PendingCall
from testbed.scheduler.registry import InvokerRegistry
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.state.database import Database
from testbed.scheduling.core.outcomes import ErrorKind, Origin
from testbed.scheduling.core.records import RequestRecord
from testbed.scheduling.core.specs import GangSpec
from testbed.util.constants import MIB
from testbed.util.text import plural

MAX_UNFINISHED = 10_000
# Retries can wait for hours, so they must leave memory for the bodies of other calls.
MAX_UNFINISHED_BYTES = MAX_HELD_BYTES // 2
BUSY_KINDS = frozenset({ErrorKind.THROTTLED, ErrorKind.QUEUE_FULL})

logger = logging.getLogger(__name__)


class CallRunner(Protocol):
    """The part of `service.Scheduler` that async calls use."""

    database: Database
    bodies: BodyReader
    invokers: InvokerRegistry

    @property
    def now(self) -> float: ...

    def new_call(
        self,
        function: str,
        payload: bytes,
        options: CallOptions,
        request: str | None = None,
        first_request: str | None = None,
    ) -> PendingCall: ...

    def start(
        self, call: PendingCall, caller: Caller, gang: GangSpec | None, is_async: bool
    ) -> None: ...


class AsyncCalls:
    """Holds all the state of async calls: those that have not ended, and the kept results."""

    def __init__(self, runner: CallRunner) -> None:
        self.unfinished: dict[str, AsyncCall] = {}  # by id
        self._ending: dict[str, AsyncCall] = {}  # by id, from their end until it is committed
        self._runner = runner
        self._database = runner.database
        self._store = CallStore(runner.database)
        self._results = ResultStore(runner.database)
        self._unfinished_bytes = 0
        # Outcomes wait here for the next turn of the loop, because the core is not re-entrant.
        self._answered = deque[tuple[AsyncCall, Outcome]]()
        # The calls that wait because their function was busy: by function and id, oldest first.
        self._throttled: dict[str, dict[str, AsyncCall]] = {}
        self._is_shutting_down = False

    # Accepting

    def submit(
        self,
        function: str,
        payload: bytes,
        caller: Caller,
        *,
        needs_token: bool,
        hooks: CallHooks = ONE_ATTEMPT,
        gang: GangSpec | None = None,
        options: CallOptions = PLAIN_CALL,
        is_follow_up: bool = False,
    ) -> AsyncCall:
        """Accept a call, or raise `RefusedError`.

        A follow-up comes from `CallHooks.ended`. It is committed with that end, so a full disk
        delays it and cannot refuse it.
        """
        self._check_has_room(payload)
        attempt = self._runner.new_call(function, payload, options)
        progress = Progress(attempt.request, caller, self._runner.now, gang)
        call = self._stage_new(attempt, hooks, needs_token, progress)
        if not is_follow_up:
            self._commit_or_drop(call)
        self.start_attempt(call)
        refusal = attempt.answered.result().record.failure if attempt.answered.done() else None
        if refusal is not None and not hooks.accepts_despite(refusal):
            self._drop(call)
            self._database.try_to_commit()
            raise RefusedError(refusal.kind, refusal.message)
        return call

    def take_over(
        self, attempt: PendingCall, so_far: RequestRecord, hooks: CallHooks, needs_token: bool
    ) -> AsyncCall:
        """Make an async call of a request that the core already has, or raise `RefusedError`."""
        progress = Progress(
            attempt.request, Caller(so_far.origin, so_far.parent), so_far.arrived_at
        )
        if so_far.start is not None:
            progress.dispatch = Dispatch(None, so_far)
        call = self._stage_new(attempt, hooks, needs_token, progress)
        self._commit_or_drop(call)
        self._watch_attempt(call)
        return call

    def load(self, hook_factories: Mapping[str, HooksFactory]) -> list[AsyncCall]:
        """Restore the previous scheduler's unfinished calls, without starting them."""
        for call_id, stored, stored_progress in self._store.load():
            progress = stored_progress.progress
            attempt = self._runner.new_call(
                stored.function, stored.payload, stored.options, progress.request, call_id
            )
            hooks = ONE_ATTEMPT
            if stored.hooks != ONE_ATTEMPT.kind:
                hooks = hook_factories[stored.hooks](stored.function, stored_progress.hooks_state)
            call = AsyncCall(
                call_id, attempt, hooks, stored.needs_token, stored.arrived_at, progress
            )
            self._hold(call)
            self._watch_attempt(call)
        return list(self.unfinished.values())

    def _stage_new(
        self, attempt: PendingCall, hooks: CallHooks, needs_token: bool, progress: Progress
    ) -> AsyncCall:
        arrived_at = progress.arrived_at
        call = AsyncCall(attempt.request, attempt, hooks, needs_token, arrived_at, progress)
        self._hold(call)
        self._store.add(call)
        return call

    def _commit_or_drop(self, call: AsyncCall) -> None:
        try:
            self._database.commit()
        except RefusedError:
            self._drop(call)
            raise

    def _hold(self, call: AsyncCall) -> None:
        self.unfinished[call.id] = call
        self._unfinished_bytes += len(call.attempt.payload)
        self._runner.bodies.hold(call.attempt.payload)

    def _drop(self, call: AsyncCall) -> None:
        del self.unfinished[call.id]
        self._unfinished_bytes -= len(call.attempt.payload)
        self._runner.bodies.release(call.attempt.payload)
        self._store.delete(call)

    def _check_has_room(self, payload: bytes) -> None:
        if len(self.unfinished) >= MAX_UNFINISHED:
            message = f"{MAX_UNFINISHED:,} async calls have not ended yet"
            raise RefusedError(ErrorKind.QUEUE_FULL, message)
        if self._unfinished_bytes + len(payload) > MAX_UNFINISHED_BYTES:
            message = f"async calls that have not ended hold {MAX_UNFINISHED_BYTES // MIB} MiB"
            raise RefusedError(ErrorKind.QUEUE_FULL, message)

    # Reading, and ending early

    def find_unfinished(self, request_id: str) -> AsyncCall | None:
        """To a caller, a call is unfinished until its end has been committed."""
        return self.unfinished.get(request_id) or self._ending.get(request_id)

    def get(self, request_id: str) -> AsyncCall | EndedCall:
        call = self.find_unfinished(request_id) or self._results.find(request_id, self._runner.now)
        if call is not None:
            return call
        if self._results.may_have_dropped(request_id):
            message = f"the result of {request_id} has been dropped, if it was async; {BOUNDS}"
            raise RefusedError(ErrorKind.RESULT_DROPPED, message)
        message = f"no async call has had the id {request_id[:40]!r} since the testbed started"
        raise RefusedError(ErrorKind.UNKNOWN_REQUEST, message)

    def function_deleted(self, function: str) -> None:
        for call in self.unfinished.values():
            if call.retry is not None and call.attempt.function == function:
                self._try_again(call)

    def shut_down(self) -> None:
        """Call this once the core refuses every request."""
        self._is_shutting_down = True
        if self.unfinished:
            logger.warning("failing %s", plural(len(self.unfinished), "unfinished async call"))
        for call in self.unfinished.values():
            if call.retry is not None:
                self._try_again(call)
        self.settle()

    # One attempt

    def start_attempt(self, call: AsyncCall) -> None:
        self._watch_attempt(call)
        self._runner.start(call.attempt, call.progress.caller, call.progress.gang, is_async=True)

    def _watch_attempt(self, call: AsyncCall) -> None:
        call.attempt.before_run = partial(self._store_dispatch, call)
        call.attempt.on_answer = partial(self._note_answer, call)

    def _store_dispatch(self, call: AsyncCall, record: RequestRecord) -> None:
        self._forget_dispatch(call)  # Its first container may have failed before the call began.
        assert record.invoker is not None
        epoch = self._runner.invokers.known[record.invoker].hello.epoch
        call.progress.dispatch = Dispatch(epoch, record)
        self._store.update(call)
        self._database.commit()

    def mark_unsent(self, call: AsyncCall) -> None:
        """Its invoker never got the attempt, so a later restart must not report it as lost."""
        self._forget_dispatch(call)
        self._store.update(call)

    def _forget_dispatch(self, call: AsyncCall) -> None:
        """Once the next commit has made it safe, tell the invoker to forget the attempt."""
        dispatch = call.progress.dispatch
        call.progress.dispatch = None
        if dispatch is not None:
            record = dispatch.record
            assert record.invoker is not None and record.container is not None
            forget = ForgetCall(record.container, record.request)
            self._database.after_commit(partial(self._runner.invokers.send, record.invoker, forget))

    def _note_answer(self, call: AsyncCall, outcome: Outcome) -> None:
        if not self._answered:
            asyncio.get_running_loop().call_soon(self.settle)
        self._answered.append((call, outcome))

    def settle(self) -> None:
        """End or retry each call whose attempt has been answered, and commit that."""
        while self._answered:
            call, outcome = self._answered.popleft()
            if call.id in self.unfinished:  # If not, it was refused on arrival.
                self._attempt_ended(call, outcome)
        self._database.try_to_commit()

    def _attempt_ended(self, call: AsyncCall, outcome: Outcome) -> None:
        failure = outcome.record.failure
        function = call.attempt.function
        delay_s = None
        if failure is not None and not self._is_shutting_down:
            delay_s = call.hooks.retry_delay_s(call, failure)
        self._forget_dispatch(call)
        if delay_s is None:
            self._end(call, outcome)
        else:
            call.progress.last_failure = failure
            call.progress.retry_at = self._runner.now + delay_s
            self._store.update(call)

        # A call that ran has freed a slot, so the oldest throttled call is retried now.
        if outcome.record.start is not None and function in self._throttled:
            oldest = next(iter(self._throttled[function].values()))
            self._try_again(oldest)
        if delay_s is not None:
            self.await_retry(call)

    def await_retry(self, call: AsyncCall) -> None:
        progress = call.progress
        assert progress.retry_at is not None and progress.last_failure is not None
        delay_s = progress.retry_at - self._runner.now
        call.retry = asyncio.get_running_loop().call_later(delay_s, self._try_again, call)
        if progress.last_failure.kind in BUSY_KINDS:
            self._throttled.setdefault(call.attempt.function, {})[call.id] = call

    def _try_again(self, call: AsyncCall) -> None:
        assert call.retry is not None
        call.retry.cancel()
        call.retry = None
        last = call.attempt
        throttled = self._throttled.get(last.function, {})
        throttled.pop(call.id, None)
        if not throttled:
            self._throttled.pop(last.function, None)

        call.attempt = self._runner.new_call(
            last.function, last.payload, last.options, first_request=call.id
        )
        call.progress = Progress(
            request=call.attempt.request,
            caller=Caller(Origin.RETRY, last.request),
            arrived_at=self._runner.now,
            attempts=call.progress.attempts + 1,
            last_failure=call.progress.last_failure,
        )
        self._store.update(call)
        self.start_attempt(call)

    def _end(self, call: AsyncCall, outcome: Outcome) -> None:
        self._drop(call)
        ended = EndedCall(outcome, call.progress.attempts, call.arrived_at, call.needs_token)
        self._results.add(call.id, ended, self._runner.now)
        self._ending[call.id] = call
        self._database.after_commit(partial(self._announce_end, call))
        call.hooks.ended(call, outcome)

    def _announce_end(self, call: AsyncCall) -> None:
        del self._ending[call.id]
        call.has_ended.set()
