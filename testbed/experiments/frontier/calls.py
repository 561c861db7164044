"""Lists a workload's calls as they would come if none waited, and applies foresight to them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import heappop, heappush
from math import inf

import msgspec
import numpy as np

from testbed.experiments.frontier.foresight import (
    Call,
    FunctionCalls,
    Plan,
    Window,
    foresight_curve,
    time_within,
)
from testbed.platforms.costs import Costs, Operation
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.scheduling.core.specs import Requirements
from testbed.scheduling.loading.catalog import make_policy
from testbed.scheduling.placement.config import PlacementConfig
from testbed.sim.simulation import Reply, Simulation
from testbed.util.constants import GIB
from testbed.util.quantities import Duration, Size
from testbed.workload.function_times import FunctionTimes
from testbed.workload.loader import Workload
from testbed.workload.machines import costs_for
from testbed.workload.schedule import draw_arrivals
from testbed.workload.schema import ClusterEntry

UNLIMITED = 10**6
UNLIMITED_CLUSTER = ClusterEntry(
    invokers=1, memory=Size(2**60), cores=UNLIMITED, queue_length=UNLIMITED
)
INSTANT = Operation(ms=0, cores=0)


def foresight_for(workload: Workload, seed: int, local_costs: Costs) -> list[Plan]:
    costs = costs_for(workload, local_costs)
    calls_by_function = _calls_without_waits(workload, seed, costs)
    window = _window_of(calls_by_function, workload.file.warmup)
    init_s = FunctionTimes(workload).init_s
    functions = []
    in_minimums_gib_s = 0.0
    for name, package in workload.packages.items():
        memory_gib = package.memory / GIB
        of_minimum, others = _pack(
            calls_by_function[name], package.concurrency, package.min_containers
        )
        reserved_s = package.min_containers * (window.end_s - window.start_s)
        starts_s, lengths_s = np.reshape(of_minimum, (-1, 2)).T
        busy_s = time_within(window, starts_s, lengths_s)
        in_minimums_gib_s += memory_gib * (reserved_s - busy_s)
        start_up_s = (costs.launch.ms + costs.init_ms) / 1e3 + init_s[name]
        functions.append(FunctionCalls(others, memory_gib, start_up_s, costs.removal.ms / 1e3))
    curve = foresight_curve(functions, window)
    return [Plan(plan.idle_gib_s + in_minimums_gib_s, plan.cold_starts) for plan in curve]


def _calls_without_waits(workload: Workload, seed: int, costs: Costs) -> dict[str, list[Call]]:
    """Each function's calls, in order of arrival."""
    times = FunctionTimes(workload)
    has_timers = any(package.every_s or package.cron for package in workload.packages.values())
    if has_timers or times.calls or workload.recordings:
        return _simulated_calls(workload, seed, costs)
    calls = defaultdict(list)
    for arrival in draw_arrivals(workload, seed):
        duration_s = times.uncontended_s(arrival) + costs.call_ms / 1e3
        calls[arrival.function].append((arrival.at_s, duration_s))
    return calls


def _simulated_calls(workload: Workload, seed: int, costs: Costs) -> dict[str, list[Call]]:
    """Only a simulation knows when timers and functions call. In this one, nothing has to wait."""
    calls = defaultdict(list)

    def collect(_records: list[Record], replies: list[Reply]) -> None:
        for _, arrival, record in replies:
            if record.start is not None:
                calls[record.function].append((arrival.at_s, _time_held_s(record)))

    instant_costs = msgspec.structs.replace(
        costs, launch=INSTANT, removal=INSTANT, pause=INSTANT, resume=INSTANT, init_ms=0
    )
    simulation = Simulation(_without_limits(workload), make_policy("cas"), seed, instant_costs)
    simulation.run(draw_arrivals(workload, seed), collect)
    for function_calls in calls.values():
        function_calls.sort()
    return calls


def _time_held_s(record: RequestRecord) -> float:
    return record.at - record.arrived_at - record.waited_s


def _without_limits(workload: Workload) -> Workload:
    change = msgspec.structs.replace
    functions = [change(function, init=Duration(0)) for function in workload.file.functions]
    file = change(
        workload.file, cluster=UNLIMITED_CLUSTER, functions=functions, changes=None, faults=None
    )
    packages = {
        name: change(package, needs=Requirements(), reserved_concurrency=None)
        for name, package in workload.packages.items()
    }
    return replace(workload, file=file, packages=packages, placement_config=PlacementConfig())


def _window_of(calls_by_function: dict[str, list[Call]], warmup_s: float) -> Window:
    def counted() -> Iterator[Call]:
        for calls in calls_by_function.values():
            for at_s, length_s in calls:
                if at_s >= warmup_s:
                    yield at_s, length_s

    start_s = min((at_s for at_s, _ in counted()), default=warmup_s)
    end_s = max((at_s + length_s for at_s, length_s in counted()), default=start_s)
    return Window(start_s, end_s)


@dataclass
class _BusyPeriod:
    """A time for which one container is busy without a break."""

    start_s: float
    end_s: float
    is_of_minimum: bool
    call_ends_s: list[float]  # a heap, of the calls that hold a slot


def _pack(calls: list[Call], slots: int, minimum: int) -> tuple[Sequence[Call], Sequence[Call]]:
    """Put each call in the first container with a free slot, and treat each period as one call.

    Return the periods of the minimum's containers, and those of the others.
    """
    if slots == 1 and not minimum:
        return [], calls
    periods = []
    running: list[_BusyPeriod] = []
    for at_s, duration_s in calls:
        running = [period for period in running if period.end_s > at_s]
        for period in running:
            while period.call_ends_s[0] <= at_s:
                heappop(period.call_ends_s)
        with_room = [period for period in running if len(period.call_ends_s) < slots]
        chosen = max(with_room, key=lambda period: period.is_of_minimum, default=None)
        minimum_has_idle = sum(period.is_of_minimum for period in running) < minimum
        if chosen is None or (minimum_has_idle and not chosen.is_of_minimum):
            chosen = _BusyPeriod(at_s, -inf, minimum_has_idle, [])
            running.append(chosen)
            periods.append(chosen)
        heappush(chosen.call_ends_s, at_s + duration_s)
        chosen.end_s = max(chosen.end_s, at_s + duration_s)

    as_calls: dict[bool, list[Call]] = {True: [], False: []}
    for period in periods:
        as_calls[period.is_of_minimum].append((period.start_s, period.end_s - period.start_s))
    return as_calls[True], as_calls[False]
