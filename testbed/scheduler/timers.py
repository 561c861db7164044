"""Makes the calls of functions' timers. `testbed.functions.timers` says when each is due."""

import asyncio
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from math import inf
from uuid import uuid4

import msgspec

from testbed.functions.aws import ACCOUNT_ID, DEFAULT_REGION
from testbed.functions.package import Package
from testbed.functions.protocols import CallProtocol
from testbed.functions.timers import MAX_UNFINISHED_CALLS, RUN_BEGINS_AT, next_due
from testbed.scheduler.async_calls import AsyncCalls
from testbed.scheduler.async_model import ONE_ATTEMPT, AsyncCall, CallHooks
from testbed.scheduler.callers import Caller
from testbed.scheduler.calls import Outcome
from testbed.scheduler.documents import NO_PARAMS
from testbed.scheduler.responses import RefusedError
from testbed.scheduler.state.database import Database
from testbed.scheduling.core.outcomes import Origin

# The event loop's clock stops while the machine sleeps, so the wall clock is read this often.
MAX_SLEEP_S = 5.0
MIN_SLEEP_S = 0.001  # The event loop may wake a little early.
TIMER_CALLER = Caller(Origin.TIMER)

Clock = Callable[[], float]


class Run(msgspec.Struct):
    """The load of a benchmark run. While it lasts, timers follow its clock."""

    began_at: float  # on the core's clock
    duration_s: float


class TimerState(msgspec.Struct):
    """Where a timer is in its schedule. Times are by the wall clock, or else by the run's."""

    every_s: float | None
    cron: str
    run: Run | None = None
    began_at: float = inf  # Intervals are counted from this.
    due_at: float = inf
    skipped: int = 0  # its turns that made no call


@dataclass
class Timer(CallHooks):
    """One function's timer. It outlasts a restart, and a redeploy that keeps its schedule."""

    kind = "timer"

    package: Package
    position: TimerState
    task: asyncio.Task[None] | None = None
    clock: Clock = time.time
    unfinished: int = 0  # its calls that have not ended

    @property
    def due_in_s(self) -> float | None:
        due_at = self.position.due_at
        return None if due_at == inf else max(0.0, due_at - self.clock())

    def ended(self, call: AsyncCall, outcome: Outcome) -> None:
        self.unfinished -= 1

    def stop(self) -> None:
        if self.task is not None:
            self.task.cancel()


class Timers:
    """Holds each function's timer. If they are held, they run only during `start_run`."""

    def __init__(
        self,
        calls: AsyncCalls,
        database: Database,
        core_clock: Clock,
        are_held: bool,
        has_started: Callable[[], bool],
    ) -> None:
        self.by_function: dict[str, Timer] = {}
        self._calls = calls
        self._table = database.table("timers", TimerState)
        self._from_before_restart = self._table.load()
        self._core_clock = core_clock
        self._are_held = are_held
        self._has_started = has_started  # False until the testbed has had an invoker

    def function_deployed(self, package: Package) -> None:
        schedule = _schedule_of(package)
        timer = self.by_function.get(package.name)
        if timer is not None and _schedule_of(timer.package) == schedule:
            timer.package = package  # If it restarted, frequent deploys could keep it from firing.
            return
        self.function_deleted(package.name)
        earlier = self._from_before_restart.pop(package.name, None)
        if package.every_s is None and not package.cron:
            return
        timer = Timer(package, TimerState(*schedule))
        self.by_function[package.name] = timer
        if earlier is not None and (earlier.every_s, earlier.cron) == schedule:
            timer.position = earlier
            self._save(timer)
        else:
            self._begin(timer, run=None)
        timer.task = asyncio.create_task(self._run_timer(timer))

    def function_deleted(self, function: str) -> None:
        self._table.delete(function)
        if function in self.by_function:
            self.by_function.pop(function).stop()

    def restore_hooks(self, function: str, state: msgspec.Raw) -> CallHooks:
        timer = self.by_function.get(function)
        if timer is None:
            return ONE_ATTEMPT
        timer.unfinished += 1
        return timer

    def start_run(self, duration_s: float, functions: Collection[str] | None) -> None:
        """Put these functions' timers, or else all, on the clock of a load that begins now."""
        run = Run(self._core_clock(), duration_s)
        for function, timer in self.by_function.items():
            if functions is None or function in functions:
                timer.stop()
                self._begin(timer, run)
                timer.task = asyncio.create_task(self._run_timer(timer))

    def shut_down(self) -> None:
        """The next start counts intervals afresh, and makes up for no turn."""
        for function in list(self.by_function):
            self.function_deleted(function)

    def _begin(self, timer: Timer, run: Run | None) -> None:
        position = timer.position
        position.run = run
        position.began_at = RUN_BEGINS_AT if run else time.time()
        timer.clock = self._clock_of(run)
        self._set_next_due(timer, after=position.began_at)

    def _clock_of(self, run: Run | None) -> Clock:
        if run is None:
            return time.time
        return lambda: RUN_BEGINS_AT + (self._core_clock() - run.began_at)

    def _set_next_due(self, timer: Timer, after: float) -> None:
        position = timer.position
        due_at = next_due(position.every_s, position.cron, after, position.began_at)
        if position.run is None:
            has_turn = not self._are_held
        else:
            has_turn = due_at < RUN_BEGINS_AT + position.run.duration_s
        position.due_at = due_at if has_turn else inf
        self._save(timer)

    def _save(self, timer: Timer) -> None:
        self._table.put(timer.package.name, timer.position)

    async def _run_timer(self, timer: Timer) -> None:
        run = timer.position.run
        timer.clock = self._clock_of(run)
        await self._fire_when_due(timer)
        if run is not None:
            await _sleep_until(RUN_BEGINS_AT + run.duration_s, timer.clock)
            self._begin(timer, run=None)
            await self._fire_when_due(timer)

    async def _fire_when_due(self, timer: Timer) -> None:
        """After a sleep or a restart, one missed turn is made up, and the rest are left out."""
        while (due_at := timer.position.due_at) < inf:
            await _sleep_until(due_at, timer.clock)
            # The next turn is committed together with this turn's call, so neither can repeat.
            self._set_next_due(timer, after=max(timer.clock(), due_at))
            self._fire(timer, due_at)

    def _fire(self, timer: Timer, due_at: float) -> None:
        if timer.unfinished < MAX_UNFINISHED_CALLS and self._has_started():
            event = _event_for(timer.package, due_at)
            with suppress(RefusedError):
                name = timer.package.name
                self._calls.submit(name, event, TIMER_CALLER, needs_token=True, hooks=timer)
                timer.unfinished += 1
                return
        timer.position.skipped += 1
        self._save(timer)


def _schedule_of(package: Package) -> tuple[float | None, str]:
    return package.every_s, package.cron


async def _sleep_until(at: float, clock: Clock) -> None:
    while (left_s := at - clock()) > 0:
        await asyncio.sleep(min(max(left_s, MIN_SLEEP_S), MAX_SLEEP_S))


def _event_for(package: Package, due_at: float) -> bytes:
    """Return what EventBridge sends to a Lambda function, and no parameters for any other."""
    if package.protocol is not CallProtocol.LAMBDA:
        return NO_PARAMS
    event = {
        "version": "0",
        "id": str(uuid4()),
        "detail-type": "Scheduled Event",
        "source": "aws.events",
        "account": ACCOUNT_ID,
        "time": f"{datetime.fromtimestamp(due_at, UTC):%Y-%m-%dT%H:%M:%SZ}",
        "region": DEFAULT_REGION,
        "resources": [f"arn:aws:events:{DEFAULT_REGION}:{ACCOUNT_ID}:rule/{package.name}"],
        "detail": {},
    }
    return msgspec.json.encode(event)
