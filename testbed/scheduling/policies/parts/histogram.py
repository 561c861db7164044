"""Keep-alive from a histogram of idle times (Shahrad et al., 2020). docs/policies.md has more.

If a function's idle times are regular, its container is unloaded after each call. Another is
prewarmed just before the shortest usual idle time, and kept until just after the longest.
Otherwise a container is kept for the histogram's whole range.
"""

from collections import Counter
from collections.abc import Iterable
from functools import partial
from math import ceil, inf

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue
from testbed.scheduling.core.policy import Policy
from testbed.scheduling.core.records import ContainerRecord, Record, RequestRecord
from testbed.scheduling.policies.parts.per_function import PerFunction

BIN_S = 60
RANGE_S = 240.0 * BIN_S
# With a lower coefficient of variation, the bins are too even to predict anything.
MIN_VARIATION = 2
HEAD_QUANTILE = 0.05
TAIL_QUANTILE = 0.99
MARGIN = 0.1


def histogram(policy: Policy, range_s: float = RANGE_S) -> Policy:
    """Unload after a call and prewarm before the next, if a function's idle times are regular."""
    keeper = HistogramKeeper(policy, range_s)
    return policy.replace(
        keep=keeper,
        scale=keeper.scale,
        rescale_at=keeper.rescale_at,
        observers=[*policy.observers, keeper.observe],
        counts_slots=policy.counts_slots,
    )


class IdleTimes:
    """One function's histogram, and the window in which a container should be ready."""

    def __init__(self, range_s: float = RANGE_S) -> None:
        self._range_s = range_s
        self.last_ended_at = -inf
        self.last_invoker: str | None = None
        self.has_prewarmed = False  # since its last call
        # Both count from the end of the last call. With no prewarming, nothing is unloaded.
        self.prewarm_s = 0.0
        self.keep_until_s = range_s
        self._counts: Counter[int] = Counter()  # by bin

    def add(self, idle_s: float) -> None:
        if not 0 <= idle_s < self._range_s:
            return
        self._counts[int(idle_s // BIN_S)] += 1
        if self._is_regular():
            # The head is rounded down to its bin, and the tail up.
            self.prewarm_s = (1 - MARGIN) * BIN_S * self._bin_at(HEAD_QUANTILE)
            self.keep_until_s = (1 + MARGIN) * BIN_S * (self._bin_at(TAIL_QUANTILE) + 1)
        else:
            self.prewarm_s = 0.0
            self.keep_until_s = self._range_s

    def _is_regular(self) -> bool:
        sum_of_squares = sum(count * count for count in self._counts.values())
        bins = ceil(self._range_s / BIN_S)
        variation_squared = bins * sum_of_squares / self._counts.total() ** 2 - 1
        return variation_squared >= MIN_VARIATION**2

    def _bin_at(self, quantile: float) -> int:
        rank = quantile * self._counts.total()
        seen = 0
        for index in sorted(self._counts):
            seen += self._counts[index]
            if seen >= rank:
                break
        return index


class HistogramKeeper:
    """Holds each function's idle times, and adds prewarming to the base policy's scaling."""

    def __init__(self, base: Policy, range_s: float) -> None:
        self._base = base
        self._idle_times = PerFunction(partial(IdleTimes, range_s))

    def scale(self, queue: Queue, cluster: Cluster) -> int:
        wanted = self._base.scale(queue, cluster)
        idle = self._idle_times.of(queue.function)
        if not idle.prewarm_s:
            return wanted
        wanted = min(wanted, queue.needed)  # A spare would only be unloaded.

        opens_at, closes_at = self._prewarm_window(queue)
        # A function prewarms only once, or two functions could evict each other without end.
        lost_its_prewarm = idle.has_prewarmed and not queue.containers
        should_prewarm = opens_at <= cluster.now < closes_at and not lost_its_prewarm
        return max(wanted, 1 if should_prewarm else 0)

    def rescale_at(self, queue: Queue, cluster: Cluster) -> float:
        edges_ahead = [at for at in self._prewarm_window(queue) if at > cluster.now]
        next_edge_at = min(edges_ahead, default=inf)
        if self._base.rescale_at is None:
            return next_edge_at
        return min(next_edge_at, self._base.rescale_at(queue, cluster))

    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        return invoker.available

    def keep_for_s(self, container: Container) -> float:
        idle = self._idle_times.of(container.function)
        if not idle.prewarm_s:
            return idle.keep_until_s
        if container.calls:
            return 0  # It is unloaded after its call.
        closes_at = idle.last_ended_at + idle.keep_until_s
        return max(0, closes_at - container.last_used_at)

    def observe(self, record: Record) -> None:
        if isinstance(record, RequestRecord | ContainerRecord) and record.is_provisioned:
            return
        if isinstance(record, RequestRecord) and record.start:
            idle = self._idle_times.named(record.function)
            idle.add(record.arrived_at - idle.last_ended_at)
            idle.last_ended_at = record.at
            idle.last_invoker = record.invoker
            idle.has_prewarmed = False
        elif isinstance(record, ContainerRecord) and record.phase is Phase.STARTING:
            self._idle_times.named(record.function).has_prewarmed = True

    def _prewarm_window(self, queue: Queue) -> tuple[float, float]:
        """When this queue should have a container ready. Only the queue last used prewarms."""
        idle = self._idle_times.of(queue.function)
        is_last_used = queue.invoker is None or queue.invoker.spec.name == idle.last_invoker
        if not idle.prewarm_s or not is_last_used:
            return inf, inf
        return idle.last_ended_at + idle.prewarm_s, idle.last_ended_at + idle.keep_until_s
