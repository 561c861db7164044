"""What `adaptive` learns from the records: how long calls and launches take."""

from collections import deque
from math import inf

from testbed.scheduling.core.lifecycle import BUSY, Phase
from testbed.scheduling.core.model import EngineState, Function
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.records import (
    FOUND,
    TOOK_STEM_CELL,
    ContainerRecord,
    Record,
    RequestRecord,
)
from testbed.scheduling.policies.adaptive.demand import Demand
from testbed.scheduling.policies.adaptive.estimators import (
    DecayingCount,
    EmpiricalDistribution,
    Replay,
    replay,
)
from testbed.scheduling.policies.parts.per_function import PerFunction

RECENT_S = 30.0
CALLS_KEPT = 128  # This covers a few bursts, and is quick to replay.
RECOMPUTE_FRACTION = 1 / 8  # A smaller share of new calls changes the estimates little.
LAUNCH_SMOOTHING = 1 / 4  # the weight of the latest launch in the moving average

# These stand in until there are measurements.
DEFAULT_LAUNCH_S = 0.2
DEFAULT_RUN_S = 0.3


class FunctionUsage:
    """One function's demand and latest calls, with estimates made from those calls."""

    def __init__(self) -> None:
        self.recent_calls = DecayingCount(RECENT_S)
        self.demand = Demand()
        self.init_s: float | None = None  # None until a container has initialised
        self.last_removal_at = -inf
        self._mean_run_s: float | None = None  # a cache
        self._calls: deque[tuple[float, float]] = deque(maxlen=CALLS_KEPT)  # (arrived_at, held_s)
        self._recompute()

    def add_call(self, arrived_at: float, held_s: float, now: float) -> None:
        """`held_s` is how long the call held its slot."""
        self._calls.append((arrived_at, held_s))
        self.recent_calls.add(now)

        self._calls_since_recompute += 1
        if self._calls_since_recompute > RECOMPUTE_FRACTION * len(self._calls):
            self._recompute()

    def mean_run_s(self) -> float:
        if self._mean_run_s is None:
            self._mean_run_s = self.run_left_s(elapsed_s=0)
        return self._mean_run_s

    def run_left_s(self, elapsed_s: float) -> float:
        """The mean time left of the past calls that ran for at least as long as this call has."""
        longer, total_left_s = self._run_times.beyond(elapsed_s)
        if longer:
            return total_left_s / longer
        # A call that has outlasted all others is expected to go on for as long again.
        return elapsed_s if self._calls else max(elapsed_s, DEFAULT_RUN_S)

    def typical_run_s(self, running_for_s: list[float], now: float) -> float:
        """The mean run, raised by the time that unfinished calls have run so far.

        In a surge the short calls finish first, so the finished calls alone would understate it.
        """
        if not self._calls:
            return max([DEFAULT_RUN_S, *running_for_s])
        finished = min(len(self._calls), self.recent_calls.at(now))
        return self.mean_run_s() + sum(running_for_s) / (finished + 1 + len(running_for_s))

    def saving_per_burst_s(self, slots_without: int, slots_with: int) -> float:
        """What the further slots would have saved the latest calls, each time that they queued."""
        without = self._replay(slots_without)
        if not without.bursts:
            return 0
        return (without.wait_s - self._replay(slots_with).wait_s) / without.bursts

    def _replay(self, slots: int) -> Replay:
        if slots not in self._replays:
            self._replays[slots] = replay(self._calls_by_arrival, free_at=[-inf] * slots)
        return self._replays[slots]

    def _recompute(self) -> None:
        self._calls_since_recompute = 0
        self._mean_run_s = None
        self._calls_by_arrival = sorted(self._calls)
        self._run_times = EmpiricalDistribution([run_s for _, run_s in self._calls_by_arrival])
        self._replays: dict[int, Replay] = {}  # a cache, by the number of slots


class UsageHistory:
    """Holds every function's usage, and how long each engine takes to launch a container."""

    def __init__(self) -> None:
        self.last_eviction_at = -inf
        self._usage = PerFunction(FunctionUsage)
        self._launch_s: dict[str, float] = {}  # by engine
        self._launch_anywhere_s = DEFAULT_LAUNCH_S  # for an engine that has launched nothing yet
        # For each container that is starting or initialising, the record that began the phase.
        self._phase_began: dict[str, ContainerRecord] = {}

    def of(self, function: Function) -> FunctionUsage:
        return self._usage.of(function)

    def launch_s(self, engine: EngineState) -> float:
        return self._launch_s.get(engine.name, self._launch_anywhere_s)

    def startup_s(self, function: Function, engine: EngineState | None = None) -> float:
        """The engine's launch, and then the function's own initialisation."""
        launch_s = self._launch_anywhere_s if engine is None else self.launch_s(engine)
        return launch_s + (self.of(function).init_s or 0)

    def observe(self, record: Record) -> None:
        if type(record) is ContainerRecord:
            if record.phase is not BUSY and record.reason != FOUND:
                self._observe_container(record)
        elif type(record) is RequestRecord and record.start and not record.is_provisioned:
            # A very short call holds its container for much longer than its own `run_s`.
            ran_at = record.arrived_at + record.queue_s + record.launch_s + record.init_s
            held_s = record.at - ran_at
            self._usage.named(record.function).add_call(record.arrived_at, held_s, record.at)

    def _observe_container(self, record: ContainerRecord) -> None:
        began = self._phase_began.pop(record.container, None)
        if record.heir:  # Another launch has claimed this container's memory.
            self.last_eviction_at = record.at

        if record.phase is Phase.STARTING and record.reason != TOOK_STEM_CELL:
            self._phase_began[record.container] = record
        elif record.phase is Phase.INITIALISING:
            self._phase_began[record.container] = record
            if began is not None:
                self._add_launch(began.engine, took_s=record.at - began.at)
        elif record.phase is Phase.REMOVING:
            usage = self._usage.named(record.function)
            usage.last_removal_at = record.at
            if record.reason == ColdReason.CRASHED:
                usage.demand.has_crashed = True
        elif began is not None:  # The container has finished initialising.
            self._usage.named(record.function).init_s = record.at - began.at

    def _add_launch(self, engine: str, took_s: float) -> None:
        estimate_s = self._launch_s.get(engine, self._launch_anywhere_s)
        self._launch_s[engine] = estimate_s + LAUNCH_SMOOTHING * (took_s - estimate_s)
        self._launch_anywhere_s += LAUNCH_SMOOTHING * (took_s - self._launch_anywhere_s)
