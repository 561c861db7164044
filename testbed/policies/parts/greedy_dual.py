"""Greedy-dual keep-alive (Fuerst and Sharma, 2021). docs/policies.md has the details."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from math import inf

from testbed.core.lifecycle import Phase
from testbed.core.model import Container, Invoker
from testbed.core.outcomes import ColdReason
from testbed.core.policy import Policy
from testbed.core.records import ContainerRecord, Record


def greedy_dual(policy: Policy) -> Policy:
    """Evict what is seldom called, quick to start and large. Nothing expires."""
    keep = GreedyDual()
    return policy.replace(keep=keep, observers=[*policy.observers, keep.observe])


class GreedyDual:
    def __init__(self) -> None:
        self._priorities: dict[str, float] = {}  # by container
        self._clocks: dict[str, float] = defaultdict(float)  # by invoker
        self._calls: Counter[str] = Counter()  # by function
        self._containers: Counter[str] = Counter()  # by function

    def eviction_order(self, invoker: Invoker) -> Iterable[Container]:
        return sorted(invoker.available, key=lambda container: self._priorities[container.id])

    def keep_for_s(self, container: Container) -> float:
        spec, startup_s = container.function.spec, container.ready_at - container.launched_at
        worth = self._calls[spec.name] * startup_s / (spec.memory / 2**20)
        self._priorities[container.id] = self._clocks[container.invoker.spec.name] + worth
        return inf

    def observe(self, record: Record) -> None:
        if not isinstance(record, ContainerRecord):
            return
        if record.phase is Phase.BUSY:
            self._calls[record.function] += 1
        elif record.phase is Phase.STARTING:
            self._containers[record.function] += 1
        elif record.phase is Phase.REMOVING:
            priority = self._priorities.pop(record.container, 0.0)
            if record.reason == ColdReason.EVICTED:
                self._clocks[record.invoker] = priority
            self._containers[record.function] -= 1
            if not self._containers[record.function]:
                del self._calls[record.function]
