"""Speculative scaling (Liu et al., ASPLOS 2025). docs/policies.md has the details.

A request that finds every container busy launches another, and takes whichever is free first.
Such a launch is speculative, since a busy container may come free before it is ready.

1. A function stops speculating when its last speculative container idled for longer than its
   median call.
2. It speculates again when a request has waited for longer than its median cold start.
3. The function with the lowest priority loses a container first, where
   priority = clock + calls a minute x start-up time / (memory x its containers).
"""

from collections import deque
from collections.abc import Iterable, Sequence
from math import inf
from statistics import median
from typing import NamedTuple

from testbed.scheduling.core.lifecycle import Phase
from testbed.scheduling.core.model import Cluster, Container, Invoker, Queue
from testbed.scheduling.core.outcomes import ColdReason
from testbed.scheduling.core.policy import Binding, Launch, Plan, Policy
from testbed.scheduling.core.records import FOUND, ContainerRecord, Record, RequestRecord
from testbed.scheduling.core.turns import worth_trying
from testbed.scheduling.policies.parts.per_function import PerFunction
from testbed.scheduling.policies.parts.place import evicting_launches, invokers_with_free_memory
from testbed.util.quantities import Duration

SAMPLES_KEPT = 100  # for each median
MEBIBYTE = 2**20


def cidre(conditional: bool = True, keep_alive: Duration | None = None) -> Policy:
    """Speculative scaling: launch and wait for a busy container at once, while that pays."""
    rules = CidreRules(conditional, inf if keep_alive is None else keep_alive)
    return Policy(
        route=None,
        bind=Binding.LATE,
        scale=rules.scale,
        place=rules.place,
        keep=rules,
        observers=[rules.observe],
        rescale_at=rules.speculation_resumes_at,
        counts_slots=True,
    )


class CidreRules:
    """Holds every function's history, and the clock that ages their priorities."""

    def __init__(self, conditional: bool, keep_alive_s: float) -> None:
        self._conditional = conditional
        self._keep_alive_s = keep_alive_s
        self._histories = PerFunction(SpeculationHistory)
        self._clock = 0.0  # the highest priority that has been evicted

    def scale(self, queue: Queue, cluster: Cluster) -> int:
        history = self._history_of(queue)
        if cluster.now >= self.speculation_resumes_at(queue, cluster):  # Rule 2.
            history.is_speculating = True
        if history.is_speculating or not self._conditional:
            return queue.needed
        # Without speculation, only a first container is launched.
        limit = max(1, len(queue.containers))
        return min(queue.needed, limit)

    def speculation_resumes_at(self, queue: Queue, cluster: Cluster) -> float:
        history = self._history_of(queue)
        if history.is_speculating or not queue.waiting:
            return inf
        return queue.waiting[0].arrived_at + history.median_cold_start_s

    def place(self, queues: Sequence[Queue], cluster: Cluster) -> Plan:
        """CIDRE manages one server, so the cluster is treated as one pool of memory."""
        for queue in worth_trying(queues):
            invokers = invokers_with_free_memory(queue, cluster)
            if invokers:
                emptiest = max(invokers, key=lambda invoker: invoker.free)
                return [Launch(queue, emptiest, [], "free memory")]
            launches = evicting_launches(queue, cluster)
            if launches:
                return [min(launches, key=self._highest_victim_priority)]
        return []

    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        return sorted(invoker.available, key=self._priority)  # Rule 3.

    def keep_for_s(self, container: Container) -> float:
        return self._keep_alive_s

    def observe(self, record: Record) -> None:
        if isinstance(record, RequestRecord | ContainerRecord) and record.is_provisioned:
            return
        if isinstance(record, RequestRecord) and record.start:
            history = self._histories.named(record.function)
            history.add_run(record.run_s)
            if record.neighbours:  # Its container was busy already, so no record counted it.
                history.count_call(record.at, self._clock)
        elif isinstance(record, ContainerRecord):
            history = self._histories.named(record.function)
            if record.phase is Phase.REMOVING and record.reason == ColdReason.EVICTED:
                self._clock = max(self._clock, history.priority)
            history.observe_container(record, self._clock)

    def _history_of(self, queue: Queue) -> "SpeculationHistory":
        return self._histories.of(queue.function)

    def _priority(self, container: Container) -> float:
        if container.phase is Phase.REMOVING:
            return -inf  # It costs nothing more to evict.
        return self._history_of(container.queue).priority

    def _highest_victim_priority(self, launch: Launch) -> float:
        return max(self._priority(victim) for victim in launch.victims)


class UnfinishedLaunch(NamedTuple):
    decided_at: float
    is_speculative: bool


class SpeculationHistory:
    """One function's recent calls and launches."""

    def __init__(self) -> None:
        self.is_speculating = True
        self.median_cold_start_s = 0.0  # from the decision to launch until the container is ready
        self._containers: set[str] = set()
        self._launches: dict[str, UnfinishedLaunch] = {}  # by container
        # The record of the last speculative container becoming ready, until its next record.
        self._last_speculative: ContainerRecord | None = None
        self._cold_starts_s: deque[float] = deque(maxlen=SAMPLES_KEPT)
        self._runs_s: deque[float] = deque(maxlen=SAMPLES_KEPT)
        self._calls = 0
        self._first_call_at = inf
        self._mebibytes = inf  # of each container, once one has been busy
        # These two are as of the function's latest call.
        self._clock = 0.0
        self._calls_per_minute_per_mebibyte = 0.0

    @property
    def priority(self) -> float:
        value = self._calls_per_minute_per_mebibyte * self.median_cold_start_s
        return self._clock + value / max(1, len(self._containers))

    def add_run(self, run_s: float) -> None:
        self._runs_s.append(run_s)

    def observe_container(self, record: ContainerRecord, clock: float) -> None:
        container = record.container
        became_ready = self._last_speculative
        if became_ready is not None and became_ready.container == container:
            self._review_speculation(idled_s=record.at - became_ready.at)

        if record.phase is Phase.QUEUED:
            is_speculative = bool(self._containers)
            if record.reason != FOUND:
                self._launches[container] = UnfinishedLaunch(record.at, is_speculative)
            self._containers.add(container)
        elif record.phase is Phase.IDLE and container in self._launches:
            self._finish_launch(record)
        elif record.phase is Phase.BUSY:
            self._mebibytes = record.memory / MEBIBYTE
            self.count_call(record.at, clock)
        elif record.phase in (Phase.REMOVING, Phase.GONE):
            self._launches.pop(container, None)
            self._containers.discard(container)

    def _review_speculation(self, idled_s: float) -> None:
        self._last_speculative = None
        if self._runs_s and idled_s > median(self._runs_s):  # Rule 1.
            self.is_speculating = False

    def _finish_launch(self, record: ContainerRecord) -> None:
        launch = self._launches.pop(record.container)
        self._cold_starts_s.append(record.at - launch.decided_at)
        self.median_cold_start_s = median(self._cold_starts_s)
        if launch.is_speculative:
            self._last_speculative = record

    def count_call(self, now: float, clock: float) -> None:
        self._calls += 1
        self._first_call_at = min(self._first_call_at, now)
        minutes = 1 + (now - self._first_call_at) // 60
        self._calls_per_minute_per_mebibyte = self._calls / minutes / self._mebibytes
        self._clock = clock
