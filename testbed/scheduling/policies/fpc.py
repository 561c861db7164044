"""OpenWhisk's function pulling container scheduler. docs/policies.md has the details.

Containers pull requests from their function's queue. At each tick, the scheduler adds enough
containers to drain the queue. A request is stale once it has waited a whole tick, and fresh before.
"""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from math import ceil, floor, inf
from statistics import fmean

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue
from testbed.scheduling.core.policy import Binding, Policy
from testbed.scheduling.core.records import Record, RequestRecord
from testbed.scheduling.policies.parts.keep import KEEP_ALIVE
from testbed.scheduling.policies.parts.per_function import PerFunction
from testbed.scheduling.policies.parts.place import random_fit
from testbed.scheduling.policies.parts.scale import AtLeastOne, containers_for, count_arrived_by
from testbed.util.quantities import Duration

TICK_S = 0.1
RUNS_KEPT = 10
SHORTEST_RUN_S = 0.001  # OpenWhisk times calls in whole milliseconds.
# These keep floating-point error from moving a result across a whole number.
ROUNDING_S = 1e-9
ROUNDING_DIGITS = 9


def fpc(limit: AtLeastOne | None = None, keep_alive: Duration = KEEP_ALIVE) -> Policy:
    """OpenWhisk's pulling scheduler: one queue a function, and every 100 ms, enough to drain it."""
    scaler = QueueLengthScaler(limit)
    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=scaler.scale,
        place=random_fit,
        keep=EvictPausedOnly(keep_alive),
        observers=[scaler.observe],
        rescale_at=scaler.rescale_at,
        counts_slots=True,
    )


@dataclass
class RunsAndTicks:
    """One function's latest run times, and its ticks."""

    runs_s: deque[float] = field(default_factory=lambda: deque(maxlen=RUNS_KEPT))
    first_call_at: float = inf  # The ticks count from this time.
    # A queue ticks only while requests wait.
    next_tick_at: dict[Queue, float] = field(default_factory=dict)

    def schedule_tick(self, queue: Queue, now: float) -> None:
        self.first_call_at = min(self.first_call_at, now)
        ticks_past = floor((now - self.first_call_at + ROUNDING_S) / TICK_S)
        self.next_tick_at[queue] = self.first_call_at + (ticks_past + 1) * TICK_S


class QueueLengthScaler:
    def __init__(self, limit: int | None) -> None:
        self._limit = limit
        self._times = PerFunction(RunsAndTicks)

    def observe(self, record: Record) -> None:
        if isinstance(record, RequestRecord) and record.start:
            self._times.named(record.function).runs_s.append(max(record.run_s, SHORTEST_RUN_S))

    def scale(self, queue: Queue, cluster: Cluster) -> int:
        times = self._times.of(queue.function)
        if not queue.waiting:
            times.next_tick_at.pop(queue, None)
            return len(queue.containers)
        if queue not in times.next_tick_at:
            times.schedule_tick(queue, cluster.now)
        elif cluster.now >= times.next_tick_at[queue]:
            times.schedule_tick(queue, cluster.now)
            return self._scale_at_tick(queue, cluster.now)
        return max(queue.wanted, 1)  # Only a first container is launched between ticks.

    def rescale_at(self, queue: Queue, cluster: Cluster) -> float:
        return self._times.of(queue.function).next_tick_at.get(queue, inf)

    def _scale_at_tick(self, queue: Queue, now: float) -> int:
        # The requests that one container can run at once count as one.
        stale = containers_for(count_arrived_by(queue, now - TICK_S + ROUNDING_S), queue)
        fresh = containers_for(len(queue.waiting), queue) - stale
        runs_s = self._times.of(queue.function).runs_s
        mean_run_s = fmean(runs_s) if runs_s else None
        total = len(queue.containers)
        wanted = total + containers_to_add(total, len(queue.starting), fresh, stale, mean_run_s)
        return wanted if self._limit is None else min(wanted, self._limit)


def containers_to_add(
    total: int, starting: int, fresh: int, stale: int, mean_run_s: float | None
) -> int:
    """`total` and `starting` count containers. `fresh` and `stale` count waiting requests."""
    if total == 0:
        return 1
    if mean_run_s is None:
        return max(0, stale - starting)

    calls_per_tick = round(TICK_S / mean_run_s, ROUNDING_DIGITS)  # of one container
    for_stale = 0
    if stale:
        for_stale = min(ceil(stale / calls_per_tick), stale) - starting
    for_fresh = 0
    if fresh >= calls_per_tick * total and fresh > total:
        for_fresh = min(ceil(fresh / calls_per_tick - total), fresh - total)
    return max(0, for_fresh + for_stale)


@dataclass(frozen=True)
class EvictPausedOnly:
    """OpenWhisk counts an idle container as in use until it is paused, and evicts none before."""

    keep_alive_s: float

    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        return (container for container in invoker.available if container.phase is Phase.PAUSED)

    def keep_for_s(self, container: Container) -> float:
        return self.keep_alive_s
