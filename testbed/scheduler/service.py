"""Runs the core live: gives it events and the time, and carries out its commands."""

import asyncio
import logging
import os
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from testbed.api.link import messages
from testbed.api.link.calls import PLAIN_CALL, CallOptions
from testbed.functions.package import Package
from testbed.scheduler.async_calls import AsyncCalls
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.callers import Caller, current_caller
from testbed.scheduler.calls import Outcome, PendingCall
from testbed.scheduler.meter import Meter
from testbed.scheduler.pool_link import PoolLink
from testbed.scheduler.recorder import Recorder
from testbed.scheduler.registry import InvokerRegistry
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.revisions import ContainerRevisions
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.state.continuity import Continuity
from testbed.scheduler.state.database import Database
from testbed.scheduler.state.history import History
from testbed.scheduler.timers import Timers
from testbed.scheduler.trials import Trials
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.policy_runner import PolicyFault
from testbed.scheduling.core.records import MoveRecord, RequestRecord
from testbed.scheduling.core.specs import FunctionSpec, GangSpec
from testbed.scheduling.core.starts import record_of
from testbed.scheduling.core.state_machine import Core
from testbed.scheduling.loading.catalog import choose_policy

TIMER_RESOLUTION_S = 0.001  # uvloop's clock moves in these steps, so a timer can be this early.

logger = logging.getLogger(__name__)


class Scheduler:
    """Holds the core, and all that the core leaves out.

    That is the clock and its timer, the functions' code, the calls' parameters and results, the
    functions' timers, the invokers' links, and the recent records and logs. Every event goes
    through `handle`.
    """

    def __init__(self, settings: SchedulerSettings, pool: PoolLink | None = None) -> None:
        self.settings = settings
        self.pool = pool  # None unless launches on Docker are emulated
        self.database = Database(_state_file(settings, "state.sqlite"))
        self.continuity = Continuity(self.database)
        self._history = History(_state_file(settings, "history.sqlite"))
        self.records = self._history.records
        self.logs = self._history.logs
        self.lags_s = self._history.lags_s
        self.packages: dict[str, Package] = {}  # the deployed functions, by name
        self.revisions = ContainerRevisions(self.database)
        self.meter = Meter(self.packages)
        self.recorder = Recorder(self.records, self.meter)
        self.invokers = InvokerRegistry(settings, self.database, self.handle)
        new_id_counter = self.continuity.new_id_counter
        self.trials = Trials(self.invokers, settings.limits.launch_timeout_s, new_id_counter())
        self.bodies = BodyReader()
        self.async_calls = AsyncCalls(self)
        self.timers = Timers(
            self.async_calls,
            self.database,
            lambda: self.now,
            settings.holds_timers,
            has_started=lambda: bool(self.invokers.known),
        )
        policy = choose_policy(settings.policy)
        self.policy_digest = policy.digest()
        self.core = Core(
            policy.make(),
            settings.limits,
            settings.seed,
            self.recorder.record,
            settings.placement_config,
            new_id_counter,
        )
        self.rules_digest = settings.placement_config.digest()
        self._last_moves: list[MoveRecord] = []  # the core's answer to the last rebalance
        self._logged_fault: PolicyFault | None = None
        self._loop = asyncio.get_running_loop()
        # The wall clock may have been set back while no scheduler ran, but this clock must not be.
        latest_records = self.records.read(self.records.next_index - 1).entries
        last_record_at = latest_records[-1].at if latest_records else 0.0
        age_s = max(self.continuity.age_s, last_record_at, 0.0)
        self._began_at = perf_counter() - age_s
        self._timer: asyncio.TimerHandle | None = None
        self.calls: dict[str, PendingCall] = {}  # those that the core has, by request id
        self._request_numbers = new_id_counter()

    @property
    def now(self) -> float:
        """The core's time: seconds since the testbed's first scheduler started."""
        return perf_counter() - self._began_at

    def call_later(self, delay_s: float, action: Callable[[], None]) -> None:
        self._loop.call_later(delay_s, action)

    def save(self) -> None:
        """Write out all that is staged. A reader must see no record that a restart could undo."""
        self.async_calls.settle()  # This commits the state.
        if not self.database.is_failing:  # The history must never be ahead of the state.
            self._history.save()

    async def invoke(
        self,
        function: str,
        payload: bytes,
        gang: GangSpec | None = None,
        options: CallOptions = PLAIN_CALL,
    ) -> Outcome:
        """Make a call for the current caller, and wait for its outcome."""
        call = self.submit(function, payload, current_caller.get(), gang, options)
        try:
            return await call.answered
        except asyncio.CancelledError:
            self.abandon(call)
            raise

    def submit(
        self,
        function: str,
        payload: bytes,
        caller: Caller,
        gang: GangSpec | None = None,
        options: CallOptions = PLAIN_CALL,
    ) -> PendingCall:
        """Give the core a request. If the core refuses it, it is answered before this returns."""
        call = self.new_call(function, payload, options)
        self.start(call, caller, gang, is_async=False)
        return call

    def new_call(
        self,
        function: str,
        payload: bytes,
        options: CallOptions,
        request: str | None = None,
        first_request: str | None = None,
    ) -> PendingCall:
        request = request or f"r{next(self._request_numbers)}"
        answered = self._loop.create_future()
        return PendingCall(request, first_request or request, function, payload, options, answered)

    def start(
        self, call: PendingCall, caller: Caller, gang: GangSpec | None, is_async: bool
    ) -> None:
        self.calls[call.request] = call
        origin, parent = caller
        self.handle(
            events.RequestArrived(call.request, call.function, gang, origin, parent, is_async)
        )

    def record_so_far(self, request_id: str) -> RequestRecord | None:
        """Return the record that a request would have if it ended now, or None if it has ended."""
        request = self.core.cluster.requests.get(request_id)
        return None if request is None else record_of(request, self.now, 0.0, None)

    def abandon(self, call: PendingCall) -> None:
        """Take a call out of the queue, since its caller has hung up."""
        self.handle(events.RequestAbandoned(call.request))

    def reply_received(self, reply: messages.Reply) -> None:
        call = self.calls.get(reply.request)
        if call is not None:  # The call may have been answered already, as after a timeout.
            call.result = reply.result
            call.http = reply.http
        self.handle(
            events.RequestFinished(reply.container, reply.request, reply.run_s, reply.failure)
        )

    def deploy(self, package: Package, spec: FunctionSpec | None = None) -> FunctionSpec:
        """`spec` is the package's, from a caller that has hashed the code already."""
        self.invokers.uninstall_everywhere(package.name)
        self.packages[package.name] = package
        self.meter.add_function(package.name)  # Prometheus must see each count at zero first.
        self.invokers.builds.request_everywhere(package.recipe)
        if self.pool is not None:
            self.pool.function_deployed(package)
        spec = spec or package.spec()
        self.revisions.deployed(spec)
        self.handle(events.FunctionDeployed(spec))
        self.timers.function_deployed(package)
        return spec

    def reconfigure(self, package: Package) -> None:
        """Change only settings that no container depends on, such as the reserved concurrency."""
        self.packages[package.name] = package
        spec = package.spec()
        self.revisions.reconfigured(spec)
        self.handle(events.FunctionReconfigured(spec))

    def make_cold(self, function: str) -> None:
        """Remove a function's containers. To the core, this is a redeploy of the same code."""
        spec = self.core.cluster.functions[function].spec
        self.handle(events.FunctionDeployed(spec))

    def delete(self, function: str) -> None:
        self.invokers.uninstall_everywhere(function)
        del self.packages[function]
        self.revisions.deleted(function)
        self.handle(events.FunctionDeleted(function))
        self.timers.function_deleted(function)
        self.async_calls.function_deleted(function)
        self.meter.functions.pop(function, None)
        if self.pool is not None:
            self.pool.function_deleted(function)

    def shut_down(self) -> None:
        """Fail every call that has not ended, and refuse any more."""
        self.timers.shut_down()
        self.handle(events.ShutdownBegan())
        self.async_calls.shut_down()

    def close(self) -> None:
        self.save()
        self.database.close()
        self._history.close()

    def rebalance(self, dry_run: bool) -> list[MoveRecord]:
        self.handle(events.RebalanceAsked(dry_run))
        return self._last_moves

    def handle(self, event: events.Event) -> None:
        """Give the core an event, and carry out the commands that it returns."""
        try:
            for command in self.core.handle(event, self.now):
                self._execute(command)
        except Exception:
            # The state cannot be trusted after this. The supervisor starts another scheduler.
            logger.exception("the scheduler failed while handling %s", event)
            os._exit(1)
        fault = self.core.fault
        if fault and fault is not self._logged_fault:
            self._logged_fault = fault
            logger.error("%s", fault.message, exc_info=fault.error)

    def _execute(self, command: commands.Command) -> None:
        if isinstance(command, commands.Run):
            self._run(command)
        elif isinstance(command, commands.Answer):
            self.answer(self.calls.pop(command.record.request), command.record)
        elif isinstance(command, commands.Create):
            package = self.packages[command.function]
            revision = self.revisions.of(command.function)
            self.invokers.ensure_installed(command.invoker, package, revision)
            self.invokers.send(command.invoker, command)
        elif isinstance(command, commands.ContainerCommand):
            self.invokers.send(command.invoker, command)
        elif isinstance(command, commands.ReportMoves):
            self._last_moves = command.moves
        elif isinstance(command, commands.SetTimer):
            self._set_timer(command.at)

    def _run(self, command: commands.Run) -> None:
        call = self.calls[command.request]
        uuid = self.continuity.uuid_of(call.first_request)
        invoke = messages.Invoke(command.container, call.request, call.payload, uuid, call.options)
        if call.before_run is not None:
            so_far = self.record_so_far(call.request)
            if so_far is None:  # The core has failed it since, while handling the same event.
                return
            try:
                call.before_run(so_far)
            except RefusedError as error:
                refusal = events.RequestFinished(
                    command.container, call.request, 0.0, error.failure
                )
                self._loop.call_soon(self.handle, refusal)
                return
            invoke.keeps_reply = True
        self.invokers.send(command.invoker, invoke)

    def answer(self, call: PendingCall, record: RequestRecord) -> None:
        outcome = Outcome(record, call.result, call.http)
        if call.on_answer is not None:
            try:
                call.on_answer(outcome)
            except Exception:  # One caller's connection must not stop the scheduler.
                logger.exception("%s could not be answered", record.request)
        if not call.answered.cancelled():
            call.answered.set_result(outcome)

    def _set_timer(self, at: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        delay_s = at - self.core.cluster.now + TIMER_RESOLUTION_S
        self._timer = self._loop.call_later(delay_s, self.handle, events.TimerFired())


def _state_file(settings: SchedulerSettings, name: str) -> Path | None:
    if not settings.state_folder:
        return None
    folder = Path(settings.state_folder)
    folder.mkdir(mode=0o700, exist_ok=True)  # It holds the calls' parameters and results.
    return folder / name
