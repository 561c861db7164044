"""Runs the core live: gives it events and the time, and carries out its commands."""

import asyncio
import logging
import os
from collections import Counter
from collections.abc import Callable
from itertools import count
from time import perf_counter
from uuid import uuid4

from testbed.api.link import messages
from testbed.api.link.calls import PLAIN_CALL, CallOptions
from testbed.api.models import LogLine
from testbed.functions.package import Package
from testbed.scheduler.async_calls import AsyncCalls
from testbed.scheduler.bodies import BodyReader
from testbed.scheduler.callers import Caller, current_caller
from testbed.scheduler.calls import Outcome, PendingCall
from testbed.scheduler.journal import Journal
from testbed.scheduler.meter import Meter
from testbed.scheduler.pool_link import PoolLink
from testbed.scheduler.registry import InvokerRegistry
from testbed.scheduler.settings import SchedulerSettings
from testbed.scheduler.timers import Timers
from testbed.scheduler.trials import Trials
from testbed.scheduling.core import commands, events
from testbed.scheduling.core.policy_runner import PolicyFault
from testbed.scheduling.core.records import MoveRecord, Record, RequestRecord
from testbed.scheduling.core.specs import FunctionSpec, GangSpec
from testbed.scheduling.core.state_machine import Core
from testbed.scheduling.loading.catalog import choose_policy

RECORDS_KEPT = 50_000
LOG_LINES_KEPT = 10_000
UUID_NUMBER_DIGITS = 12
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
        self.lags_s = Journal[float](RECORDS_KEPT)  # how late each emulated operation ended
        self.records = Journal[Record](RECORDS_KEPT)
        self.logs = Journal[LogLine](LOG_LINES_KEPT)
        self.packages: dict[str, Package] = {}  # the deployed functions, by name
        self.changes = Counter[str]()  # by `api.status.Change`
        self.meter = Meter(self.packages)
        self.invokers = InvokerRegistry(settings, self.handle)
        self.trials = Trials(self.invokers, settings.limits.launch_timeout_s)
        self.bodies = BodyReader()
        self.async_calls = AsyncCalls(self.submit, lambda: self.now, self.bodies)
        self.timers = Timers(
            self.async_calls, settings.holds_timers, has_started=lambda: bool(self.invokers.known)
        )
        policy = choose_policy(settings.policy)
        self.policy_digest = policy.digest()
        self.core = Core(
            policy.make(), settings.limits, settings.seed, self.record, settings.placement_config
        )
        self.rules_digest = settings.placement_config.digest()
        self._last_moves: list[MoveRecord] = []  # the core's answer to the last rebalance
        self._logged_fault: PolicyFault | None = None
        self._loop = asyncio.get_running_loop()
        self._started_at = perf_counter()
        self._timer: asyncio.TimerHandle | None = None
        self._calls: dict[str, PendingCall] = {}  # by request id
        self._request_numbers = count(1)
        self._uuid_prefix = str(uuid4())[:-UUID_NUMBER_DIGITS]

    @property
    def now(self) -> float:
        """The core's time: seconds since the scheduler started."""
        return perf_counter() - self._started_at

    def call_later(self, delay_s: float, action: Callable[[], None]) -> None:
        self._loop.call_later(delay_s, action)

    def record(self, record: Record) -> None:
        self.records.append(record)
        self.meter.observe(record)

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
        is_async: bool = False,
        first_request: str | None = None,
    ) -> PendingCall:
        """Give the core a request. If the core refuses it, it is answered before this returns."""
        request = f"r{next(self._request_numbers)}"
        answered = self._loop.create_future()
        call = PendingCall(request, first_request or request, function, payload, options, answered)
        self._calls[request] = call
        origin, parent = caller
        self.handle(events.RequestArrived(request, function, gang, origin, parent, is_async))
        return call

    def abandon(self, call: PendingCall) -> None:
        """Take a call out of the queue, since its caller has hung up."""
        self.handle(events.RequestAbandoned(call.request))

    def uuid_of(self, request_id: str) -> str:
        """Return the id that Lambda's callers and handlers see. It ends as `request_id` does."""
        return self._uuid_prefix + request_id[1:].zfill(UUID_NUMBER_DIGITS)

    def reply_received(self, reply: messages.Reply) -> None:
        call = self._calls.get(reply.request)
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
        self.handle(events.FunctionDeployed(spec))
        self.timers.function_deployed(package)
        return spec

    def reconfigure(self, package: Package) -> None:
        """Change only settings that no container depends on, such as the reserved concurrency."""
        self.packages[package.name] = package
        self.handle(events.FunctionReconfigured(package.spec()))

    def make_cold(self, function: str) -> None:
        """Remove a function's containers. To the core, this is a redeploy of the same code."""
        spec = self.core.cluster.functions[function].spec
        self.handle(events.FunctionDeployed(spec))

    def delete(self, function: str) -> None:
        self.invokers.uninstall_everywhere(function)
        del self.packages[function]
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

    def rebalance(self, dry_run: bool) -> list[MoveRecord]:
        self.handle(events.RebalanceAsked(dry_run))
        return self._last_moves

    def handle(self, event: events.Event) -> None:
        """Give the core an event, and carry out the commands that it returns."""
        try:
            for command in self.core.handle(event, self.now):
                self._execute(command)
        except Exception:
            # The state cannot be trusted after this. Invokers clean up when their links close.
            logger.exception("the scheduler failed while handling %s", event)
            os._exit(1)
        fault = self.core.fault
        if fault and fault is not self._logged_fault:
            self._logged_fault = fault
            logger.error("%s", fault.message, exc_info=fault.error)

    def _execute(self, command: commands.Command) -> None:
        if isinstance(command, commands.Run):
            call = self._calls[command.request]
            uuid = self.uuid_of(call.first_request)
            invoke = messages.Invoke(
                command.container, call.request, call.payload, uuid, call.options
            )
            self.invokers.send(command.invoker, invoke)
        elif isinstance(command, commands.Answer):
            self._answer(command.record)
        elif isinstance(command, commands.Create):
            self.invokers.ensure_installed(command.invoker, self.packages[command.function])
            self.invokers.send(command.invoker, command)
        elif isinstance(command, commands.ContainerCommand):
            self.invokers.send(command.invoker, command)
        elif isinstance(command, commands.ReportMoves):
            self._last_moves = command.moves
        elif isinstance(command, commands.SetTimer):
            self._set_timer(command.at)

    def _answer(self, record: RequestRecord) -> None:
        call = self._calls.pop(record.request)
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
