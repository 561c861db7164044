"""OpenWhisk's function pulling container scheduler. docs/policies.md has the details."""

from bisect import bisect
from collections import defaultdict, deque
from math import ceil, inf
from operator import attrgetter
from statistics import fmean
from typing import Annotated

from msgspec import Meta

from testbed.core.model import Cluster, Queue
from testbed.core.policy import Binding, Policy
from testbed.core.records import Record, RequestRecord
from testbed.policies.parts.keep import KEEP_ALIVE, LeastRecentlyUsed
from testbed.policies.parts.place import random_fit
from testbed.quantities import Duration

TICK_S = 0.1  # between decisions; a request that has waited this long is stale
DURATIONS_KEPT = 10
SHORTEST_RUN_S = 0.001  # OpenWhisk times calls in whole milliseconds

AtLeastOne = Annotated[int, Meta(ge=1)]


def fpc(limit: AtLeastOne | None = None, keep_alive: Duration = KEEP_ALIVE) -> Policy:
    """OpenWhisk's pulling scheduler: one queue a function, and every 100 ms, enough to drain it."""
    durations: dict[str, deque[float]] = defaultdict(lambda: deque(maxlen=DURATIONS_KEPT))
    next_tick: dict[str, float] = defaultdict(float)

    def observe(record: Record) -> None:
        if isinstance(record, RequestRecord) and record.start:
            durations[record.function].append(max(record.run_s, SHORTEST_RUN_S))

    def scale(queue: Queue, cluster: Cluster) -> int:
        name, total = queue.function.spec.name, len(queue.containers)
        if not queue.waiting:
            return total
        if cluster.now < next_tick[name]:
            return max(queue.wanted, 1)
        next_tick[name] = cluster.now + TICK_S
        stale = bisect(queue.waiting, cluster.now - TICK_S + 1e-9, key=attrgetter("arrived_at"))
        run_s = fmean(durations[name]) if durations[name] else None
        total += to_add(total, len(queue.coming), len(queue.waiting) - stale, stale, run_s)
        return total if limit is None else min(total, limit)

    def rescale_at(queue: Queue, cluster: Cluster) -> float:
        return next_tick[queue.function.spec.name] if queue.waiting else inf

    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=scale,
        place=random_fit,
        keep=LeastRecentlyUsed(keep_alive),
        observers=[observe],
        rescale_at=rescale_at,
    )


def to_add(total: int, coming: int, fresh: int, stale: int, run_s: float | None) -> int:
    if total == 0:
        return 1
    if run_s is None:
        return max(0, stale - coming)
    throughput = round(TICK_S / run_s, 9)  # the calls that one container serves in a tick
    for_stale = min(ceil(stale / throughput), stale) - coming if stale else 0
    if fresh >= throughput * total and total < fresh:
        return max(0, min(ceil(fresh / throughput - total), fresh - total) + for_stale)
    return max(0, for_stale)
